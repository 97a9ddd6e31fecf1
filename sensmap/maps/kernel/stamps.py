"""The PSFs at the nodes of a block's tiles.

The disc is held as pairs of opposite pixels. A core that is cut off by pairs stays even, where
a lopsided one would seem to pull at the source. And if all the PSFs are even, as those from a
formula are, one side of each pair serves for both.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.compiled.lanes import (
    BITS_OF_ONE,
    MANTISSA_BITS,
    WIDTH,
    aligned,
    load,
    padded,
    splat,
    total,
)
from sensmap.maps.field import Field, Image, disc_offsets
from sensmap.maps.kernel.tiles import tile_nodes
from sensmap.psf.extended import ExtendedPsf

#: The parts of a stamp: p, and its derivatives in the source's position.
VALUE, SLOPE_X, SLOPE_Y = range(3)
#: What `Stamps.totals` holds: Σp, Σp², Σ|∇p|², and the share of Σp² that aliasing takes.
FLUX, POWER, SLOPES, ALIASING = range(4)
#: The pairs that are added to the core at a time.
RING = 8
_FAINTEST = 255

# The core of the PSF on two pixel grids, half a pixel apart, tapered so that they compare fairly.
_HALF_STEPS = disc_offsets(6)[disc_offsets(6).sum(axis=1) % 2 == 0]
_CENTRES_AND_CORNERS = _HALF_STEPS / 2
_TAPER = (1 - (np.sum(_HALF_STEPS**2, axis=1) / 44) ** 2) ** 4
_TAPERS = (_TAPER * (_HALF_STEPS[:, 0] % 2 == [[0], [1]])).astype(np.float32)


class Stamps(NamedTuple):
    """The PSFs of a block. The centre is its own opposite, and has p = 0 as that."""

    nodes: NDArray[np.float32]  # (image, node, side, part, pair), padded with zeros
    totals: NDArray[np.float32]  # (image, node, lane)
    node_index: NDArray[np.int64]  # (tile, 9); a single row if no PSF varies
    order: NDArray[np.uint32]  # (image, tile, rank): the pairs, brightest first
    extents: NDArray[np.int64]  # (image, tile, ring): beyond the pairs up to that ring


@lru_cache(maxsize=8)
def disc_pairs(ecut: float) -> NDArray[np.int64]:
    """One offset of each pair, from the centre outwards in bands, and around within each.

    A vector then holds neighbours, which need the same quadrature.
    """
    offsets = _outwards(disc_offsets(ecut))
    bands = np.sqrt(np.arange(len(offsets)) // WIDTH).astype(int)
    return offsets[np.lexsort((np.arctan2(offsets[:, 1], offsets[:, 0]), bands))]


def _outwards(disc: NDArray) -> NDArray:
    """One of each pair of opposite offsets, from the centre on."""
    return disc[len(disc) // 2 :]


def load_stamps(field: Field, tiles: NDArray, corner: tuple[int, int]) -> Stamps:
    """For `tiles` that count from the field's pixel `corner`."""
    outwards = disc_pairs(field.ecut)
    varies = any(image.psf.varies for image in field.images)
    positions, node_index = tile_nodes(tiles if varies else tiles[:1])
    sides, pairs = 1 if all(_is_even(image) for image in field.images) else 2, len(outwards)
    offsets = np.vstack([outwards, -outwards][:sides], dtype=float)
    nodes = aligned(len(field.images), len(positions), sides, 3, padded(pairs))
    nodes[..., pairs:] = 0
    aliasing = np.empty(nodes.shape[:2], np.float32)
    for index, image in enumerate(field.images):
        sources = (positions if image.psf.varies else positions[:1]) + corner
        stamps = image.psf.pixel_fractions(image.geometry, sources, offsets)
        nodes[index, ..., :pairs] = stamps.reshape(-1, 3, sides, pairs).swapaxes(1, 2)
        aliasing[index] = _aliasing(image, sources)
    nodes[:, :, 1:, :, 0] = 0
    return _completed(nodes, aliasing, node_index, pairs)


def _is_even(image: Image) -> bool:
    return getattr(image.psf, "is_even", False)


def _aliasing(image: Image, sources: NDArray) -> NDArray[np.float32]:
    """The share of Σp² that is lost when the source moves from a pixel's centre to its corner."""
    if isinstance(image.psf, ExtendedPsf):  # The β model damps one cycle a pixel by this much.
        damping = np.exp(-2 * np.pi * image.psf.core_pixels(image.geometry))
        return damping * _aliasing(replace(image, psf=image.psf.point), sources)
    offsets, tapers = _CENTRES_AND_CORNERS, _TAPERS
    if _is_even(image):
        offsets = _outwards(offsets)
        tapers = _outwards(tapers.T).T * np.where(offsets.any(axis=1), 2, 1)
    p = image.psf.pixel_fractions(image.geometry, sources, offsets)[:, 0]
    at_centre, at_corner = np.einsum("sc,wc->ws", p * p, tapers, dtype="f4", casting="same_kind")
    return 1 - at_corner / at_centre


def _completed(nodes: NDArray, aliasing: NDArray, node_index: NDArray, pairs: int) -> Stamps:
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
    return min(max((BITS_OF_ONE - brighter) >> (MANTISSA_BITS - 2), 0), _FAINTEST)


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
