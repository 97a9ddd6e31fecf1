"""The sky coverage of many pointings."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from sensmap.astropy_types import takes_astropy
from sensmap.coverage.extent_grid import ExtentGrid
from sensmap.io.outputs import write_hdulist
from sensmap.io.tables import TableSource
from sensmap.maps.methods.choice import DEFAULT_METHOD, METHOD_OPTIONS
from sensmap.maps.methods.psf_fit import further_extents
from sensmap.plotting.style import (
    FORMATS,
    check_picture,
    draw_and_save,
    pending_figure,
    save_figure,
)
from sensmap.survey.folder import COVERAGE, PICTURE, check_folder, publish, sole_use
from sensmap.survey.healpix import write_sky_maps
from sensmap.survey.manifest import list_pointings
from sensmap.survey.patches import DEEPEST
from sensmap.survey.result import Survey
from sensmap.survey.run import input_files, run_survey
from sensmap.survey.settings import as_searched, check_settings
from sensmap.survey.workers import open_workers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAP_OPTIONS = (
    *METHOD_OPTIONS,
    *("ecf", "sky_background", "psf", "ecut", "instrument", "band", "spectrum", "exposure_time"),
    *("sources", "prior"),
)


class SurveyCoverage(Survey):
    """What `survey_coverage` returns: the coverage of a survey, each patch of sky counted once."""

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the survey on the sky beside its area curves, and save it if `path` is given."""
        from sensmap.plotting.surveys import draw_survey

        return draw_and_save(lambda: draw_survey(self.to_hdulist()), path, overwrite=overwrite)


@takes_astropy
def survey_coverage(
    manifest: TableSource,
    output: PathLike,
    *,
    overlap: str = DEEPEST,
    method: str = DEFAULT_METHOD,
    detml: float | None = None,
    extent: float | Iterable[float] | None = None,
    ext_ml: float | None = None,
    eef: float | None = None,
    false_probability: float | None = None,
    percentiles: float | Iterable[float] = (),
    completeness: float | Iterable[float] = (),
    calibration: PathLike | None = None,
    ecf: Any = None,
    sky_background: Any = None,
    psf: Any = None,
    ecut: float | None = None,
    instrument: Any = None,
    band: Any = None,
    select: Any = None,
    spectrum: Any = None,
    exposure_time: float | None = None,
    sources: Any = None,
    prior: Any = None,
    include: Any = None,
    exclude: Any = None,
    skip_bad: bool = False,
    plot: PathLike | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> SurveyCoverage:
    """Find the sky coverage of many pointings, counting each patch of sky once, and write it.

    All inputs are checked before anything is written. A run that was cut short resumes when it
    is called again.

    Parameters
    ----------
    manifest
        A table with a row for each image: `pointing`, `background`, `exposure`, and optionally
        `mask`, `ecf`, `sky_background`, `instrument`, `band` and `psf`. Paths are relative to its
        file. Or a folder of pipeline folders.
    output
        The folder for `coverage.fits`, `pointings.csv`, `survey.png`, `mosaics/`, `healpix.fits`
        and `moc.fits`.
    overlap
        How the catalogue treats sky that several pointings cover: ``"deepest"`` takes the best
        pointing, ``"any"`` a detection in at least one, and ``"joint"`` fits all images together.
    method, detml, eef, false_probability, percentiles, completeness, calibration, ecut, select
        As for `sensitivity_map`.
    extent, ext_ml
        As for `sensitivity_map`. Each further extent is one more run, which adds to the grid.
    spectrum, exposure_time
        As for `sensitivity_map`. Each pointing is scaled to `exposure_time` on its own.
    ecf, sky_background, psf, instrument, band
        As for `sensitivity_map`, for each pointing whose rows do not give them.
    sources, prior
        As for `sensitivity_map`: ``"none"`` or one list for all pointings, and a file of source
        counts. The manifest's columns `sources` and `counts` give each pointing its own.
    include, exclude
        Regions, in sky coordinates, that limit which sky is reported and counted.
    skip_bad
        Leave out pointings that cannot be used, and list them, instead of stopping.
    plot
        One more copy of the picture, in the format that its suffix names.
    overwrite
        Whether a finished survey in `output` may be replaced.
    scheduler
        The address of a Dask scheduler, or a Dask cluster or client. Its workers must see the
        inputs and `output` at the same paths.
    threads
        The local cores to use; by default, all.
    progress
        Show bars on a terminal.

    Raises
    ------
    SensmapError
        For bad input, with one line that names every bad pointing and its cause.

    Examples
    --------
    >>> survey = survey_coverage("manifest.csv", "out", overlap="any", completeness=[90])
    >>> survey.area_deg2, survey.coverage["FLUX"]["AREA_TRUE"], survey.pointings
    """
    shared = {key: value for key, value in locals().items() if key in _MAP_OPTIONS}
    listings = list_pointings(manifest, select)
    shared = as_searched(shared, listings)
    settings = check_settings(overlap, shared, include, exclude)
    inputs = input_files(manifest, listings, settings)
    folder = check_folder(output, overwrite=overwrite, inputs=inputs)
    if plot is not None:
        _check_plot(Path(plot), folder, overwrite, inputs)

    with sole_use(folder), open_workers(scheduler, threads, progress=progress) as workers:
        check_folder(folder, overwrite=overwrite)  # Another run may have finished meanwhile.
        survey, staged = run_survey(listings, settings, folder, workers, skip_bad=skip_bad)
        coverages = [survey.coverage]
        for further in further_extents(settings.method):
            own = check_settings(overlap, shared | further.numbers, include, exclude)
            with TemporaryDirectory(dir=staged.parent) as scratch:
                other, _ = run_survey(listings, own, Path(scratch), workers, skip_bad=skip_bad)
            coverages.append(other.coverage)
        if len(coverages) > 1:
            coverage = replace(survey.coverage, extent_grid=ExtentGrid.of(coverages))
            survey = replace(survey, coverage=coverage)
        write_sky_maps(survey, staged, workers)
        result = SurveyCoverage(**vars(survey))
        _write(result, staged, plot)
    return result


def _check_plot(plot: Path, folder: Path, overwrite: bool, inputs: list[Any]) -> None:
    """A picture may go into the output folder before that exists."""
    is_in_new_folder = plot.resolve().parent == folder.resolve() and not folder.is_dir()
    if not (is_in_new_folder and plot.suffix.lower() in FORMATS):
        check_picture(plot, overwrite=overwrite, inputs=inputs)


def _write(result: SurveyCoverage, staged: Path, plot: PathLike | None) -> None:
    write_hdulist(result.to_hdulist(), staged / COVERAGE)
    figure = result.plot()
    save_figure(figure, staged / PICTURE)
    with nullcontext() if plot is None else pending_figure(figure, plot):
        publish(staged, result.folder)
