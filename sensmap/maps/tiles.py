"""Squares of pixels within which the PSF is a quadratic in x and y.

Integrating the PSF anew for every pixel would cost more than solving for the limit. So it is
integrated at 3 × 3 nodes of each tile, and tiles are split until that is as good.
"""

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import Field, Image, footprint_offsets

TILE = 32
_SMALLEST_TILE = 2
# The error allowed in the PSF's core, as an rms share. A limit moves by a third of it or less.
_TOLERANCE = 1.5e-3
_CORE_PIXELS = 13

#: Nodes lie on the edges and at the centre, at t = −1, 0 and 1.
_NODES = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], float)
# A parabola through those nodes errs most at t = ±1/√3.
_PROBES = np.array([(x, y) for y in (-1, 1) for x in (-1, 1)]) / np.sqrt(3)
_PROBE_WEIGHTS = np.where(
    _NODES == 0, 1 - _PROBES[:, None] ** 2, _PROBES[:, None] * (_PROBES[:, None] + _NODES) / 2
).prod(axis=-1)


def split_tiles(field: Field, corners: NDArray[np.int64]) -> NDArray[np.int64]:
    """Split the full-size tiles at `corners` as the PSFs demand. Rows are (x, y, size)."""
    tiles = np.column_stack([corners, np.full(len(corners), TILE)])
    varying = [image for image in field.images if image.psf.varies]
    finished = []
    while len(tiles) and tiles[0, 2] > _SMALLEST_TILE:
        coarse = np.zeros(len(tiles), bool)
        for image in varying:
            if not coarse.all():
                coarse[~coarse] = _interpolation_error(image, tiles[~coarse]) > _TOLERANCE
        finished.append(tiles[~coarse])
        half = tiles[0, 2] // 2
        quarters = np.array([(x, y, -half) for y in (0, half) for x in (0, half)])
        tiles = (tiles[coarse, None] + quarters).reshape(-1, 3)
    return np.concatenate([*finished, tiles])


def psf_at_nodes(image: Image, tiles: NDArray[np.int64], offsets: NDArray) -> NDArray[np.float32]:
    """Shape (tile, node, 3, offset), with one tile and one node for a PSF that does not vary."""
    if not image.psf.varies:
        return image.psf.pixel_fractions(image.geometry, np.zeros((1, 2)), offsets)[None]
    return _psf_at(image, tiles, _NODES, offsets)


def _psf_at(image: Image, tiles: NDArray, points: NDArray, offsets: NDArray) -> NDArray:
    sources = tiles[:, None, :2] - 0.5 + tiles[:, None, 2:] * (points + 1) / 2
    fractions = image.psf.pixel_fractions(image.geometry, sources.reshape(-1, 2), offsets)
    return fractions.reshape(len(tiles), len(points), 3, len(offsets))


def _interpolation_error(image: Image, tiles: NDArray[np.int64]) -> NDArray[np.float64]:
    # Every second pixel of the core samples a wide PSF as well as a narrow one.
    core = footprint_offsets(2)[:_CORE_PIXELS] * np.r_[np.ones(5), np.full(8, 1.5)][:, None]
    fractions = _psf_at(image, tiles, np.vstack([_NODES, _PROBES]), core)[:, :, 0]
    exact = fractions[:, len(_NODES) :]
    error = np.einsum("pn,tnc->tpc", _PROBE_WEIGHTS, fractions[:, : len(_NODES)]) - exact
    return np.sqrt(np.sum(error**2, axis=-1) / np.sum(exact**2, axis=-1)).max(axis=1)
