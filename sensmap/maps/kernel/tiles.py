"""Rectangles of pixels within which the PSF is a quadratic in x and y.

Integrating the PSF anew for every pixel would cost more than solving for the limit. So it is
integrated at 3 × 3 nodes of each tile, and tiles are split until that is as good.
"""

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel, shared
from sensmap.maps.field import Field, Image
from sensmap.psf.extended import ExtendedPsf

TILE = 32
_SHORTEST_SIDE = 2
# The error allowed in the PSF's core, as an rms share. A limit moves by less than 0.1%.
_TOLERANCE = 7.5e-4
# A side stays whole if its error is below this share of the tolerance, and below half the other's.
_SLIGHT = 0.6
# A spiral over the core, which fills one vector.
_TURNS = np.arange(16)
_SAMPLED_OFFSETS = (0.3 * _TURNS * np.array([np.cos(2.4 * _TURNS), np.sin(2.4 * _TURNS)])).T

#: Nodes lie on the edges and at the centre, at t = −1, 0 and 1.
_NODES = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], float)
# A parabola through those nodes errs most at t = ±0.58; or nearer to a corner, if the PSF's
# parameters change their bend there. The first probe sees the error along x, the second along y.
_QUADRANT = np.array([(0.8, 1), (1, 0.8), (0.55, 0.55)])
_PROBES = np.vstack([_QUADRANT * (x, y) for x in (-1, 1) for y in (-1, 1)])
_PROBE_WEIGHTS = np.where(
    _NODES == 0, 1 - _PROBES[:, None] ** 2, _PROBES[:, None] * (_PROBES[:, None] + _NODES) / 2
).prod(axis=-1, dtype=np.float32)
# From a tile's (x, y, width, height) to the x and y of each of those points.
_TO_POINTS = np.hstack(
    [np.vstack([np.eye(2), np.diag((point + 1) / 2)]) for point in np.vstack([_NODES, _PROBES])]
)


def wanted_lefts(wanted: NDArray) -> list[int]:
    """The first column of each full-size tile of a row that has a `wanted` pixel."""
    lefts = np.arange(0, wanted.shape[1], TILE)
    return lefts[np.logical_or.reduceat(wanted.any(axis=0), lefts)].tolist()


def choose_tiles(field: Field, wanted: NDArray, corner: tuple[int, int]) -> NDArray[np.int64]:
    """The largest tiles that the PSFs allow around the `wanted` pixels: (x, y, width, height).

    `wanted` is a row of full-size tiles, whose first pixel is the field's `corner`. Positions count
    from there.
    """
    tiles = np.array([(x, 0, TILE, TILE) for x in wanted_lefts(wanted)])
    finished = []
    while len(tiles):
        errors = np.zeros((len(tiles), len(_QUADRANT)), np.float32)
        for image in field.images:
            if image.psf.varies:
                np.fmax(errors, _interpolation_errors(image, tiles, corner), out=errors)
        is_fine, parts = np.empty(len(tiles), bool), np.empty((4 * len(tiles), 4), np.int64)
        count = _split(tiles, errors / np.float32(_TOLERANCE), wanted, is_fine, parts)
        finished.append(tiles[is_fine])
        tiles = parts[:count]
    return np.concatenate(finished)


@kernel
def _split(
    tiles: NDArray, errors: NDArray, wanted: NDArray, is_fine: NDArray, parts: NDArray
) -> int:
    """Halve the sides along which a tile errs by more than 1. Empty parts are left out."""
    count = 0
    for tile in range(len(tiles)):
        left, top, width, height = tiles[tile]
        along_x, along_y, inside = errors[tile]
        enough = min(_SLIGHT, max(along_x, along_y) / 2)
        part_width = max(width // 2, _SHORTEST_SIDE) if along_x >= enough else width
        part_height = max(height // 2, _SHORTEST_SIDE) if along_y >= enough else height
        is_whole = part_width == width and part_height == height
        is_fine[tile] = is_whole or max(along_x, along_y, inside) <= 1
        for y in range(top, top if is_fine[tile] else top + height, part_height):
            for x in range(left, left + width, part_width):
                parts[count, 0], parts[count, 1] = x, y
                parts[count, 2], parts[count, 3] = part_width, part_height
                count += int(_any(wanted, x, y, part_width, part_height))
    return count


@shared
def _any(wanted: NDArray, left: int, top: int, width: int, height: int) -> bool:
    """With the array's own method, loading the kernel would import scipy.linalg."""
    found = False
    for y in range(top, top + height):
        for x in range(left, left + width):
            found |= wanted[y, x]
    return found


def tile_nodes(tiles: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The positions of the tiles' nodes, each once, and which nine of them each tile has."""
    positions = (tiles @ _TO_POINTS[:, : _NODES.size]).reshape(-1, 2) - 0.5
    keys = positions[:, 0] * (TILE + 1) + positions[:, 1]
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return positions[first], index.reshape(len(tiles), -1)


def _interpolation_errors(image: Image, tiles: NDArray, corner: tuple[int, int]) -> NDArray:
    """For each tile, the worst error at each kind of probe."""
    psf, damping = image.psf, 1.0
    if isinstance(psf, ExtendedPsf):  # Blurring so many probes would cost more than the map.
        damping = max(np.exp(-0.5 * psf.core_pixels(image.geometry)), 0.25)
        psf = psf.point
    sources = (tiles @ _TO_POINTS).reshape(-1, 2) + np.subtract(corner, 0.5)
    fractions = psf.pixel_fractions(image.geometry, sources, _SAMPLED_OFFSETS)[:, 0]
    fractions = fractions.reshape(len(tiles), -1, len(_SAMPLED_OFFSETS))
    exact = fractions[:, len(_NODES) :]
    error = _PROBE_WEIGHTS @ fractions[:, : len(_NODES)] - exact
    shares = damping * np.sqrt(np.vecdot(error, error) / np.vecdot(exact, exact))
    return shares.reshape(len(tiles), -1, len(_QUADRANT)).max(axis=1)
