"""The PSF along one row of a tile, interpolated from the tile's nine nodes.

The footprint is held as pairs of opposite pixels, from the centre outwards. A core that is cut off
by pairs stays even, where a lopsided one would seem to pull at the source. And if all the PSFs are
even, as those from a formula are, one side of each pair serves for both.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.compiled.lanes import WIDTH, Lanes, aligned, load, splat, store, total

#: The parts of a stamp: p, and its derivatives in the source's position.
VALUE, SLOPE_X, SLOPE_Y = range(3)
#: What `Stamps.totals` holds: Σp, Σp², Σ|∇p|², and the share of Σp² that aliasing takes.
FLUX, POWER, SLOPES, ALIASING = range(4)
#: The pairs that are added to the core at a time.
RING = 8
_OCTAVE_BITS, _BITS_OF_ONE, _FAINTEST = 23, 0x3F800000, 255


class Stamps(NamedTuple):
    """The PSFs of a block. The centre is its own opposite, and has p = 0 as that."""

    nodes: NDArray[np.float32]  # (image, node, side, part, pair), padded with zeros
    totals: NDArray[np.float32]  # (image, node, lane)
    node_index: NDArray[np.int64]  # (tile, 9); a single row if no PSF varies
    order: NDArray[np.uint32]  # (image, tile, rank): the pairs, brightest first
    extents: NDArray[np.int64]  # (image, tile, ring): beyond the pairs up to that ring


class Stencil(NamedTuple):
    """The working memory of the current row. Its parabolas are in the place across the tile."""

    parabolas: NDArray[np.float32]  # (image, side, part, power, pair)
    totals: NDArray[np.float32]  # (image, power, lane)
    weights: NDArray[np.float32]  # of the lower and the upper row of nodes
    sloped: NDArray[np.int64]  # for each image, how many pairs have their slopes


def new_stamps(nodes: NDArray, aliasing: NDArray, node_index: NDArray, pairs: int) -> Stamps:
    """Add up `nodes` and rank their pairs, of which the first `pairs` are not padding."""
    totals, shape = aligned(*aliasing.shape, WIDTH), (len(nodes), len(node_index))
    totals[...] = aliasing[..., None]
    order, extents = (
        np.empty((*shape, nodes.shape[-1]), "u4"),
        np.empty((*shape, -(-pairs // RING)), "i8"),
    )
    stamps = Stamps(nodes, totals, node_index, order, extents)
    _complete(stamps, nodes.view(np.int32), np.empty(_FAINTEST + 2, np.uint32))
    return stamps


def new_stencil(stamps: Stamps) -> Stencil:
    images, _, sides, parts, pairs = stamps.nodes.shape
    parabolas, totals = aligned(images, sides, parts, 3, pairs), aligned(images, 3, WIDTH)
    return Stencil(parabolas, totals, np.empty(2, np.float32), np.empty(images, np.int64))


@kernel
def _complete(stamps: Stamps, bits: NDArray, starts: NDArray) -> None:
    images, nodes, sides, _, pairs = bits.shape
    for image in range(images):
        for node in range(nodes):
            flux = power = slopes = splat(0)
            for side in range(sides):
                for pair in range(0, pairs, WIDTH):
                    p = load(stamps.nodes, (image, node, side, VALUE, pair))
                    px = load(stamps.nodes, (image, node, side, SLOPE_X, pair))
                    py = load(stamps.nodes, (image, node, side, SLOPE_Y, pair))
                    flux, power, slopes = flux + p, power + p * p, slopes + (px * px + py * py)
            # A side that stands for both has the centre once.
            copies, centre = 3 - sides, (2 - sides) * stamps.nodes[image, node, 0, VALUE, 0]
            stamps.totals[image, node, FLUX] = copies * total(flux) - centre
            stamps.totals[image, node, POWER] = copies * total(power) - centre * centre
            stamps.totals[image, node, SLOPES] = copies * total(slopes)
        for tile in range(len(stamps.node_index)):
            _rank(stamps, bits, starts, image, tile)


@inlined
def _faintness(bits: NDArray, image: int, node: int, pair: int) -> int:
    """Quarter octaves below 1, which are fine enough to sort by counting."""
    brighter = max(bits[image, node, 0, VALUE, pair], bits[image, node, -1, VALUE, pair])
    return min(max((_BITS_OF_ONE - brighter) >> (_OCTAVE_BITS - 2), 0), _FAINTEST)


@shared
def _rank(stamps: Stamps, bits: NDArray, starts: NDArray, image: int, tile: int) -> None:
    node, pairs = stamps.node_index[tile, 4], stamps.order.shape[2]
    for level in range(len(starts)):
        starts[level] = 0
    for pair in range(pairs):
        starts[_faintness(bits, image, node, pair) + 1] += 1
    for level in range(1, len(starts)):
        starts[level] += starts[level - 1]
    for pair in range(pairs):
        level = _faintness(bits, image, node, pair)
        stamps.order[image, tile, starts[level]] = pair
        starts[level] += 1
    farthest = 0
    for rank in range(RING * stamps.extents.shape[2]):
        farthest = max(farthest, stamps.order[image, tile, rank])
        stamps.extents[image, tile, rank // RING] = (farthest + WIDTH) & -WIDTH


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

    def column(index: int) -> Lanes:
        below = load(values, (image, stamps.node_index[tile, index], *at))
        middle = load(values, (image, stamps.node_index[tile, index + 3], *at))
        above = load(values, (image, stamps.node_index[tile, index + 6], *at))
        return (
            middle + stencil.weights[0] * (below - middle) + stencil.weights[1] * (above - middle)
        )

    left, middle, right = column(0), column(1), column(2)
    return middle, 0.5 * (right - left), 0.5 * (right + left) - middle


@inlined
def psf_at(
    stencil: Stencil, image: int, part: int, pair: int, across: Lanes
) -> tuple[Lanes, Lanes]:
    """One part at both pixels of a pair, for sources at these places across the tile, −1 to 1."""

    def at(side: int) -> Lanes:
        terms = stencil.parabolas
        linear = terms[image, side, part, 1, pair] + across * terms[image, side, part, 2, pair]
        return terms[image, side, part, 0, pair] + across * linear

    own = at(0)
    if stencil.parabolas.shape[1] > 1:
        return own, at(1)
    return own, own if part == VALUE else -own


@inlined
def total_at(stencil: Stencil, image: int, which: int, across: Lanes) -> Lanes:
    terms = stencil.totals
    return terms[image, 0, which] + across * (
        terms[image, 1, which] + across * terms[image, 2, which]
    )
