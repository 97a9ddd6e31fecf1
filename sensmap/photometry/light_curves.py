"""Limits in each pointing of a manifest, and in all of them together."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.joining import NewColumns, joined_table
from sensmap.coverage.coverage import energy_words
from sensmap.coverage.field_crowding import observed_band
from sensmap.errors import SensmapError
from sensmap.io.images import read_image
from sensmap.io.progress import progress_bar
from sensmap.maps.apertures.sums import ApertureSums, averaged
from sensmap.photometry.estimates import Photometry
from sensmap.photometry.evidence import Evidence
from sensmap.photometry.loading import CountedField, Question, load_field
from sensmap.photometry.positions import Readings
from sensmap.photometry.tables import Sighting, photometry_columns
from sensmap.photometry.targets import Targets
from sensmap.survey.manifest import Listing, merged_options

KIND = "LIGHTCURVE"
#: The POINTING of the rows that are for all pointings together.
ALL = "ALL"
_MJD_ZERO = datetime(1858, 11, 17)


@dataclass(frozen=True, eq=False)
class _Epoch:
    """A pointing at the targets that it covers, in the common amplitude: flux, or else rate."""

    name: str
    mjd: float
    rows: NDArray[np.intp]
    found: Photometry
    evidence: list[tuple[Evidence, NDArray]]
    rate_per_amplitude: float
    distance: NDArray[np.float64]
    is_own: NDArray[np.bool_]


def light_curve_table(
    listings: Sequence[Listing],
    targets: Targets,
    question: Question,
    options: dict[str, Any],
    *,
    progress: bool = False,
) -> tuple[Table, list[Path]]:
    """For each target, a row for each pointing that covers it, by date, and one for them all.

    Returns the table, and the files that were read.
    """
    agreement, epochs, inputs = _Agreement(), [], list[Path]()
    with progress_bar(len(listings), "pointing", show=progress) as advance:
        for name, counted in _fields(listings, options):
            agreement.check(name, counted)
            inputs += counted.files
            pixels = targets.pixels(counted.observation.wcs, allow_pixels=False)
            epochs.append(_measure(name, Sighting.of(counted, pixels, question)))
            advance(1)
    epochs.sort(key=lambda epoch: (np.isnan(epoch.mjd), np.nan_to_num(epoch.mjd)))
    epochs.append(_together(epochs, len(targets), question))

    sizes = [len(epoch.rows) for epoch in epochs]
    rows = np.concatenate([epoch.rows for epoch in epochs])
    order = np.argsort(rows, kind="stable")

    def joined(parts: list[NDArray]) -> NDArray:
        return np.concatenate(parts)[order]

    def spread(values: list[Any]) -> NDArray:
        return np.repeat(values, sizes)[order]

    found = Photometry(
        *(joined([getattr(e.found, column.name) for e in epochs]) for column in fields(Photometry))
    )
    per_amplitude = {"RATE": spread([epoch.rate_per_amplitude for epoch in epochs])}
    per_amplitude |= {"FLUX": np.ones(1)} if agreement.has_flux else {}
    columns: NewColumns = {
        "TARGET": (rows[order] + 1, None),
        "POINTING": (spread([epoch.name for epoch in epochs]), None),
        "COMBINED": (spread([epoch is epochs[-1] for epoch in epochs]), None),
        "DATE_OBS": (spread([_date(epoch.mjd) for epoch in epochs]), None),
        "MJD": (spread([epoch.mjd for epoch in epochs]), "d"),
        **photometry_columns(found, per_amplitude, agreement.exposure_unit, question),
        "AT_SOURCE": (joined([epoch.is_own for epoch in epochs]), None),
        "SOURCE_DISTANCE": (joined([epoch.distance for epoch in epochs]), "arcsec"),
    }
    table = joined_table(targets.catalogue.table[rows[order]], columns)
    table.meta = {key: value for key, value, _ in question.cards()}
    table.meta |= {"NPOINT": len(listings), "ENERGIES": energy_words(agreement.energies)}
    table.meta |= {f"NOTE{n}": note for n, note in enumerate(agreement.notes, start=1)}
    return table, inputs


def _fields(listings: Sequence[Listing], options: dict) -> Iterator[tuple[str, CountedField]]:
    if faults := [f"pointing {each.name}: {each.fault}" for each in listings if each.fault]:
        raise SensmapError("; ".join(faults))
    for listing in listings:
        try:
            yield listing.name, load_field(**_own_options(listing, options))
        except SensmapError as error:
            raise SensmapError(f"pointing {listing.name}: {error}") from None


def _own_options(listing: Listing, options: dict[str, Any]) -> dict[str, Any]:
    merged = merged_options(options, listing.options)
    if "counts" not in merged:
        raise SensmapError("has no counts image; give it in the manifest's column counts")
    is_missing = [
        pair[0] == pair[1] for pair in zip(merged["background"], merged["counts"], strict=True)
    ]
    if any(is_missing) != all(is_missing):
        raise SensmapError("only some of its images have a background; give all or none")
    return merged | ({"background": None} if all(is_missing) else {})


class _Agreement:
    """Makes sure that the pointings measure one amplitude, each with photons of its own."""

    def __init__(self) -> None:
        self._first: tuple[str, Any] | None = None
        self._seen: dict[bytes, str] = {}
        self.has_flux, self.exposure_unit, self.energies = False, "s", None
        self.notes: dict[str, None] = {}

    def check(self, name: str, counted: CountedField) -> None:
        observation, has_flux = counted.observation, "FLUX" in counted.per_rate
        if not observation.wcs.has_celestial:
            raise SensmapError(f"pointing {name}: has no sky coordinates")
        for counts in counted.counts:
            digest = hashlib.sha256(np.ascontiguousarray(counts, np.int32).data).digest()
            if digest in self._seen:
                where = " and ".join(dict.fromkeys([self._seen[digest], name]))
                raise SensmapError(f"one counts image is listed twice, in pointing {where}")
            self._seen[digest] = name
        self.notes |= dict.fromkeys(observation.notes)
        images = observation.inputs
        energies = observed_band(observation)
        equipment = sorted({f"{image.camera} {image.filter} {image.band}" for image in images})
        if self._first is None:
            self._first = name, equipment
            self.has_flux, self.exposure_unit = has_flux, observation.exposure_unit
        first = self._first[0]
        if energies and self.energies and energies != self.energies:
            raise SensmapError(
                f"pointing {name} is in {energy_words(energies)}, but others are in "
                f"{energy_words(self.energies)}; one flux cannot be both"
            )
        self.energies = self.energies or energies  # type: ignore[assignment]
        if observation.exposure_unit != self.exposure_unit:
            raise SensmapError(f"the exposures of pointings {first} and {name} differ in unit")
        if has_flux != self.has_flux:
            raise SensmapError(
                f"pointing {first if has_flux else name} has no ECF, where others have; give it in "
                "the manifest's column ecf"
            )
        if not has_flux and self.exposure_unit == "s" and equipment != self._first[1]:
            raise SensmapError(
                f"the cameras, filters or bands of pointings {first} and {name} differ, so their "
                "rates cannot be compared; give their ECFs"
            )


def _measure(name: str, sighting: Sighting) -> _Epoch:
    factor = 1 / sighting.counted.per_rate.get("FLUX", 1.0)
    found, evidence = Photometry.blank(len(sighting.rows)), []
    batches = sighting.photometer.batches(sighting.positions) if sighting.photometer else ()
    for rows, readings, own in batches:
        found.put(rows, own)
        if readings.evidence is not None:
            evidence.append((readings.evidence.rescaled(1, factor), sighting.rows[rows]))
    for amplitudes in (found.upper, found.best, found.low, found.high):
        amplitudes /= factor
    for per_amplitude in (found.caught, found.counts_per_rate):
        per_amplitude *= factor
    # A background may be a model without a date, or one that several pointings share.
    mjd = _start(read_image(sighting.counted.counts_sources[0]).header)
    mjd = _start(sighting.counted.observation.header) if np.isnan(mjd) else mjd
    return _Epoch(name, mjd, sighting.rows, found, evidence, factor, *sighting.sources())


def _together(epochs: Sequence[_Epoch], count: int, question: Question) -> _Epoch:
    """One amplitude for all: the likelihoods multiply, or the apertures' counts add up."""
    totals = np.zeros((len(ApertureSums._fields), count))
    distance, is_own = np.full(count, np.nan), np.zeros(count, bool)
    for epoch in epochs:
        sums = ApertureSums(*(getattr(epoch.found, name) for name in ApertureSums._fields))
        weighted = sums.on_chip * sums.counts_per_rate, sums.radius * sums.n_images
        totals[:, epoch.rows] += sums._replace(on_chip=weighted[0], radius=weighted[1])
        distance[epoch.rows] = np.fmin(distance[epoch.rows], epoch.distance)
        is_own[epoch.rows] |= epoch.is_own
    found, covered = Photometry.blank(count), np.flatnonzero(ApertureSums(*totals).n_images)
    if len(covered):
        parts = [
            (e, np.searchsorted(covered, rows)) for epoch in epochs for e, rows in epoch.evidence
        ]
        evidence = Evidence.product(parts, len(covered)) if parts else None
        readings = Readings(averaged(totals[:, covered]), evidence)
        found.put(covered, Photometry.of_readings(readings, question.confidence))
    # Rates of different cameras have no common value.
    factors = np.array([epoch.rate_per_amplitude for epoch in epochs])
    factor = factors[0] if np.allclose(factors, factors[0], rtol=1e-6) else np.nan
    return _Epoch(ALL, np.nan, np.arange(count), found, [], factor, distance, is_own)


def _start(header: fits.Header) -> float:
    """The MJD at which an observation began, or NaN."""
    try:
        date = datetime.fromisoformat(str(header.get("DATE-OBS")).strip())
        if "T" in header["DATE-OBS"] or "MJD-OBS" not in header:
            return (date.replace(tzinfo=None) - _MJD_ZERO) / timedelta(days=1)
    except ValueError:
        pass
    mjd, zero, seconds = (header.get(key) for key in ("MJD-OBS", "MJDREF", "TSTART"))
    if isinstance(zero, int | float) and isinstance(seconds, int | float) and mjd is None:
        mjd = zero + seconds / 86400
    return float(mjd) if isinstance(mjd, int | float) and 0 < mjd < 1e6 else np.nan


def _date(mjd: float) -> str:
    if np.isnan(mjd):
        return ""
    return (_MJD_ZERO + timedelta(seconds=round(mjd * 86400))).isoformat()
