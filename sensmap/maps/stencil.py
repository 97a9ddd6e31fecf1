"""The PSF along one row of a tile, interpolated from the tile's nine nodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.compiled.lanes import WIDTH, Lanes, aligned, load, splat, store, total

#: The parts of a stamp: p, and its derivatives in the source's position.
VALUE, SLOPE_X, SLOPE_Y = range(3)
_OCTAVE_BITS, _BITS_OF_ONE, _FAINTEST = 23, 0x3F800000, 255


class Stamps(NamedTuple):
    """The PSFs of a block. Each array but `node_index` starts with the image.

    A stamp's cells are the footprint's pixels, padded to whole vectors. One more vector follows.
    It starts with Σp, Σp² and Σ|∇p|², one in each part, and `VALUE` has the aliasing next.
    """

    nodes: NDArray[np.float32]  # (image, node, part, cell)
    node_index: NDArray[np.int64]  # (tile, 9); a single row if no PSF varies
    order: NDArray[np.uint32]  # (image, tile, rank): the cells, brightest first
    #: (image, tile, ring, 2): the range of cells that a ring of 16 ranks and those before it span.
    spans: NDArray[np.int32]


class Stencil(NamedTuple):
    """The working memory of the current row."""

    parabolas: NDArray[np.float32]  # (image, part, power, cell), in the place across the tile
    weights: NDArray[np.float32]  # of the lower and the upper row of nodes
    sloped: NDArray[np.int32]  # (image, 2): the range of cells whose slopes are ready


def new_stamps(nodes: NDArray[np.float32], node_index: NDArray[np.int64], pixels: int) -> Stamps:
    """Fill in the sums of `nodes`, and rank their cells. The footprint has this many `pixels`."""
    shape, rings = (len(nodes), len(node_index)), nodes.shape[-1] // WIDTH - 1
    order, spans = np.empty((*shape, rings * WIDTH), np.uint32), np.empty((*shape, rings, 2), "i4")
    stamps = Stamps(nodes, node_index, order, spans)
    _complete(stamps, nodes.view(np.int32), pixels, np.empty(_FAINTEST + 2, np.uint32))
    return stamps


def new_stencil(stamps: Stamps) -> Stencil:
    images, _, parts, cells = stamps.nodes.shape
    parabolas = aligned(images, parts, 3, cells)
    parabolas.fill(0)  # The centre is ranked with a padding cell, which lies beyond the spans.
    return Stencil(parabolas, np.empty(2, np.float32), np.empty((images, 2), np.int32))


@kernel
def _complete(stamps: Stamps, bits: NDArray, pixels: int, starts: NDArray) -> None:
    end = stamps.order.shape[2]
    for image in range(len(bits)):
        for node in range(bits.shape[1]):
            flux = power = slopes = splat(0)
            for cell in range(0, end, WIDTH):
                p = load(stamps.nodes, (image, node, VALUE, cell))
                px = load(stamps.nodes, (image, node, SLOPE_X, cell))
                py = load(stamps.nodes, (image, node, SLOPE_Y, cell))
                flux, power, slopes = flux + p, power + p * p, slopes + (px * px + py * py)
            stamps.nodes[image, node, VALUE, end] = total(flux)
            stamps.nodes[image, node, SLOPE_X, end] = total(power)
            stamps.nodes[image, node, SLOPE_Y, end] = total(slopes)
        for tile in range(len(stamps.node_index)):
            _rank(stamps, bits, starts, (image, tile), pixels - 1)


@inlined
def _faintness(bits: NDArray, image: int, node: int, cell: int, opposite: int) -> int:
    """Quarter octaves below 1, which are fine enough to sort by counting."""
    brighter = max(bits[image, node, VALUE, cell], bits[image, node, VALUE, opposite])
    return min(max((_BITS_OF_ONE - brighter) >> (_OCTAVE_BITS - 2), 0), _FAINTEST)


@shared
def _rank(stamps: Stamps, bits: NDArray, starts: NDArray, at: tuple, last: int) -> None:
    """Opposite cells go together: a core that is cut off unevenly would pull at the source."""
    image, tile = at
    node, cells = stamps.node_index[tile, 4], stamps.order.shape[2]
    for level in range(len(starts)):
        starts[level] = 0
    for cell in range(last // 2 + 1):
        starts[_faintness(bits, image, node, cell, last - cell) + 1] += 2
    for level in range(1, len(starts)):
        starts[level] += starts[level - 1]
    for cell in range(last // 2, -1, -1):
        level = _faintness(bits, image, node, cell, last - cell)
        stamps.order[image, tile, starts[level]] = cell
        stamps.order[image, tile, starts[level] + 1] = last - cell if 2 * cell < last else last + 1
        starts[level] += 2
    for cell in range(last + 2, cells):
        stamps.order[image, tile, cell] = cell
    first = last
    for rank in range(0, cells, 2):
        first = min(first, np.int64(stamps.order[image, tile, rank]))  # type: ignore[arg-type]
        stamps.spans[image, tile, rank // WIDTH, 0] = first & -WIDTH
        stamps.spans[image, tile, rank // WIDTH, 1] = (last - first + WIDTH) & -WIDTH


@shared
def enter_row(stamps: Stamps, stencil: Stencil, tile: int, up: float) -> None:
    """Interpolate p and the sums at a height in the tile, from −1 to 1."""
    stencil.weights[0], stencil.weights[1] = up * (up - 1) / 2, up * (up + 1) / 2
    end = stamps.order.shape[2]
    for image in range(len(stamps.nodes)):
        for part in range(3):
            _interpolate(stamps, stencil, image, tile, part, 0 if part == VALUE else end, end + 1)
        stencil.sloped[image, 0] = stencil.sloped[image, 1] = stamps.spans[image, tile, 0, 0]


@inlined
def reach_ring(stamps: Stamps, stencil: Stencil, image: int, tile: int, ring: int) -> None:
    """Interpolate the slopes as far out as this ring. Most rows never need those of the wings."""
    first, last = stamps.spans[image, tile, ring, 0], stamps.spans[image, tile, ring, 1]
    for part in range(SLOPE_X, SLOPE_Y + 1):
        _interpolate(stamps, stencil, image, tile, part, first, stencil.sloped[image, 0])
        _interpolate(stamps, stencil, image, tile, part, stencil.sloped[image, 1], last)
    stencil.sloped[image, 0] = min(first, stencil.sloped[image, 0])
    stencil.sloped[image, 1] = max(last, stencil.sloped[image, 1])


@inlined
def _column(stamps: Stamps, stencil: Stencil, image: int, tile: int, at: tuple) -> Lanes:
    column, part, cell = at
    below = load(stamps.nodes, (image, stamps.node_index[tile, column], part, cell))
    middle = load(stamps.nodes, (image, stamps.node_index[tile, column + 3], part, cell))
    above = load(stamps.nodes, (image, stamps.node_index[tile, column + 6], part, cell))
    return middle + stencil.weights[0] * (below - middle) + stencil.weights[1] * (above - middle)


@inlined
def _interpolate(
    stamps: Stamps, stencil: Stencil, image: int, tile: int, part: int, start: int, stop: int
) -> None:
    for cell in range(start, stop, WIDTH):
        left = _column(stamps, stencil, image, tile, (0, part, cell))
        middle = _column(stamps, stencil, image, tile, (1, part, cell))
        right = _column(stamps, stencil, image, tile, (2, part, cell))
        store(stencil.parabolas, (image, part, 0, cell), middle)
        store(stencil.parabolas, (image, part, 1, cell), 0.5 * (right - left))
        store(stencil.parabolas, (image, part, 2, cell), 0.5 * (right + left) - middle)


@inlined
def psf_at(stencil: Stencil, image: int, part: int, cell: int, across: Lanes) -> Lanes:
    """One part of one cell, for sources at these places across the tile, from −1 to 1."""
    parabolas = stencil.parabolas
    linear = parabolas[image, part, 1, cell] + across * parabolas[image, part, 2, cell]
    return parabolas[image, part, 0, cell] + across * linear
