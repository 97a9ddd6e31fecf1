"""From the options of `upper_limits` to one field's counts, backgrounds and neighbours."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.maps.methods.aperture import Aperture, check_eef
from sensmap.maps.methods.base import Card, option_number
from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.missions.ecf import ECF_UNIT
from sensmap.missions.folders import is_pipeline_folder
from sensmap.observation.counts import load_counted, load_counts
from sensmap.observation.detection_folders import expand_detection_folder, is_detection_folder
from sensmap.observation.loading import load_observation
from sensmap.observation.locations import file_state, located, locations
from sensmap.observation.map_options import SkyOptions
from sensmap.observation.records import Observation
from sensmap.observation.requests import as_list, folder_counts
from sensmap.photometry.measuring import Photometer
from sensmap.photometry.quiet_sky import MOST_POSITIONS, is_quiet

CONFIDENCE_RANGE = (0.5, 1 - 1e-9)
_TABLE_SUFFIXES = (".csv", ".ecsv", ".tsv", ".txt", ".dat", ".tbl", ".vot", ".xml")


@dataclass(frozen=True)
class Question:
    """What is asked of every field. `eef` is the aperture's, or None for the forced fit."""

    confidence: float
    eef: float | None
    extent: Extent | None
    threads: int | None

    @classmethod
    def checked(
        cls, confidence: Any, method: Any, eef: Any, extent: Any, threads: int | None
    ) -> "Question":
        confidence = option_number(confidence, "confidence")
        if not CONFIDENCE_RANGE[0] <= confidence <= CONFIDENCE_RANGE[1]:
            raise SensmapError(
                "confidence is a one-sided probability from 0.5 to below 1, such as 0.9987 for "
                f"3 sigma; got {confidence:.12g}"
            )
        if method not in (PsfFit.name, Aperture.name):
            raise SensmapError(f"method must be {PsfFit.name} or {Aperture.name}; got {method!r}")
        if method == PsfFit.name and eef is not None:
            raise SensmapError(f"the {method} method takes no eef; that is for method aperture")
        shape = None if extent is None else Extent(option_number(extent, "extent"))
        eef = check_eef(eef) if method == Aperture.name else None
        return cls(confidence, eef, shape, threads)

    def blurred(self, field: Field) -> Field:
        """The field with the target's shape as its PSFs."""
        if self.extent is None:
            return field
        self.extent.check(field)
        return self.extent.blurred(field)

    @property
    def words(self) -> str:
        how = "a forced fit of the PSF"
        if self.eef is not None:
            how = f"the counts in {100 * self.eef:g}% of the PSF (Kraft, Burrows & Nousek)"
        how += f", for a core radius of {self.extent.core_arcsec:g} arcsec" if self.extent else ""
        return f"{100 * self.confidence:.10g}% one-sided, with a flat prior, from {how}"

    def cards(self) -> list[Card]:
        cards: list[Card] = [
            ("METHOD", PsfFit.name if self.eef is None else Aperture.name, ""),
            ("CONFLEV", self.confidence, "one-sided, with a flat prior"),
        ]
        cards += self.extent.cards() if self.extent else []
        return cards + [("EEF", self.eef, "the aperture's share of the PSF")] * (
            self.eef is not None
        )


