"""The radius of the circle that holds a given share of the PSF, wherever the source is."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.maps.cells import Cells
from sensmap.maps.field import MAX_ECUT, Image
from sensmap.psf.geometry import Geometry

# The PSF is sampled on rings that are even in ln r, with pixels of this size in the image's.
_SAMPLE_SIZE = 0.03
_LOG_STEP = 0.2
_RINGS = np.exp(np.arange(np.log(_SAMPLE_SIZE), np.log(MAX_ECUT) + _LOG_STEP, _LOG_STEP))
# Samples on a ring: on half of it for a PSF from a formula, and all round for one with spokes.
_EVEN_ANGLES, _ANGLES = 8, 64
_SOURCES_AT_ONCE = 512


def local_radii(image: Image, sources: NDArray, fraction: float) -> NDArray[np.float64]:
    """The radii in pixels that hold `fraction` of sources at (x, y), shape (n, 2).

    A PSF that is a table of such radii gives them itself, with `encircled_radii`.
    """
    if hasattr(image.psf, "encircled_radii"):
        return np.asarray(image.psf.encircled_radii(image.geometry, sources, fraction), float)
    distinct = sources if image.psf.varies else sources[:1]
    starts = range(0, len(distinct), _SOURCES_AT_ONCE)
    parts = [_radii(image, distinct[at : at + _SOURCES_AT_ONCE], fraction) for at in starts]
    return np.broadcast_to(np.concatenate([np.empty(0), *parts]), len(sources)).copy()


def radius_image(image: Image, cells: Cells, fraction: float) -> NDArray[np.float32]:
    """`local_radii` at the wanted pixels of some cells, and zero at the others."""
    if not hasattr(image.psf, "encircled_radii"):
        return cells.interpolated(local_radii(image, cells.nodes, fraction)) * cells.wanted
    # A table is quick to read, and bends between our nodes.
    radii = np.zeros(cells.box.shape, np.float32)
    pixels = np.argwhere(cells.wanted)[:, ::-1] + (cells.box.left, cells.box.bottom)
    radii[cells.wanted] = local_radii(image, pixels.astype(float), fraction)
    return radii


@cache
def _ring_samples(is_even: bool) -> NDArray[np.float64]:
    count, turn = (_EVEN_ANGLES, np.pi) if is_even else (_ANGLES, 2 * np.pi)
    angles = (np.arange(count) + 0.5) * turn / count
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    return (_RINGS[:, None, None] / _SAMPLE_SIZE * directions).reshape(-1, 2)


def _radii(image: Image, sources: NDArray[np.float64], fraction: float) -> NDArray[np.float64]:
    geometry, size = image.geometry, _SAMPLE_SIZE
    zoomed = Geometry(geometry.axis, geometry.to_sky * size, geometry.to_detector * size)
    places = geometry.axis + (sources - geometry.axis) / size
    offsets = _ring_samples(getattr(image.psf, "is_even", False))
    samples = image.psf.pixel_fractions(zoomed, places, offsets)[:, 0]
    # dE/d ln r, which falls as r² inside the first ring.
    growth = samples.reshape(len(sources), len(_RINGS), -1).mean(axis=2, dtype=float)
    growth *= 2 * np.pi * (_RINGS / size) ** 2
    # The trapezoid rule, with Euler and Maclaurin's two corrections for its end.
    inner = growth[:, :1] / np.expm1(2 * _LOG_STEP)
    change = np.gradient(growth, axis=1)
    change[:, 1:-1] -= 11 / 60 * np.diff(change, 2)
    enclosed = _LOG_STEP * (inner + np.cumsum(growth, axis=1) - growth / 2 - change / 12)
    reached = enclosed >= fraction
    if not reached.any(axis=1).all():
        raise SensmapError(
            f"eef {fraction:g}: the PSF {image.psf.label} holds less within {MAX_ECUT:g} pixels"
        )
    ring, rows = reached.argmax(axis=1).clip(min=1), np.arange(len(sources))
    start, rise = enclosed[rows, ring - 1], enclosed[rows, ring] - enclosed[rows, ring - 1]
    before, after = growth[rows, ring - 1] * _LOG_STEP, growth[rows, ring] * _LOG_STEP
    # Newton's method on Hermite's cubic between the two rings.
    square, cube = 3 * rise - 2 * before - after, before + after - 2 * rise
    t = np.clip((fraction - start) / rise, 0, 1)
    for _ in range(2):
        miss = start + t * (before + t * (square + t * cube)) - fraction
        t = np.clip(t - miss / np.fmax(before + t * (2 * square + 3 * t * cube), rise / 9), 0, 1)
    return _RINGS[ring - 1] * np.exp(t * _LOG_STEP)
