"""Poisson injection of sources, and their recovery by the reference fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.compiled.jit import kernel, random_kernel
from sensmap.compiled.lanes import load, total
from sensmap.compiled.threads import run_in_threads
from sensmap.simulation.climb import climb
from sensmap.simulation.scene import Photons, Scene, add_counts, new_photons, taps_at

__all__ = ["Fits", "Scene", "fit_counts", "inject_and_fit"]

# Each batch has a random stream of its own, so that threads may take batches in any order.
_BATCH = 1000

Seed = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Fits:
    """Fitted sources. Positions are in pixels from the target pixel's centre."""

    counts: NDArray[np.float64]
    rate: NDArray[np.float64]
    delta_c: NDArray[np.float64]
    x: NDArray[np.float64]
    y: NDArray[np.float64]


def inject_and_fit(
    scene: Scene, true_rates: ArrayLike, seed: Seed = 0, threads: int | None = None
) -> Fits:
    """Simulate and fit one source for each of `true_rates`, anywhere within the target pixel.

    The same `seed` gives the same fits, whatever the number of `threads`.
    """
    true_counts = np.atleast_1d(true_rates).astype(float) * scene.counts_per_rate
    fitted = np.empty((len(true_counts), 4))

    def run(first: int) -> None:
        generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[first]))
        batch = slice(first, first + _BATCH)
        _simulate(scene, new_photons(scene), generator, true_counts[batch], fitted[batch])

    for _ in run_in_threads(run, range(0, len(true_counts), _BATCH), threads):
        pass
    return _as_fits(scene, fitted)


def fit_counts(scene: Scene, counts: ArrayLike) -> Fits:
    """Fit observed counts of shape (fit, image, pixel), in the order of `disc_offsets`."""
    observed = np.ascontiguousarray(counts, float).reshape(-1, *scene.background.shape)
    fitted = np.empty((len(observed), 4))
    _fit_observed(scene, new_photons(scene), observed, fitted)
    return _as_fits(scene, fitted)


def _as_fits(scene: Scene, fitted: NDArray[np.float64]) -> Fits:
    counts, delta_c, x, y = fitted.T
    return Fits(counts, counts / scene.counts_per_rate, delta_c, x, y)


@random_kernel
def _simulate(
    scene: Scene,
    photons: Photons,
    generator: np.random.Generator,
    true_counts: NDArray,
    fitted: NDArray,
) -> None:
    for fit in range(len(true_counts)):
        start, taps = taps_at(scene, generator.random() - 0.5, generator.random() - 0.5)
        weights = taps.value * true_counts[fit]
        # Faint pixels are laid end to end along one Poisson process, which then takes a random
        # number for each photon rather than for each pixel.
        wait = generator.standard_exponential()
        for image in range(len(photons.filled)):
            photons.filled[image] = 0
            for cell in range(np.uint64(len(scene.cells))):
                source = total(weights * load(scene.spline, (image, start + scene.cells[cell])))
                source = scene.gain[image, cell] * max(source, np.float32(0))
                expected, counts = scene.background[image, cell] + source, 0
                if expected > 12:
                    counts = generator.poisson(expected)
                else:
                    wait -= expected
                    while wait < 0:
                        wait += generator.standard_exponential()
                        counts += 1
                if counts > 0:
                    add_counts(scene, photons, image, cell, counts)
        fitted[fit, 0], fitted[fit, 1], fitted[fit, 2], fitted[fit, 3] = climb(scene, photons)


@kernel
def _fit_observed(scene: Scene, photons: Photons, observed: NDArray, fitted: NDArray) -> None:
    for fit in range(len(observed)):
        for image in range(len(photons.filled)):
            photons.filled[image] = 0
            for cell in range(len(scene.cells)):
                if observed[fit, image, cell] > 0 and scene.background[image, cell] > 0:
                    add_counts(scene, photons, image, cell, observed[fit, image, cell])
        fitted[fit, 0], fitted[fit, 1], fitted[fit, 2], fitted[fit, 3] = climb(scene, photons)
