"""The kernel that reads limits and selection functions from each pixel's response."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import FROM_GRID, FROM_LAW, FROM_LAW_AND_LEFTOVER
from sensmap.calibration.features import EXCESS, Features
from sensmap.calibration.laws import true_flux_laws
from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.compiled.lanes import WIDTH, Lanes, any_lane, clip, load, load_record, splat, store
from sensmap.maps.flags import LOW_ON_CHIP_FRACTION, Flag
from sensmap.maps.kernel.blocks import Block
from sensmap.maps.kernel.discs import DiscSums, Segment, enter_segment
from sensmap.maps.kernel.series import Moments, Series, moments_at, set_anchor
from sensmap.maps.selection import Selection, complete_at, pass_shape, true_flux_shape
from sensmap.theory.moments import TINY

#: The planes of the kernel's output. The curves follow the selection's parameters.
COUNTS_PER_RATE, R_EML, N_IMAGES, FLAGS, ON_CHIP, SELECTION = range(6)
CURVES = SELECTION + len(Selection._fields)

_MEASURED = (FROM_LAW, FROM_LAW)
_FIRST_TRUE_FLUX = Selection._fields.index("half")
# As shares of the reach. The mean's anchor leads it, towards the usual percentiles.
_MEAN_REACH, _MEAN_LEAD = 0.8, 0.2
_TYPICAL_REACH = 0.25
_LAST_STEP = 2e-3
_MAX_STEPS = 60
# With a threshold below R, every amplitude passes. The limit is then this many counts.
_FEWEST_COUNTS = 1e-3
# The probit of noise stays below that of the lowest completeness that can be asked for.
_MOST_NOISE = -1.7
_NEAREST_NODE, _OUTSIDE_CALIBRATION, _LOW_ON_CHIP = (int(flag) for flag in Flag)


class Question(NamedTuple):
    """What to solve for."""

    thresholds: NDArray[np.float32]  # ΔC, by the number of images
    percentile_probits: NDArray[np.float32]
    completeness_probits: NDArray[np.float32]
    rules: tuple[int, int]
    #: The calibrated ranges of background, sharpness, images and aliasing, as (low, high).
    ranges: NDArray[np.float32]


class Pixel(NamedTuple):
    """All the images at a segment, whatever the amplitude."""

    images: Lanes
    threshold: Lanes
    counts_per_rate: Lanes
    depth: Lanes  # roughly −ln(limit), up to a constant that neighbouring pixels share
    on_chip: Lanes
    flags: Lanes


@kernel
def solve_block(
    block: Block,
    segment: Segment,
    series: Series,
    question: Question,
    guesses: NDArray,
    out: NDArray,
) -> None:
    """Fill `out`, (plane, y, x), at the wanted pixels. Rates are in the block's exposure unit."""
    for tile in range(len(block.tiles)):
        left, top, width, height = block.tiles[tile]
        for y in range(top, top + height):
            for x in range(left, left + width, WIDTH):
                wanted = enter_segment(block, segment, tile, x, y)
                if any_lane(wanted > 0):
                    _solve_segment(block, segment, series, question, guesses, out, x, y, wanted)


@inlined
def put(out: NDArray, index: tuple, wanted: Lanes, value: Lanes) -> None:
    """Store the wanted lanes; the others may belong to another tile."""
    store(out, index, np.where(wanted > 0, value, load(out, index)))


