"""Building a residual grid: from the reference fitter, or from your own emldetect."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io.fits import HDUList, PrimaryHDU

from sensmap.api.table_result import TableResult
from sensmap.astropy_types import takes_astropy
from sensmap.calibration.grid_files import grid_table
from sensmap.compiled.threads import run_in_threads
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.images import ImageSource
from sensmap.io.outputs import table_format
from sensmap.maps.methods.psf_fit import point_fit_of
from sensmap.observation.map_options import Setup, load_setup
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.injections import counts_header, position_list, read_recovered, write_files
from sensmap.simulation.nodes import (
    RECIPES,
    grid_origin,
    leave_one_out,
    measure_residuals,
    node_threshold,
    place_nodes,
    simulate_images,
)
from sensmap.simulation.scene import Scene

DEFAULT_FITS = 10_000
DEFAULT_IMAGES = 300
MAX_IMAGES = 9999
_LOPO_KEYWORDS = ("LOPO_O0", "LOPO_GLB", "LOPO_LIN", "LOPO_NN")


class GridResult(TableResult):
    """A residual grid. Its file is what `calibration` takes."""

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the grid as FITS or ECSV, by the suffix."""
        check_grid_name(path)
        super().write(path, overwrite=overwrite)


def check_grid_name(path: PathLike) -> None:
    if table_format(path) == "csv":
        raise SensmapError(f"{path}: CSV cannot record what a grid is for; use .ecsv or .fits")


@takes_astropy
def calibrate(
    background: ImageSource,
    *,
    lists: Iterable[PathLike] | None = None,
    fits: int = DEFAULT_FITS,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> GridResult:
    """Measure R_eml at up to 17 places of a field, for its PSF, fit radius and threshold.

    Parameters
    ----------
    background, **options
        The field, and `detml`, as for `sensitivity_map`.
    lists
        emldetect's source lists of the images that `write_injections` made with the same field and
        options. Without them, sensmap's reference fitter is measured instead.
    fits, seed
        For the reference fitter: the sources at each place, and their random numbers.

    Returns
    -------
    GridResult
        Its meta records the settings, and the worst leave-one-position-out errors of the limit.
    """
    setup = load_setup(background, **options)
    point_fit_of(setup.method, "calibrate")
    field, inputs = setup.observation.field, list(setup.files)
    nodes = place_nodes(field, setup.detml, threads)
    if lists is None:

        def sample(node: int) -> tuple[Any, Any]:
            scene, rates = Scene.at(field, *nodes.pixels[node]), np.full(fits, nodes.rate[node])
            found = inject_and_fit(scene, rates, [seed, node], threads=1)
            return found.rate, found.delta_c

        samples = list(run_in_threads(sample, range(len(nodes.rate)), threads))
    else:
        _check_for_emldetect(setup)
        paths = [Path(lists)] if isinstance(lists, str | Path) else [Path(path) for path in lists]
        if len({path.resolve() for path in paths}) < len(paths):
            raise SensmapError("lists: a file is given twice, so its fits would count twice")
        samples = read_recovered(paths, setup.observation, nodes, setup.detml)
        inputs += paths

    threshold = node_threshold(field, setup.detml)
    residuals, errors = measure_residuals(nodes, samples, threshold)
    fitter = "sensmap's reference fitter" if lists is None else "emldetect"
    table = grid_table(nodes.grid(residuals, grid_origin(field, nodes, setup.detml, fitter)))
    table["r_eml_error"] = nodes.grid(errors).r_eml
    table.meta["DETML"] = setup.detml
    lines = [
        f"R_eml of {fitter} at {len(residuals)} places, DET_ML {setup.detml:g}: "
        f"{residuals.min():.2f} to {residuals.max():.2f}, each +- {np.median(errors):.2f}",
        "Error of the limit at a place that is left out of the grid:",
    ]
    left_out = leave_one_out(nodes, residuals, threshold)
    for recipe, keyword in zip(RECIPES, _LOPO_KEYWORDS, strict=True):
        if len(known := np.abs(left_out[recipe][np.isfinite(left_out[recipe])])):
            table.meta[keyword] = round(float(known.max()), 4)
            values = f"worst {known.max():5.1%}, median {np.median(known):5.1%}"
            lines.append(f"  {recipe:10}{values} of {len(known)} places")
    return GridResult("GRID", table, "\n".join(lines), tuple(inputs))


@takes_astropy
def write_injections(
    background: ImageSource,
    folder: PathLike,
    *,
    images: int = DEFAULT_IMAGES,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    **options: Any,
) -> list[Path]:
    """Write simulated counts images for emldetect to fit, with a source at each of a grid's places.

    The files are ``counts_0001.FTZ``, … and ``positions.fits``, which is emldetect's
    ``boxlistset``. Give its source lists to `calibrate`.

    Parameters
    ----------
    background, **options
        One image with its exposure map, and `detml`, as for `sensitivity_map`.
    images
        How many to write. 300 give each place's limit to about 1%.

    Returns
    -------
    The files that were written. If one cannot be, none is.
    """
    if not 1 <= images <= MAX_IMAGES:
        raise SensmapError(f"images must be from 1 to {MAX_IMAGES}; got {images}")
    setup = load_setup(background, **options)
    point_fit_of(setup.method, "calibrate")
    _check_for_emldetect(setup)
    observation = setup.observation
    nodes = place_nodes(observation.field, setup.detml, threads)
    draw = simulate_images(observation.field, nodes, seed)
    header = counts_header(observation)

    def counts(index: int) -> HDUList:
        return HDUList([PrimaryHDU(draw(index), header)])

    files = {f"counts_{index + 1:04}.FTZ": partial(counts, index) for index in range(images)}
    files["positions.fits"] = partial(position_list, observation, nodes)
    return write_files(folder, files, overwrite=overwrite, inputs=setup.files, threads=threads)


def _check_for_emldetect(setup: Setup) -> None:
    field = setup.observation.field
    if len(field.images) > 1 or not field.has_exposure or not setup.observation.wcs.has_celestial:
        raise SensmapError("a calibration against emldetect takes one sky image, with its exposure")
