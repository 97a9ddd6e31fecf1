"""Squares of pixels within which the PSF is a quadratic in x and y.

Integrating the PSF anew for every pixel would cost more than solving for the limit. So it is
integrated at 3 × 3 nodes of each tile, and tiles are split until that is as good.
"""

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import Field, Image

TILE = 32
_SMALLEST_TILE = 2
# The error allowed in the PSF's core, as an rms share. A limit moves by less than that.
_TOLERANCE = 1e-3
# A spiral over the core, which fills one vector.
_TURNS = np.arange(16)
_SAMPLED_OFFSETS = (0.3 * _TURNS * np.array([np.cos(2.4 * _TURNS), np.sin(2.4 * _TURNS)])).T

#: Nodes lie on the edges and at the centre, at t = −1, 0 and 1.
_NODES = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], float)
# A parabola through those nodes errs most at t = ±1/√3.
_T = 1 / np.sqrt(3)
_PROBES = np.array(
    [(_T, _T), (-_T, _T), (-_T, -_T), (_T, -_T), (_T, 1), (-1, _T), (-_T, -1), (1, -_T)]
)
_PROBE_WEIGHTS = np.where(
    _NODES == 0, 1 - _PROBES[:, None] ** 2, _PROBES[:, None] * (_PROBES[:, None] + _NODES) / 2
).prod(axis=-1, dtype=np.float32)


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


def tile_nodes(tiles: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The positions of the tiles' nodes, each once, and which nine of them each tile has."""
    positions, index = np.unique(_positions(tiles, _NODES) @ (1, 1j), return_inverse=True)
    return np.column_stack([positions.real, positions.imag]), index.reshape(len(tiles), -1)


def _positions(tiles: NDArray, points: NDArray) -> NDArray[np.float64]:
    return (tiles[:, None, :2] - 0.5 + tiles[:, None, 2:] * (points + 1) / 2).reshape(-1, 2)


def _interpolation_error(image: Image, tiles: NDArray[np.int64]) -> NDArray[np.float64]:
    sources = _positions(tiles, np.vstack([_NODES, _PROBES]))
    fractions = image.psf.pixel_fractions(image.geometry, sources, _SAMPLED_OFFSETS)[:, 0]
    fractions = fractions.reshape(len(tiles), -1, len(_SAMPLED_OFFSETS))
    exact = fractions[:, len(_NODES) :]
    error = _PROBE_WEIGHTS @ fractions[:, : len(_NODES)] - exact
    return np.sqrt(np.sum(error**2, axis=-1) / np.sum(exact**2, axis=-1)).max(axis=1)
