"""From counts images to backgrounds and a source list."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.astropy_types import takes_astropy
from sensmap.coverage.coverage import energy_words
from sensmap.coverage.field_crowding import observed_band
from sensmap.crowding.measure import MODEL_DETML
from sensmap.detection.catalogue import catalogue_table
from sensmap.detection.chain import DEFAULT_EXT_ML, LEAST_DETML, Detector
from sensmap.detection.folder import check_folder, write_folder
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.images import ImageSource
from sensmap.io.summaries import labelled_lines
from sensmap.maps.limits import MAX_DETML
from sensmap.observation.counts import load_counted
from sensmap.observation.locations import located
from sensmap.observation.records import Observation
from sensmap.plotting.style import draw_and_save

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Detection:
    """A source list, and for each image the two parts of its model in counts per pixel.

    Attributes
    ----------
    sources
        A row for each source, the most significant first.
    counts, backgrounds, models
        One image each, on the first image's grid. The last two are zero where there is no data.
    """

    sources: Table
    counts: list[NDArray]
    backgrounds: list[NDArray[np.float32]]
    models: list[NDArray[np.float32]]
    observation: Observation
    headers: list[fits.Header]
    options: dict[str, Any]

    def __repr__(self) -> str:
        return self.summary()

    @property
    def wcs(self) -> WCS:
        return self.observation.wcs

    def summary(self) -> str:
        """What `sensmap detect` prints."""
        found, extended = len(self.sources), np.count_nonzero(self.sources["EXT"])
        lines = [
            ("Sources", f"{found} at DET_ML >= {self.options['detml']:g}; {extended} extended")
        ]
        for image, background, model in zip(
            self.observation.inputs, self.backgrounds, self.models, strict=True
        ):
            level = background.sum(dtype=float) / max(np.count_nonzero(background), 1)
            words = f"background {level:.3g} counts/pixel, sources {model.sum(dtype=float):.0f}"
            lines.append(("Image", f"{Path(image.background.name).name}: {words}; PSF {image.psf}"))
        return labelled_lines(lines + [("Note", note) for note in self.observation.notes])

    def write(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write ``sources.fits`` and the images, as a folder that `sensitivity_map` takes."""
        inputs, images = self.observation.paths, self.observation.field.images
        paths = check_folder(folder, len(images), overwrite=overwrite, inputs=inputs)
        planes = {"counts": self.counts, "background": self.backgrounds, "model": self.models}
        write_folder(paths, self.sources, planes, self.headers, self.observation, self.options)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the counts with the sources, the background and the residual."""
        from sensmap.plotting.detection import draw_detection

        images = (np.sum(each, axis=0) for each in (self.counts, self.backgrounds, self.models))
        draw = partial(draw_detection, self.sources, self.wcs, *images)
        return draw_and_save(draw, path, overwrite=overwrite, inputs=self.observation.paths)


@takes_astropy
def detect(
    counts: ImageSource,
    *,
    exposure: ImageSource = None,
    detml: float = MODEL_DETML,
    ext_ml: float = DEFAULT_EXT_ML,
    **options: Any,
) -> Detection:
    """Find the sources in counts images, and the background beneath them.

    Candidates are fitted from bright to faint with their neighbours in the model, by the fit that
    the maps are calibrated against, and the background is fitted again in each round.

    Parameters
    ----------
    counts
        One image, a list of images to fit jointly, or a pipeline folder.
    exposure
        One map for each image.
    detml
        The list's threshold. Sources down to DET_ML 6 are in the model whatever it is.
    ext_ml
        The likelihood at which a source is classed as extended.
    **options
        `mask`, `ecf`, `psf`, `ecut`, `instrument`, `band`, `optical_axis`, `select` and
        `spectrum`, as for `sensitivity_map`.

    Examples
    --------
    >>> found = detect("counts.fits", exposure="exp.fits")
    >>> found.sources["RA", "DEC", "FLUX", "DET_ML"]
    >>> found.write("found")
    """
    if not LEAST_DETML <= detml <= MAX_DETML:
        raise SensmapError(f"detml must be from {LEAST_DETML:g} to {MAX_DETML:g}; got {detml:g}")
    if not 0 < ext_ml <= MAX_DETML:
        raise SensmapError(f"ext-ml must be above 0 and at most {MAX_DETML:g}; got {ext_ml:g}")
    for name in sorted(options.keys() & {"sky_background", "exposure_time"}):
        raise SensmapError(f"{name} changes a background, and has no meaning for counts images")
    counted = load_counted(counts, exposure=exposure, **options)
    observation = counted.observation
    found = Detector(observation.field, detml, ext_ml=ext_ml).detect(counted.counts)
    table = catalogue_table(found.entries, observation)
    table.meta |= {"DETML": detml, "EXTML": ext_ml, "ECUT": observation.field.ecut}
    if band := observed_band(observation):
        table.meta["ENERGIES"] = energy_words(band)
    given = located(options | {"detml": detml})
    return Detection(
        table, counted.counts, found.backgrounds, found.models, observation, counted.headers, given
    )
