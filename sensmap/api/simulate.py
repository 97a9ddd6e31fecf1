"""Whole skies on a user's field: checking its map, with our chain or with the user's own."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sensmap.api.map_result import SensitivityMap
from sensmap.api.sensitivity import solve_setup
from sensmap.api.simulation_result import Simulation
from sensmap.astropy_types import takes_astropy
from sensmap.compiled.threads import thread_count
from sensmap.detection.chain import DEFAULT_EXT_ML, LEAST_DETML
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.images import ImageSource
from sensmap.maps.methods.base import option_number
from sensmap.maps.methods.psf_fit import point_fit_of
from sensmap.observation.map_options import SkyOptions, load_setup
from sensmap.simulation.extent import CORE_RADII
from sensmap.simulation.injections import write_files
from sensmap.skies.exchange import score_lists, sky_files
from sensmap.skies.trials import Clusters, Outcomes, Plan, forget_trials, search_skies, trials_of
from sensmap.survey.workers import open_workers

DEFAULT_SKIES, MAX_SKIES = 200, 9999
DEFAULT_CLUSTERS = 30.0
_COMPLETENESS = (10, 30, 50, 70, 90, 95)
_MOST_IN_A_TASK = 10


@takes_astropy
def simulate(
    background: ImageSource,
    *,
    skies: int | None = None,
    lists: Iterable[Any] | None = None,
    seed: int = 0,
    scheduler: Any = None,
    threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Simulation:
    """Draw whole skies on a field, search them blindly, and compare with what its map promises.

    The background is taken to hold the sources that a search misses, so they are taken out of it
    before they are drawn. The same `seed` gives the same result, however the work is shared.

    Parameters
    ----------
    background, **options
        The field, its threshold and its `prior`, as for `sensitivity_map`. Also `extent`, which
        adds clusters of this core radius in arcsec; `clusters`, their number per deg², by default
        30; and `ext_ml`, the likelihood at which an entry is classed as extended, by default 6.
    skies
        How many to draw, by default 200.
    lists
        Your own pipeline's source lists of the images that `write_skies` made with the same field,
        options and seed, in order. They are scored in place of sensmap's own search.
    scheduler, threads, progress
        As for `survey_coverage`.

    Examples
    --------
    >>> result = simulate("bkg.fits", exposure="exp.fits", skies=4)
    >>> result.curves, result.completeness, result.purity
    """
    if lists is not None:
        lists = [lists] if isinstance(lists, str | os.PathLike) else list(lists)
        if skies not in (None, len(lists)):
            raise SensmapError(f"there are {len(lists)} lists for {skies} skies")
        skies = len(lists)
    skies = _checked_number(skies)
    promise, plan = _plan(background, seed, threads, options)
    try:
        if lists is not None:
            outcomes = score_lists(trials_of(plan), promise.setup.observation, lists)
        else:
            outcomes = _search(plan, skies, scheduler, threads, progress)
    finally:
        forget_trials()
    files = [Path(each) for each in lists or () if isinstance(each, str | os.PathLike)]
    return Simulation(promise, plan, outcomes, lists is None, (*promise.setup.files, *files))


@takes_astropy
def write_skies(
    background: ImageSource,
    folder: PathLike,
    *,
    skies: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    **options: Any,
) -> list[Path]:
    """Write the counts images and the truth of `simulate`'s skies, for your own pipeline to search.

    The files are ``counts_0001.FTZ`` and ``truth_0001.fits``, and so on. In a joint fit, the
    images of a sky are ``counts_0001_1.FTZ``, … Give the pipeline's lists to `simulate`.

    Returns
    -------
    The files that were written. If one cannot be, none is.
    """
    skies = _checked_number(skies)
    promise, plan = _plan(background, seed, threads, options)
    setup = promise.setup
    if not setup.observation.wcs.has_celestial:
        raise SensmapError("images for another pipeline need a field with sky coordinates")
    try:
        files = sky_files(trials_of(plan), setup.observation, skies)
    finally:
        forget_trials()
    return write_files(folder, files, overwrite=overwrite, inputs=setup.files, threads=threads)


def _checked_number(skies: int | None) -> int:
    if skies is not None and not (1 <= skies <= MAX_SKIES and skies == int(skies)):
        raise SensmapError(f"skies must be a whole number from 1 to {MAX_SKIES}; got {skies}")
    return int(skies or DEFAULT_SKIES)


def _plan(
    background: ImageSource, seed: int, threads: int | None, options: dict[str, Any]
) -> tuple[SensitivityMap, Plan]:
    options = {key: value for key, value in options.items() if value is not None}
    extent, density = options.pop("extent", None), options.pop("clusters", None)
    ext_ml = option_number(options.pop("ext_ml", DEFAULT_EXT_ML), "ext-ml")
    if options.keys() & {"sources", "counts"}:
        raise SensmapError("simulate draws its own sources; describe them with prior")
    options.setdefault("completeness", _COMPLETENESS)
    setup = load_setup(background, **options)
    setup = replace(setup, sky=SkyOptions(prior=setup.sky.prior))
    detml, field = point_fit_of(setup.method, "simulate").detml, setup.observation.field
    if detml < LEAST_DETML or not ext_ml > 0:
        raise SensmapError(f"simulate needs detml {LEAST_DETML:g} or more, and ext-ml above 0")
    clusters = _clusters(extent, density, field.images[0].geometry.pixel_arcsec)
    promise = solve_setup(setup, threads=threads)
    if promise.crowding is None or promise.crowding.counts is None:
        raise SensmapError(
            "the typical sky goes by flux: give exposure, ecf and band, or source counts as prior"
        )
    whole = promise if setup.reported is None else solve_setup(replace(setup, reported=None))
    limits, everywhere = ((each.rate or each.counts)["MEAN"] for each in (promise, whole))
    resolved = everywhere * np.float32(promise.crowding.beam.modelled)
    counts, token = promise.crowding.counts, os.urandom(8).hex()
    return promise, Plan(field, detml, ext_ml, counts, limits, resolved, clusters, seed, token)


def _clusters(extent: Any, density: Any, pixel_arcsec: float) -> Clusters | None:
    if extent is None:
        if density is not None:
            raise SensmapError("clusters need a core radius: give extent")
        return None
    radius, (low, high) = option_number(extent, "extent"), CORE_RADII[[0, -1]] * pixel_arcsec
    if not 0.999 * low <= radius <= 1.001 * high:
        raise SensmapError(
            f"extent must be from {low:.3g} to {high:.3g} arcsec here; got {radius:g}"
        )
    density = option_number(DEFAULT_CLUSTERS if density is None else density, "clusters")
    if not 0 < density <= 1000:
        raise SensmapError(f"clusters must be above 0 and at most 1000 per deg²; got {density:g}")
    return Clusters(density, radius / pixel_arcsec)


def _search(
    plan: Plan, skies: int, scheduler: Any, threads: int | None, progress: bool
) -> Outcomes:
    with open_workers(scheduler, threads, progress=progress) as workers:
        # The first sky loads the kernels, which forked workers then inherit.
        first = search_skies(range(1, 2), plan, 1)
        size = int(np.clip(skies // (4 * thread_count(threads)), 1, _MOST_IN_A_TASK))
        jobs = [range(start, min(start + size, skies + 1)) for start in range(2, skies + 1, size)]
        return Outcomes.join([first, *workers.run(search_skies, jobs, "batches", plan=plan)])
