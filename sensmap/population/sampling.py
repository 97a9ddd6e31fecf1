"""A fit's posterior: by emcee for its intervals, or by UltraNest for its evidence too.

Where a break leaves ln L lumpy, its curvature and even its profile give intervals that are too
narrow, since they rest on the highest lump. A posterior weighs all of them.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sensmap.population.fitting import N_SAMPLES, Fit, polished
from sensmap.population.mesh import Floats

# A Gaussian that follows ln L this closely, rms, gives better intervals than a chain would.
_PARABOLIC, _PROBES = 0.15, 100
_FEWEST_WALKERS, _MOST_STEPS = 32, 800


def with_errors(fit: Fit, seed: int = 0) -> Fit:
    """The fit with samples of its posterior, unless that is the Gaussian which it already has."""
    draws = fit.gaussian_draws(seed)
    offsets = draws[:_PROBES] - fit.best
    parabola = np.sum(offsets * np.linalg.solve(fit.covariance, offsets.T).T, axis=1) / 2
    misses = fit.problem.log_posteriors(draws[:_PROBES]) + parabola
    if np.isfinite(misses).all() and misses.std() < _PARABOLIC:
        return fit
    samples, heights = _walk(fit, draws, seed)
    if heights.max() > -fit.cost:
        fit = polished(fit.problem, samples[heights.argmax()])
    return replace(fit, samples=np.random.default_rng(seed).permutation(samples)[:N_SAMPLES])


def _walk(fit: Fit, draws: Floats, seed: int) -> tuple[Floats, Floats]:
    """Differential evolution, with short moves for narrow places. A third is burn-in."""
    import emcee

    size, (low, high) = len(fit.best), fit.problem.box
    starts, width = draws[: max(_FEWEST_WALKERS, 4 * size)], high - low
    starts = low + np.abs((starts - low + width) % (2 * width) - width)
    moves = [(emcee.moves.DEMove(gamma0=g / np.sqrt(size)), p) for g, p in ((1.2, 3), (0.4, 1))]
    sampler = emcee.EnsembleSampler(
        len(starts), size, fit.problem.log_posteriors, moves=moves, vectorize=True
    )
    state = emcee.State(starts, random_state=np.random.RandomState(seed % 2**32).get_state())
    steps = min(100 + 8 * size**2, _MOST_STEPS)
    sampler.run_mcmc(state, steps, skip_initial_state_check=True)
    kept = {"discard": steps // 3, "flat": True}
    return sampler.get_chain(**kept), sampler.get_log_prob(**kept)


def sample_posterior(fit: Fit, *, live_points: int, seed: int, progress: bool = False) -> Fit:
    """The fit with its posterior and its evidence, by nested sampling of the whole prior box."""
    from ultranest import ReactiveNestedSampler, stepsampler

    problem = fit.problem
    low, high = problem.box
    with _contained_ultranest(seed):
        sampler = ReactiveNestedSampler(
            list(problem.bounds), problem.log_posterior, lambda unit: low + unit * (high - low)
        )
        sampler.stepsampler = stepsampler.SliceSampler(
            nsteps=2 * len(low), generate_direction=stepsampler.generate_mixture_random_direction
        )
        result = sampler.run(
            min_num_live_points=live_points,
            max_num_improvement_loops=0,
            dlogz=0.5 + 0.1 * len(low),
            frac_remain=0.05,
            show_status=progress,
            viz_callback=False,
        )
    samples = np.random.default_rng(seed).permutation(result["samples"])[:N_SAMPLES]
    evidence = (float(result["logz"]), float(result["logzerr"]))
    return replace(fit, samples=samples, log_evidence=evidence)


@contextmanager
def _contained_ultranest(seed: int) -> Iterator[None]:
    """UltraNest draws from numpy's global generator, and logs to stdout unless it has a handler."""
    logger, handler = logging.getLogger("ultranest"), logging.NullHandler()
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        np.random.set_state(state)  # noqa: NPY002
