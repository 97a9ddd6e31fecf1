"""Squares of pixels within which the PSF is a quadratic in x and y.

Integrating the PSF anew for every pixel would cost more than solving for the limit. So it is
integrated at 3 × 3 nodes of each tile, and tiles are split until that is as good.
"""

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import Field, Image

TILE = 32
_SMALLEST_TILE = 2
_QUARTERS = np.array([(x, y, -1) for y in (0, 1) for x in (0, 1)])
# The error allowed in the PSF's core, as an rms share. A limit moves by less than 0.1%.
_TOLERANCE = 8.5e-4
# A spiral over the core, which fills one vector.
_TURNS = np.arange(16)
_SAMPLED_OFFSETS = (0.3 * _TURNS * np.array([np.cos(2.4 * _TURNS), np.sin(2.4 * _TURNS)])).T

#: Nodes lie on the edges and at the centre, at t = −1, 0 and 1.
_NODES = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], float)
# A parabola through those nodes errs most at t = ±0.58; or nearer to a corner, if the PSF's
# parameters change their bend there.
_QUADRANT = np.array([(0.55, 0.55), (0.8, 1), (1, 0.8)])
_PROBES = np.vstack([_QUADRANT * (x, y) for x in (-1, 1) for y in (-1, 1)])
_NODES_AND_PROBES = np.vstack([_NODES, _PROBES])
_PROBE_WEIGHTS = np.where(
    _NODES == 0, 1 - _PROBES[:, None] ** 2, _PROBES[:, None] * (_PROBES[:, None] + _NODES) / 2
).prod(axis=-1, dtype=np.float32)


def choose_tiles(field: Field, wanted: NDArray, corner: tuple[int, int]) -> NDArray[np.int64]:
    """The largest tiles that the PSFs allow around the `wanted` pixels, as rows of (x, y, size).

    `wanted` is a row of full-size tiles, whose first pixel is the field's `corner`. Positions count
    from there.
    """
    size, finished = TILE, []
    tiles = np.array([(x, 0, size) for x in range(0, wanted.shape[1] - size + 1, size)])
    while len(tiles):
        strips = wanted.reshape(-1, size, wanted.shape[1]).any(axis=1)
        occupied = np.logical_or.reduceat(strips, np.arange(0, wanted.shape[1], size), axis=1)
        tiles = tiles[occupied[tiles[:, 1] // size, tiles[:, 0] // size]]
        coarse = np.zeros(len(tiles), bool)
        for image in field.images:
            if image.psf.varies and size > _SMALLEST_TILE and not coarse.all():
                coarse[~coarse] = _interpolation_error(image, tiles[~coarse], corner) > _TOLERANCE
        finished.append(tiles[~coarse])
        size //= 2
        tiles = (tiles[coarse, None] + size * _QUARTERS).reshape(-1, 3)
    return np.concatenate(finished)


def tile_nodes(tiles: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The positions of the tiles' nodes, each once, and which nine of them each tile has."""
    positions = _positions(tiles, _NODES)
    keys = positions[:, 0] * (TILE + 1) + positions[:, 1]
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return positions[first], index.reshape(len(tiles), -1)


def _positions(tiles: NDArray, points: NDArray) -> NDArray[np.float64]:
    return (tiles[:, None, :2] - 0.5 + tiles[:, None, 2:] * (points + 1) / 2).reshape(-1, 2)


def _interpolation_error(
    image: Image, tiles: NDArray, corner: tuple[int, int]
) -> NDArray[np.float64]:
    sources = _positions(tiles, _NODES_AND_PROBES) + corner
    fractions = image.psf.pixel_fractions(image.geometry, sources, _SAMPLED_OFFSETS)[:, 0]
    fractions = fractions.reshape(len(tiles), -1, len(_SAMPLED_OFFSETS))
    exact = fractions[:, len(_NODES) :]
    error = _PROBE_WEIGHTS @ fractions[:, : len(_NODES)] - exact
    return np.sqrt(np.vecdot(error, error) / np.vecdot(exact, exact)).max(axis=1)