@dataclass(frozen=True, eq=False)
class CountedField:
    """An observation with its counts. Without `has_background`, its backgrounds are stand-ins.

    `options` and `files` are as in a map's `Setup`.
    """

    observation: Observation
    counts: list[NDArray]
    counts_sources: list[Any]
    has_background: bool
    sources: Any
    options: dict[str, Any]
    files: dict[Path, tuple[int, int] | None]

    @property
    def per_rate(self) -> dict[str, float]:
        """What turns a rate into RATE and FLUX, as far as the inputs allow."""
        if not self.observation.field.has_exposure:
            return {}
        ecf = self.observation.total_ecf
        return {"RATE": 1.0} | ({"FLUX": 1 / (ecf * ECF_UNIT)} if ecf else {})

    @property
    def is_empty_sky(self) -> bool:
        return SkyOptions(self.sources).is_empty

    def photometer(self, question: Question, wanted: NDArray[np.bool_] | None = None) -> Photometer:
        """Find the background if need be, and the sources near the `wanted` pixels."""
        settings = question.eef, question.confidence, question.threads
        alone = Photometer(question.blurred(self.observation.field), self.counts, None, *settings)
        is_few = wanted is not None and np.count_nonzero(wanted) <= MOST_POSITIONS
        if self.has_background and self.is_empty_sky:
            return alone
        if self.has_background and self.sources is None and question.extent is None and is_few:
            assert wanted is not None
            if is_quiet(alone, np.argwhere(wanted)[:, ::-1]):
                return alone
        from sensmap.photometry.surroundings import surroundings  # It brings the detector.

        field, neighbours = surroundings(self, question, wanted)
        return Photometer(field, self.counts, neighbours, *settings)

    def background_words(self, photometer: Photometer) -> str:
        origin = "as given" if self.has_background else "fitted to the counts"
        if photometer.neighbours is None:
            return f"{origin}, with no source in it" + "; none is near" * (not self.is_empty_sky)
        return (
            f"{origin}, plus the light of {len(photometer.neighbours)} sources but the target's own"
        )


def manifest_among(counts: Any) -> Any:
    """The table, or the folder of pipeline folders, that stands where counts images might."""
    if isinstance(counts, Table):
        return counts
    given = as_list(counts)
    if len(given) != 1 or not isinstance(given[0], str | os.PathLike):
        return None
    path = Path(given[0]).expanduser()
    if path.is_dir():
        return None if is_detection_folder(path) or is_pipeline_folder(path) else path
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return path
    if not (path.suffix.lower() == ".fits" and path.is_file()):
        return None
    with open_fits(path) as hdus:
        if hdus[0].header.get("SMKIND") == "MAP":
            raise SensmapError(
                f"{path}: is a sensitivity map, not counts; `sensmap probe` reads it"
            )
        if any(hdu.is_image and hdu.shape for hdu in hdus):
            return None
        tables = (hdu.columns.names for hdu in hdus if hasattr(hdu, "columns"))
        return path if any("pointing" in map(str.lower, names) for names in tables) else None


def load_field(
    counts: Any, background: Any = None, sources: Any = None, **options: Any
) -> CountedField:
    """Read counts images or a folder, with the options of `load_observation`."""
    options = {key: value for key, value in options.items() if value is not None}
    if "exposure_time" in options:
        raise SensmapError("exposure-time has no meaning for counts that were observed")
    record = located({"counts": counts, "background": background, "sources": sources} | options)
    is_detected = any(map(is_detection_folder, as_list(counts)))
    in_folders = [] if is_detected else folder_counts(counts, options.get("select"))
    if (is_detected or in_folders) and as_list(background):
        raise SensmapError(f"{as_list(counts)[0]}: a folder brings its own backgrounds")
    if is_detected:
        background, options = expand_detection_folder(counts, options)
        counts = options.pop("counts")
        options.pop("detml", None)
    elif in_folders and None not in in_folders:
        background, counts = counts, in_folders

    if has_background := bool(as_list(background)):
        if len(as_list(background)) != len(as_list(counts)) and not in_folders:
            raise SensmapError(
                f"the counts images number {len(as_list(counts))} and the backgrounds "
                f"{len(as_list(background))}; give one --background for each, or none"
            )
        observation = load_observation(background, **options)
        if observation.header.get("SMKIND") in ("MAP", "UPPERMAP"):
            name = observation.inputs[0].background.name
            raise SensmapError(f"{name}: is a map of limits, where a background map belongs")
        images = load_counts(counts, observation)
    elif "sky_background" in options:
        raise SensmapError("sky-background is added to a background; give --background")
    else:
        observation, images, _ = load_counted(counts, **options)
    named = locations(record) + locations(located({"background": counts}))
    paths = [*observation.paths, *(place.real for place in named)]
    files = {path: file_state(path) for path in paths if not path.is_dir()}
    return CountedField(
        observation, images, as_list(counts), has_background, sources, record, files
    )
