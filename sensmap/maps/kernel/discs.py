"""Sums over the discs of a segment: sixteen neighbouring pixels of one row.

One cheap pass takes what does not depend on the amplitude, including two moments of the PSF's
wings. At each amplitude, only the core then needs logarithms: the wings act as one pixel with the
same moments, and the core grows until that is accurate for every pixel of the segment.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import (
    WIDTH,
    Lanes,
    aligned,
    any_lane,
    lane_numbers,
    load,
    load_record,
    splat,
    store,
    zero_record,
)
from sensmap.maps.kernel.blocks import Block
from sensmap.maps.kernel.stamps import ALIASING, FLUX, POWER, RING, SLOPE_X, SLOPE_Y, SLOPES, VALUE
from sensmap.maps.kernel.stencil import (
    Stencil,
    enter_row,
    new_stencil,
    psf_at,
    reach_ring,
    total_at,
)
from sensmap.theory.moments import TINY, FisherSums, PixelTerms, add_pixel, pixel_terms

# Bounds on the wings' share of μ₃ₚ, and on that share times their u². The first limits the error
# from leaving them out of the position's sums; the second keeps μ₃ₚ within 2e-4.
_WING_SHARE = 0.06
_WING_NONLINEARITY = 1.5e-3


class DiscSums(NamedTuple):
    """One image around a segment, whatever the amplitude."""

    share: Lanes  # of the rate; zero where the image does not cover the pixel
    exposure: Lanes  # Σpe / Σp
    core_exposure: Lanes  # Σp²e, over the Σp² of a whole disc
    background: Lanes  # Σpb / Σp
    on_chip: Lanes  # Σp, over that of a whole disc
    sharpness: Lanes
    aliasing: Lanes
    fill: Lanes
    crowding: Lanes
    residual: Lanes
    nearest_node: Lanes


class Segment(NamedTuple):
    """The working memory of the current segment."""

    place: NDArray[np.int64]  # the tile, the row and the flat index
    across: NDArray[np.float32]  # each lane's place in the tile, from −1 to 1
    stencil: Stencil
    wings: NDArray[np.float32]  # by image: Σ bx² and Σ bx³ beyond each ring, with x = ep/b
    discs: NDArray[np.float32]
    ring: NDArray[np.float32]  # the `PixelTerms` of the ring that is being added


def new_segment(block: Block) -> Segment:
    images, _, rings = block.stamps.extents.shape
    return Segment(
        place=np.full(3, -1),
        across=aligned(WIDTH),
        stencil=new_stencil(block.stamps),
        wings=aligned(images, rings, 2, WIDTH),
        discs=aligned(images, len(DiscSums._fields), WIDTH),
        ring=aligned(2 * RING, len(PixelTerms._fields), WIDTH),
    )


@shared
def enter_segment(block: Block, segment: Segment, tile: int, x: int, y: int) -> Lanes:
    """Move to the segment that starts at (x, y). Returns 1 in the lanes that are wanted."""
    left, top = block.tiles[tile, 0], block.tiles[tile, 1]
    width, height = block.tiles[tile, 2], block.tiles[tile, 3]
    across = (lane_numbers() + (x - left + 0.5)) * (2 / width) - 1
    wanted = np.where(across < 1, load(block.wanted, (y, x)), 0)
    if not any_lane(wanted > 0):
        return wanted
    tile = min(tile, len(block.stamps.node_index) - 1)
    if tile != segment.place[0] or y != segment.place[1]:
        enter_row(block.stamps, segment.stencil, tile, (y - top + 0.5) * (2 / height) - 1)
    segment.place[0], segment.place[1] = tile, y
    segment.place[2] = block.origin + y * block.stride + x
    store(segment.across, 0, np.fmin(across, 1))
    for image in range(len(block.shares)):
        store(segment.discs, image, _weigh(block, segment, image, wanted, x, y))
    return wanted


@shared
def _weigh(block: Block, segment: Segment, image: int, wanted: Lanes, x: int, y: int) -> DiscSums:
    tile, centre, across = segment.place[0], segment.place[2], load(segment.across, 0)
    flux = background = signal = core = second = third = splat(0)
    covered = np.where(load(block.planes, (image, 0, centre)) > 0, wanted, 0)
    rings = segment.wings.shape[1] if any_lane(covered > 0) else 0
    for ring in range(rings - 1, -1, -1):
        store(segment.wings, (image, ring), (second, third))
        for rank in range(RING):
            pair = block.stamps.order[image, tile, np.uint64(ring * RING + rank)]
            both = psf_at(segment.stencil, image, VALUE, pair, across)
            for side in range(2):
                p, pixel = both[side], centre + block.offsets[side, pair]
                b = load(block.planes, (image, 0, pixel))
                ratio = p * load(block.planes, (image, 1, pixel))
                s = b * ratio
                square = s * ratio
                flux += np.where(b > 0, p, 0)
                background += p * b
                signal += s
                core += p * s
                second += square
                third += square * ratio

    whole_flux = total_at(segment.stencil, image, FLUX, across)
    whole_power = total_at(segment.stencil, image, POWER, across)
    effective_area = whole_flux * whole_flux / whole_power
    per_flux = 1 / np.fmax(flux, TINY)
    return DiscSums(
        covered * block.shares[image],
        signal * per_flux,
        core / whole_power,
        background * per_flux,
        flux / whole_flux,
        total_at(segment.stencil, image, SLOPES, across) / whole_power,
        total_at(segment.stencil, image, ALIASING, across),
        np.sqrt(effective_area * (1 / (2 * RING * segment.wings.shape[1]))),
        background * per_flux * effective_area,
        load(block.residuals, (image, 0, y, x)),
        load(block.residuals, (image, 1, y, x)),
    )


@shared
def sum_disc(block: Block, segment: Segment, image: int, rate: Lanes) -> FisherSums:
    """The sums for a source of this rate in this image; zero in lanes with no rate."""
    tile, centre, across = segment.place[0], segment.place[2], load(segment.across, 0)
    zero = splat(0)
    sums = zero_record(FisherSums)
    if not any_lane(rate > 0):
        return sums
    # Beside a gap the position takes much of the variance, and its sums must be more complete.
    on_chip = np.fmax(load_record(segment.discs, image, DiscSums).on_chip, 0.01)
    least_weight = (41 - 40 * on_chip) / (on_chip * on_chip * _WING_SHARE)
    wing_mean = wing_ratio = zero
    for ring in range(segment.wings.shape[1]):
        reach_ring(block.stamps, segment.stencil, image, tile, ring)
        for rank in range(RING):
            pair = block.stamps.order[image, tile, np.uint64(ring * RING + rank)]
            p = psf_at(segment.stencil, image, VALUE, pair, across)
            px = psf_at(segment.stencil, image, SLOPE_X, pair, across)
            py = psf_at(segment.stencil, image, SLOPE_Y, pair, across)
            for side in range(2):
                pixel = centre + block.offsets[side, pair]
                b = load(block.planes, (image, 0, pixel))
                scale = rate * load(block.planes, (image, 1, pixel))
                terms = b, scale * p[side], scale * px[side], scale * py[side]
                store(segment.ring, 2 * rank + side, terms)
        sums = _add_ring(sums, segment.ring)
        second = load(segment.wings, (image, ring, 0))
        wing_mean = rate * rate * second  # an upper bound on their part of μ₃ₚ
        wing_ratio = np.fmax(rate * load(segment.wings, (image, ring, 1)) / second, 1e-3)
        weight = np.fmax(np.fmin(wing_ratio * wing_ratio, 1) / _WING_NONLINEARITY, least_weight)
        # With little background, a count in the wings moves ΔC much more than it moves μ₃ₚ.
        leverage = sums.score / sums.information
        weight *= np.fmax(0.15 * leverage * leverage * leverage, 1)
        if not any_lane(wing_mean * weight > sums.mean):
            break
    wing_ratio = np.fmin(wing_ratio, 1e3)
    wings = pixel_terms(wing_mean / (wing_ratio * wing_ratio), wing_ratio, zero, zero)
    return add_pixel(sums, wings)


@inlined
def _add_ring(sums: FisherSums, ring: NDArray) -> FisherSums:
    """Complete the ring's `PixelTerms` from their first four, and add them.

    One loop for all this would not fit AVX2's registers, and would take half as long again. LLVM
    drops the sums that a loop does not keep.
    """
    for pixel in range(2 * RING):
        store(ring, pixel, pixel_terms(*load_record(ring, pixel, PixelTerms)[:4]))
    first = second = third = sums
    for pixel in range(2 * RING):
        first = add_pixel(first, load_record(ring, pixel, PixelTerms))
    for pixel in range(2 * RING):
        second = add_pixel(second, load_record(ring, pixel, PixelTerms))
    for pixel in range(2 * RING):
        third = add_pixel(third, load_record(ring, pixel, PixelTerms))
    return FisherSums(*first[:6], *second[6:12], *third[12:])