@inlined
def _solve_segment(
    block: Block,
    segment: Segment,
    series: Series,
    question: Question,
    guesses: NDArray,
    out: NDArray,
    x: int,
    y: int,
    wanted: Lanes,
) -> None:
    pixel = _describe(segment.discs, question)
    percentiles = len(question.percentile_probits)
    # A user's grid moves true-flux completeness too. The paper's rules only approximate the
    # reference fit, so beside them completeness takes a second root, the measured crossing.
    means = 1 if question.rules[0] in (FROM_LAW_AND_LEFTOVER, FROM_GRID) else 2

    # Not the last segment's reach, through which MEAN would depend on the other curves.
    store(series.reach, 0, splat(_TYPICAL_REACH))
    anchor, moved, log_limit = splat(np.inf), splat(0), splat(0)
    for root in range(means + percentiles):
        probit = question.percentile_probits[root - means] if root >= means else 0.0
        rules = _MEASURED if 0 < root < means else question.rules
        # The row above gives the start, moved as the previous root moved.
        remembered = (root, x // WIDTH % 2)
        guess = load(guesses, remembered)
        start = guess - pixel.depth
        log_rate, anchor, moments = _find_root(
            block, segment, series, rules, pixel, probit, start + moved, anchor
        )
        moved = log_rate - start
        store(guesses, remembered, np.where(wanted > 0, guess + moved, guess))
        log_limit = log_rate if root == 0 else log_limit
        if root == means - 1:
            if rules[0] == FROM_GRID:
                measured = moments_at(series, _MEASURED, log_rate - anchor)
            else:
                measured = moments
            selection = _selection(series, pixel, measured, log_limit, log_rate)
            for index in range(_FIRST_TRUE_FLUX, len(selection)):
                put(out, (SELECTION + index, y, x), wanted, selection[index])
            for index in range(len(question.completeness_probits)):
                limit = complete_at(selection, question.completeness_probits[index])
                put(out, (CURVES + percentiles + index, y, x), wanted, limit)
        if root == 0:
            shape = _pass_shape(series, question, pixel, moments, log_rate - anchor)
            for index, value in enumerate((np.exp(log_limit), shape[0], shape[1])):
                put(out, (SELECTION + index, y, x), wanted, value)
            put(out, (R_EML, y, x), wanted, moments.residual)
        elif root >= means:
            put(out, (CURVES + root - means, y, x), wanted, np.exp(log_rate))

    put(out, (COUNTS_PER_RATE, y, x), wanted, pixel.counts_per_rate)
    put(out, (N_IMAGES, y, x), wanted, pixel.images)
    put(out, (ON_CHIP, y, x), wanted, pixel.on_chip)
    put(out, (FLAGS, y, x), wanted, pixel.flags)


@shared
def _describe(discs: NDArray, question: Question) -> Pixel:
    images = counts_per_rate = core = background = sharpness = aliasing = on_chip = nearest = splat(
        0
    )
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
        nearest += covers * disc.nearest_node

    threshold = splat(0)
    for count in range(1, len(question.thresholds)):
        threshold = np.where(images > count - 0.5, question.thresholds[count], threshold)
    outside = splat(0)
    values = (background / images, sharpness / counts_per_rate, images, aliasing / counts_per_rate)
    for index, value in enumerate(values):
        beyond = (value < question.ranges[index, 0]) | (value > question.ranges[index, 1])
        outside = np.where(beyond, _OUTSIDE_CALIBRATION, outside)
    on_chip = on_chip / counts_per_rate
    flags = (
        outside
        + np.where(nearest > 0, _NEAREST_NODE, 0)
        + np.where(on_chip < LOW_ON_CHIP_FRACTION, _LOW_ON_CHIP, 0)
    )
    depth = 0.75 * np.log(np.fmax(core, TINY))
    return Pixel(images, threshold, counts_per_rate, depth, on_chip, flags)


@shared
def _find_root(
    block: Block,
    segment: Segment,
    series: Series,
    rules: tuple[int, int],
    pixel: Pixel,
    probit: float,
    log_rate: Lanes,
    anchor: Lanes,
) -> tuple[Lanes, Lanes, Moments]:
    """Solve μ₃ₚ + R + zσ = threshold. Returns ln(rate), the anchor, and the last moments."""
    live = pixel.images > 0
    lowest = np.log(_FEWEST_COUNTS / np.fmax(pixel.counts_per_rate, TINY))
    log_rate = np.where(live, np.fmax(log_rate, lowest + 7), 0)
    step = last_excess = splat(0)
    longest = splat(3)
    # The mean stays close to its anchor, since the selection function is read around it.
    reach = _MEAN_REACH if probit == 0 else 1 / max(abs(probit) / 1.3, 1)
    lead = _MEAN_LEAD if probit == 0 else 0.0
    for _ in range(_MAX_STEPS):
        if any_lane(live & (abs(log_rate - anchor) > reach * load(series.reach, 0))):
            anchor = log_rate + lead * load(series.reach, 0)
            set_anchor(block, segment, series, anchor)
        moments = moments_at(series, rules, log_rate - anchor)
        excess = moments.theory + moments.residual + probit * moments.sigma - pixel.threshold

        # Newton's step for a power law, with the secant once steps are short. A slope that is
        # kept positive leaves the search only rising crossings, of which the largest is one.
        theory_slope = np.fmax(moments.theory * moments.slope, TINY)
        newton = theory_slope + probit * moments.sigma * (1.5 * moments.slope - 1)
        secant = (excess - last_excess) / step
        slope = np.where((abs(step) > 1e-4) & (abs(step) < 0.2), secant, newton)
        slope = np.fmax(slope, 0.15 * theory_slope)
        longest = np.where(excess * last_excess < 0, np.fmax(0.7 * abs(step), _LAST_STEP), longest)
        step = np.log(np.fmax(1 - moments.slope * excess / slope, 0.2)) / moments.slope
        step = np.fmax(np.fmin(step, longest), np.fmax(-longest, lowest - log_rate))
        step = np.where(live, step, 0)
        log_rate, last_excess = log_rate + step, excess
        if not any_lane(abs(step) > _LAST_STEP * 0.99):
            break
    return log_rate, anchor, moments


@inlined
def _pass_shape(
    series: Series, question: Question, pixel: Pixel, at_limit: Moments, shift: Lanes
) -> tuple[Lanes, Lanes]:
    step = clip(at_limit.sigma / (at_limit.theory * at_limit.slope), 0.01, 0.4)
    below = moments_at(series, question.rules, shift - step)
    above = moments_at(series, question.rules, shift + step)
    return pass_shape(
        (below.theory + below.residual - pixel.threshold) / np.fmax(below.sigma, 1e-3),
        (above.theory + above.residual - pixel.threshold) / np.fmax(above.sigma, 1e-3),
        step,
    )


@inlined
def _selection(
    series: Series,
    pixel: Pixel,
    moments: Moments,
    log_limit: Lanes,
    log_reference: Lanes,
) -> Selection:
    """All but the pass probability's shape.

    The true-flux laws hold where the reference fit's mean ΔC crosses the threshold, which is where
    `moments` and the response's features were last taken.
    """
    store(series.features, EXCESS, moments.residual / moments.theory)
    values = true_flux_laws(load_record(series.features, 0, Features), len(series.discs) > 1)
    mean = np.fmax(moments.theory, 0.5)
    half, steepness, widening, noise, scatter, growth, search_bias, floor_bias = true_flux_shape(
        mean, moments.slope, mean + moments.residual, pixel.images, values
    )
    unit = np.exp(log_reference - log_limit)
    variance = 1 + growth * (1 / unit - 1)
    return Selection(
        np.exp(log_limit),
        splat(0),
        splat(0),
        half * unit,
        steepness / unit,
        widening,
        np.fmin(noise, _MOST_NOISE),
        scatter * unit * np.sqrt(variance),
        growth / (unit * variance),
        search_bias * unit,
        floor_bias * unit,
    )
