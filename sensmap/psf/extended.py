"""An extended source as one more PSF: a β model, convolved with the camera's.

The β model is a sum of Gaussians, and a Gaussian blurs along x and y separately. So the PSF is
sampled on a lattice around each source, whose steps grow outwards as the PSF gets smoother, and two
matrix products give the blurred values.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sensmap.psf.base import Psf
from sensmap.psf.geometry import Geometry

# Between the Gaussians' ln σ². Their sum then ripples by 3e-4 about the β model.
_LOG_STEP = 0.85
# The lattice's steps grow by this share, out to this many pixels at least.
_GROWTH, _LEAST_EDGE = 0.18, 100
# In steps. The lattice sums a wider Gaussian within 3e-4, and interpolates under a narrower one.
_RESOLVED = 0.7
_TAPS = np.arange(-2, 4)
# Floats in the working array of one batch of sources, which should stay in the cache.
_BATCH = 2**18


def beta_fraction(radius: float, core: float) -> float:
    """The share of (1 + r²/core²)^−1.5 that lies within this radius."""
    return 1 - core / math.hypot(core, radius)


@dataclass(frozen=True, eq=False)
class ExtendedPsf:
    """(1 + r²/core²)^−1.5 with unit flux out to infinity, as seen through the `point` PSF.

    The whole source is seen through the PSF of its centre. Without `has_slopes`, which cost twice
    as much as the values, `pixel_fractions` gives p alone.
    """

    point: Psf
    core_arcsec: float
    has_slopes: bool = True

    @property
    def label(self) -> str:
        return f"{self.point.label} * beta:{self.core_arcsec:g}"

    @property
    def varies(self) -> bool:
        return self.point.varies

    @property
    def is_even(self) -> bool:
        return getattr(self.point, "is_even", False)

    def core_pixels(self, geometry: Geometry) -> float:
        return self.core_arcsec / geometry.pixel_arcsec

    def pixel_fractions(
        self, geometry: Geometry, sources: NDArray[np.float64], offsets: NDArray[np.float64]
    ) -> NDArray[np.float32]:
        """See `sensmap.psf.base.Psf`. It is quickest for offsets that lie on a grid."""
        (xs, column), (ys, row) = (np.unique(axis, return_inverse=True) for axis in offsets.T)
        if len(xs) * len(ys) > 16 * len(offsets) + 4096:
            halves = np.array_split(offsets, 2)
            return np.concatenate([self.pixel_fractions(geometry, sources, h) for h in halves], 2)

        reach = float(np.abs(offsets).max())
        lattice = _lattice(_central_step(self, geometry), max(_LEAST_EDGE, 2 * math.ceil(reach)))
        cores = self.core_arcsec / np.linalg.norm(geometry.to_sky, axis=0)
        along_y, along_x = _blur(lattice, tuple(cores), tuple(xs), tuple(ys))
        size, parts = len(lattice.places), 3 if self.has_slopes else 1
        fractions = np.empty((len(sources), parts, len(offsets)), np.float32)
        count = max(_BATCH // (parts * size * len(along_y)), 1)
        for first in range(0, len(sources), count):
            sharp = self.point.pixel_fractions(
                geometry, sources[first : first + count], lattice.offsets
            )
            partly = along_y @ sharp[:, :parts].reshape(-1, parts, size, size)
            blurred = partly.reshape(-1, len(along_x)) @ along_x
            fractions[first : first + count] = blurred.reshape(len(sharp), parts, -1).take(
                row * len(xs) + column, axis=2
            )
        np.maximum(fractions[:, 0], 0, out=fractions[:, 0])
        return fractions


@lru_cache(maxsize=512)
def _central_step(psf: ExtendedPsf, geometry: Geometry) -> float:
    """In pixels. A sharp PSF needs a finer lattice, and so does a source that hardly blurs it."""
    peak = psf.point.pixel_fractions(geometry, np.array([geometry.axis]), np.zeros((1, 2)))[0, 0, 0]
    halvings = int(peak > 0.15) + int(peak > 0.5) + int(psf.core_pixels(geometry) < 1.25)
    return 0.5**halvings


@dataclass(frozen=True, eq=False)
class _Lattice:
    """Places along one axis: step × sinh(growth × i) / growth, for whole i."""

    step: float
    places: NDArray[np.float64]
    offsets: NDArray[np.float64]  # all (x, y), row by row

    def step_at(self, x: NDArray) -> NDArray[np.float64]:
        return np.hypot(self.step, _GROWTH * x)

    def interpolation(self, x: NDArray) -> NDArray[np.float64]:
        """Lagrange's weights on the places, of shape (*x.shape, place)."""
        index = np.arcsinh(_GROWTH * x / self.step) / _GROWTH + len(self.places) // 2
        left = np.clip(np.floor(index), -_TAPS[0], len(self.places) - 1 - _TAPS[-1]).astype(int)
        apart = (index - left)[..., None] - _TAPS
        others = ~np.eye(len(_TAPS), dtype=bool)
        taps = np.where(others, apart[..., None, :], 1).prod(-1)
        taps /= np.where(others, _TAPS[:, None] - _TAPS, 1).prod(-1)
        weights = np.zeros((*x.shape, len(self.places)))
        np.put_along_axis(weights, left[..., None] + _TAPS, taps, axis=-1)
        return weights

    def gaussians(self, x: NDArray, sigma: NDArray) -> NDArray[np.float64]:
        """The weights that average over each Gaussian about each x: (x, Gaussian, place)."""
        x, sigma = np.broadcast_arrays(x[:, None], sigma)
        probits = (self.places - x[..., None]) / sigma[..., None]
        weights = np.exp(-0.5 * probits**2) * (abs(probits) < 6) * self.step_at(self.places)
        weights /= sigma[..., None] * math.sqrt(2 * math.pi)
        narrow = sigma < _RESOLVED * self.step_at(np.abs(x) + sigma)
        nodes, shares = np.polynomial.hermite_e.hermegauss(7)
        samples = x[narrow, None] + sigma[narrow, None] * nodes
        weights[narrow] = (shares / shares.sum()) @ self.interpolation(samples)
        return weights


@lru_cache(maxsize=16)
def _lattice(step: float, edge: int) -> _Lattice:
    last = math.ceil(math.asinh(_GROWTH * edge / step) / _GROWTH)
    places = step * np.sinh(_GROWTH * np.arange(-last, last + 1)) / _GROWTH
    return _Lattice(step, places, np.stack(np.meshgrid(places, places), -1).reshape(-1, 2))


@lru_cache(maxsize=64)
def _blur(
    lattice: _Lattice, cores: tuple[float, float], xs: tuple[float, ...], ys: tuple[float, ...]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The two matrices, of shapes (y × Gaussian, place) and (Gaussian × place, x)."""
    # The β model is ∫ t^−½ e^−t N(σ² = core²/2t) dt / √π. Gaussians that are far wider than the
    # offsets add nothing to them.
    widest = 10 * math.hypot(max(map(abs, xs + ys)), *cores, 3)
    t = np.exp(np.arange(math.log(8), math.log((min(cores) / widest) ** 2 / 2), -_LOG_STEP))
    shares = _LOG_STEP * np.sqrt(t / math.pi) * np.exp(-t)
    along_x = lattice.gaussians(np.array(xs), cores[0] / np.sqrt(2 * t))
    along_y = lattice.gaussians(np.array(ys), cores[1] / np.sqrt(2 * t)) * shares[:, None]
    return (
        along_y.reshape(-1, len(lattice.places)).astype(np.float32),
        along_x.reshape(len(xs), -1).T.astype(np.float32),
    )
