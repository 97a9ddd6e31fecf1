"""The PSF along one row of a tile, interpolated from the tile's nine nodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import WIDTH, Lanes, aligned, load, splat, store
from sensmap.maps.kernel.stamps import SLOPE_X, SLOPE_Y, VALUE, Stamps


class Stencil(NamedTuple):
    """The working memory of the current row. Its parabolas are in the place across the tile."""

    parabolas: NDArray[np.float32]  # (image, side, part, power, pair)
    totals: NDArray[np.float32]  # (image, power, lane)
    weights: NDArray[np.float32]  # of the lower and the upper row of nodes
    sloped: NDArray[np.int64]  # for each image, how many pairs have their slopes


def new_stencil(stamps: Stamps) -> Stencil:
    images, _, sides, parts, pairs = stamps.nodes.shape
    parabolas, totals = aligned(images, sides, parts, 3, pairs), aligned(images, 3, WIDTH)
    return Stencil(parabolas, totals, np.empty(2, np.float32), np.empty(images, np.int64))


@shared
def enter_row(stamps: Stamps, stencil: Stencil, tile: int, up: float) -> None:
    """Interpolate p and the totals at a height in the tile, from −1 to 1."""
    stencil.weights[0], stencil.weights[1] = up * (up - 1) / 2, up * (up + 1) / 2
    for image in range(len(stamps.nodes)):
        store(stencil.totals, image, _parabola(stamps, stencil, tile, stamps.totals, image, ()))
        _interpolate(stamps, stencil, image, tile, VALUE, (0, stamps.nodes.shape[4]))
        stencil.sloped[image] = 0


@inlined
def reach_ring(stamps: Stamps, stencil: Stencil, image: int, tile: int, ring: int) -> None:
    """Interpolate the slopes as far out as this ring. Most rows never need those of the wings."""
    missing = stencil.sloped[image], stamps.extents[image, tile, ring]
    if missing[0] < missing[1]:
        for part in range(SLOPE_X, SLOPE_Y + 1):
            _interpolate(stamps, stencil, image, tile, part, missing)
        stencil.sloped[image] = missing[1]


@inlined
def _interpolate(
    stamps: Stamps, stencil: Stencil, image: int, tile: int, part: int, pairs: tuple[int, int]
) -> None:
    for side in range(stamps.nodes.shape[2]):
        for pair in range(pairs[0], pairs[1], WIDTH):
            parabola = _parabola(stamps, stencil, tile, stamps.nodes, image, (side, part, pair))
            for power in range(3):
                store(stencil.parabolas, (image, side, part, power, pair), parabola[power])


@inlined
def _parabola(
    stamps: Stamps, stencil: Stencil, tile: int, values: NDArray, image: int, at: tuple
) -> tuple[Lanes, Lanes, Lanes]:
    """The coefficients along the row of ``values[image, node, *at]``."""
    left = middle = right = splat(0)
    for column in range(3):
        below = load(values, (image, stamps.node_index[tile, column], *at))
        level = load(values, (image, stamps.node_index[tile, column + 3], *at))
        above = load(values, (image, stamps.node_index[tile, column + 6], *at))
        level += stencil.weights[0] * (below - level) + stencil.weights[1] * (above - level)
        left, middle, right = middle, right, level
    return middle, 0.5 * (right - left), 0.5 * (right + left) - middle


@inlined
def psf_at(
    stencil: Stencil, image: int, part: int, pair: int, across: Lanes
) -> tuple[Lanes, Lanes]:
    """One part at both pixels of a pair, for sources at these places across the tile, −1 to 1."""
    own = _side_at(stencil.parabolas, image, 0, part, pair, across)
    if stencil.parabolas.shape[1] > 1:
        return own, _side_at(stencil.parabolas, image, 1, part, pair, across)
    return own, own if part == VALUE else -own


@inlined
def _side_at(terms: NDArray, image: int, side: int, part: int, pair: int, across: Lanes) -> Lanes:
    linear = terms[image, side, part, 1, pair] + across * terms[image, side, part, 2, pair]
    return terms[image, side, part, 0, pair] + across * linear


@inlined
def total_at(stencil: Stencil, image: int, which: int, across: Lanes) -> Lanes:
    terms = stencil.totals
    return terms[image, 0, which] + across * (
        terms[image, 1, which] + across * terms[image, 2, which]
    )
