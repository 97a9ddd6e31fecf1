"""What a segment's pixels are like, whatever the amplitude."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import shared
from sensmap.compiled.lanes import Lanes, load_record, splat
from sensmap.maps.flags import LOW_ON_CHIP_FRACTION, Flag
from sensmap.maps.kernel.discs import DiscSums
from sensmap.theory.moments import TINY

# A limit falls as exposure^−½ where the background rules, and as exposure^−1 where there is none.
_DEPTH_POWER = 0.75
_NEAREST_NODE = int(Flag.NEAREST_NODE)
_OUTSIDE_CALIBRATION = int(Flag.OUTSIDE_CALIBRATION)
_LOW_ON_CHIP = int(Flag.LOW_ON_CHIP)


class Pixel(NamedTuple):
    """All the images at a segment, whatever the amplitude."""

    images: Lanes
    threshold: Lanes
    counts_per_rate: Lanes
    depth: Lanes  # roughly −ln(limit), up to a constant that neighbouring pixels share
    on_chip: Lanes
    flags: Lanes
    crowding: Lanes  # background counts within the PSF's effective area, in an average image


@shared
def describe(discs: NDArray, thresholds: NDArray, ranges: NDArray) -> Pixel:
    """Add up the images' `DiscSums`. `thresholds` and `ranges` are the `Question`'s."""
    images = counts_per_rate = core = crowding = splat(0)
    background = sharpness = aliasing = on_chip = nearest = splat(0)
    for image in range(len(discs)):
        disc = load_record(discs, image, DiscSums)
        covers, counts = np.where(disc.share > 0, 1, 0), disc.share * disc.exposure
        images += covers
        counts_per_rate += counts
        core += disc.share * disc.core_exposure
        background += covers * disc.background
        sharpness += counts * disc.sharpness
        aliasing += counts * disc.aliasing
        on_chip += counts * disc.on_chip
        crowding += covers * disc.crowding
        nearest += covers * disc.nearest_node

    threshold = splat(0)
    for count in range(1, len(thresholds)):
        threshold = np.where(images > count - 0.5, thresholds[count], threshold)
    outside = splat(0)
    values = (background / images, sharpness / counts_per_rate, images, aliasing / counts_per_rate)
    for index, value in enumerate(values):
        beyond = (value < ranges[index, 0]) | (value > ranges[index, 1])
        outside = np.where(beyond, _OUTSIDE_CALIBRATION, outside)
    on_chip = on_chip / counts_per_rate
    flags = (
        outside
        + np.where(nearest > 0, _NEAREST_NODE, 0)
        + np.where(on_chip < LOW_ON_CHIP_FRACTION, _LOW_ON_CHIP, 0)
    )
    depth = _DEPTH_POWER * np.log(np.fmax(core, TINY))
    return Pixel(images, threshold, counts_per_rate, depth, on_chip, flags, crowding / images)
