"""Poisson injection of extended sources, and their recovery with a free core radius."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.maps.extent import Extent
from sensmap.maps.field import Field, disc_offsets
from sensmap.simulation.extent import CORE_RADII, peak_of
from sensmap.simulation.fitter import Seed, fit_counts
from sensmap.simulation.scene import Scene, covers

# The likelihood may have several peaks, so every fit tries these rungs and climbs from the best.
_FIRST_RUNGS = range(0, len(CORE_RADII), 3)
# A source lies at one of 4 × 4 places in its pixel.
_PLACES = np.array([(x, y) for x in (-3, -1, 1, 3) for y in (-3, -1, 1, 3)]) / 8
_CELLS_AT_ONCE = 2**19
#: Roughly how many point fits take as long as one with a free core radius.
EFFORT_OVER_POINT = 8


@dataclass(frozen=True, eq=False)
class ExtentFits:
    """Fitted β models. The rate is the total to infinity, and the `gain` is in ΔC, over a point."""

    rate: NDArray[np.float64]
    delta_c: NDArray[np.float64]
    core_pixels: NDArray[np.float64]
    gain: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ExtentScene:
    """One target pixel, as a point fit and a fit of each of `CORE_RADII` see it."""

    point: Scene
    rungs: tuple[Scene, ...]
    #: (place, image, disc pixel): the true source's counts for unit rate.
    source: NDArray[np.float32]

    @classmethod
    def at(cls, field: Field, x: int, y: int, extent: Extent) -> Self:
        point, scale = Scene.at(field, x, y), field.images[0].geometry.pixel_arcsec
        rungs = tuple(Scene.at(Extent(core * scale).blurred(field), x, y) for core in CORE_RADII)
        offsets = (disc_offsets(field.ecut) - _PLACES[:, None]).reshape(-1, 2)
        stamps = [
            image.psf.pixel_fractions(image.geometry, np.array([[x, y]], float), offsets)[0, 0]
            for image in extent.blurred(field).images
            if covers(image, x, y)
        ]
        shape = np.reshape(stamps, (len(stamps), len(_PLACES), -1)).swapaxes(0, 1)
        return cls(point, rungs, shape * point.gain * np.float32(point.counts_per_rate))

    @property
    def effort(self) -> float:
        """As `Scene.effort`."""
        return EFFORT_OVER_POINT * self.point.effort + 60 * len(self.point.gain)

    def inject_and_fit(self, true_rates: ArrayLike, seed: Seed = 0) -> ExtentFits:
        """Simulate and fit one source for each of `true_rates`, anywhere in the target pixel."""
        rates, random = np.atleast_1d(true_rates), np.random.default_rng(seed)
        batches = np.array_split(rates, -(-len(rates) * self.source[0].size // _CELLS_AT_ONCE))
        fits = []
        for batch in batches:
            shapes = self.source[random.integers(len(_PLACES), size=len(batch))]
            counts = random.poisson(self.point.background + batch[:, None, None] * shapes)
            fits.append(list(vars(self.fit_counts(counts)).values()))
        return ExtentFits(*np.concatenate(fits, axis=1))

    def fit_counts(self, counts: ArrayLike) -> ExtentFits:
        """Fit observed counts of shape (fit, image, pixel), in the order of `disc_offsets`."""
        counts = np.asarray(counts, float)
        delta_c, rate = np.full((2, len(counts), len(CORE_RADII)), -1.0)
        pending = np.zeros(delta_c.shape, bool)
        pending[:, _FIRST_RUNGS] = True
        while pending.any():
            for rung in np.flatnonzero(pending.any(axis=0)):
                own = pending[:, rung]
                fits = fit_counts(self.rungs[rung], counts if own.all() else counts[own])
                delta_c[own, rung], rate[own, rung] = np.fmax(fits.delta_c, 0), fits.rate
            best = delta_c.argmax(axis=1)
            pending = (abs(np.arange(len(CORE_RADII)) - best[:, None]) == 1) & (delta_c < 0)

        core, peak, beyond = np.reshape(list(map(peak_of, delta_c, best)), (-1, 3)).T
        fit = np.arange(len(counts))
        at_best, beside = rate[fit, best], rate[fit, best + np.sign(beyond).astype(int)]
        total = at_best ** (1 - abs(beyond)) * beside ** abs(beyond)
        return ExtentFits(total, peak, core, peak - fit_counts(self.point, counts).delta_c)
