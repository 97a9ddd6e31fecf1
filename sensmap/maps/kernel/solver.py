"""The kernel that reads limits and selection functions from each pixel's response.

It takes sixteen pixels of a row at a time, a segment, and for each:

1. `describe` adds up what does not depend on the amplitude: the threshold, the flags.
2. `find_root` solves for MEAN, where the mean ΔC meets the threshold.
3. The moments on either side of MEAN give the shape of the pass probability.
4. The emulator gives the rest of the selection function, and from it the C curves.
5. `find_root` solves for each P curve.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import FROM_GRID, FROM_LAW, FROM_LAW_AND_LEFTOVER
from sensmap.calibration.features import EXCESS, Features
from sensmap.calibration.laws import true_flux_laws
from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.compiled.lanes import WIDTH, Lanes, any_lane, clip, load, load_record, store
from sensmap.maps.kernel.blocks import Block
from sensmap.maps.kernel.calibrated import Moments, moments_at
from sensmap.maps.kernel.discs import Segment, enter_segment
from sensmap.maps.kernel.pixels import Pixel, describe
from sensmap.maps.kernel.roots import Root, Search, find_root, no_root
from sensmap.maps.kernel.series import Series
from sensmap.maps.selection import Selection, complete_at, pass_shape, true_flux_shape

#: The planes of the kernel's output. The curves follow the selection's parameters: P, then C.
COUNTS_PER_RATE, R_EML, N_IMAGES, FLAGS, ON_CHIP, SELECTION = range(6)
CURVES = SELECTION + len(Selection._fields)

_EMULATOR = (FROM_LAW, FROM_LAW)
# The rows of `guesses`. Each percentile has one after these.
_MEAN_GUESS, _CROSSING_GUESS, _PERCENTILE_GUESSES = range(3)
# The probit of noise stays below that of the lowest completeness that can be asked for.
_MOST_NOISE = -1.7
# The mean count that gives two or more half of the time, and there the slope of that chance's
# probit in ln(mean): √(2π) m² e^−m.
_MEDIAN_OF_TWO, _STEEPNESS_OF_TWO = 1.678, 1.318


class Question(NamedTuple):
    """What to solve for."""

    thresholds: NDArray[np.float32]  # ΔC, by the number of images
    percentile_probits: NDArray[np.float32]
    completeness_probits: NDArray[np.float32]
    rules: tuple[int, int]
    #: The calibrated ranges of background, sharpness, images and aliasing, as (low, high).
    ranges: NDArray[np.float32]


@kernel
def solve_block(
    block: Block,
    segment: Segment,
    series: Series,
    question: Question,
    guesses: NDArray,
    out: NDArray,
) -> None:
    """Fill `out`, (plane, y, x), at the wanted pixels. Rates are in the block's exposure unit.

    `guesses`, (2 + percentiles, 2, lane), is working memory: see `Search`.
    """
    for tile in range(len(block.tiles)):
        left, top, width, height = block.tiles[tile]
        for y in range(top, top + height):
            for x in range(left, left + width, WIDTH):
                wanted = enter_segment(block, segment, tile, x, y)
                if any_lane(wanted > 0):
                    pixel = describe(segment.discs, question.thresholds, question.ranges)
                    search = Search(guesses, x // WIDTH % 2, wanted, pixel)
                    _solve_segment(block, segment, series, question, search, out, x, y)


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
    search: Search,
    out: NDArray,
    x: int,
    y: int,
) -> None:
    pixel, wanted, rules = search.pixel, search.wanted, question.rules
    mean = find_root(block, segment, series, search, _MEAN_GUESS, rules, 0.0, no_root(series))
    features = _features(series, mean.moments)
    passing = _pass_shape(series, rules, pixel, mean)

    # The true-flux laws hold where the reference fit's mean ΔC crosses the threshold.
    crossing, moments = mean, mean.moments
    if rules[0] == FROM_GRID:  # A user's grid says where that is, and so moves completeness too.
        moments = moments_at(series, _EMULATOR, mean.log_rate - mean.anchor)
        features = _features(series, moments)
    elif rules[0] != FROM_LAW_AND_LEFTOVER:  # The paper's rules only come near it.
        crossing = find_root(block, segment, series, search, _CROSSING_GUESS, _EMULATOR, 0.0, mean)
        moments = crossing.moments
        features = _features(series, moments)
    laws = true_flux_laws(features, len(series.discs) > 1)
    theory = np.fmax(moments.theory, 0.5)
    shape = true_flux_shape(theory, moments.slope, theory + moments.residual, pixel.images, laws)
    shape = _needing_two_photons(shape, pixel, crossing, theory + moments.residual)
    unit = np.exp(crossing.log_rate - mean.log_rate)
    selection = about_limit(np.exp(mean.log_rate), passing, unit, shape)
    write_pixel(out, x, y, wanted, question, pixel, selection)
    put(out, (R_EML, y, x), wanted, mean.moments.residual)

    root = crossing
    for index in range(len(question.percentile_probits)):
        guess, probit = _PERCENTILE_GUESSES + index, np.float64(question.percentile_probits[index])
        root = find_root(block, segment, series, search, guess, rules, probit, root)
        put(out, (CURVES + index, y, x), wanted, np.exp(root.log_rate))


@inlined
def write_pixel(
    out: NDArray, x: int, y: int, wanted: Lanes, question: Question, pixel: Pixel, own: Selection
) -> None:
    """Every plane but R and the P curves."""
    first = CURVES + len(question.percentile_probits)
    for index in range(len(question.completeness_probits)):
        limit = complete_at(own, question.completeness_probits[index])
        put(out, (first + index, y, x), wanted, limit)
    for index in range(len(own)):
        put(out, (SELECTION + index, y, x), wanted, own[index])
    put(out, (COUNTS_PER_RATE, y, x), wanted, pixel.counts_per_rate)
    put(out, (N_IMAGES, y, x), wanted, pixel.images)
    put(out, (ON_CHIP, y, x), wanted, pixel.on_chip)
    put(out, (FLAGS, y, x), wanted, pixel.flags)


@shared
def _features(series: Series, moments: Moments) -> Features:
    """The emulator's variables where `moments`, the last ones asked for, were taken."""
    store(series.features, EXCESS, moments.residual / moments.theory)
    return load_record(series.features, 0, Features)


@inlined
def _pass_shape(
    series: Series, rules: tuple[int, int], pixel: Pixel, mean: Root
) -> tuple[Lanes, Lanes]:
    """From the probits of passing at about 1σ below and above MEAN."""
    at_limit, shift = mean.moments, mean.log_rate - mean.anchor
    step = clip(at_limit.sigma / (at_limit.theory * at_limit.slope), 0.01, 0.4)
    below, above = moments_at(series, rules, shift - step), moments_at(series, rules, shift + step)
    return pass_shape(
        (below.theory + below.residual - pixel.threshold) / np.fmax(below.sigma, 1e-3),
        (above.theory + above.residual - pixel.threshold) / np.fmax(above.sigma, 1e-3),
        step,
    )


@inlined
def _needing_two_photons(shape: tuple, pixel: Pixel, crossing: Root, threshold: Lanes) -> tuple:
    """Where one photon cannot pass, a source is detected no more often than it gives two.

    The emulator was not fitted below two counts, and would promise more.
    """
    half, steepness, widening = shape[:3]
    least = _MEDIAN_OF_TWO / (np.exp(crossing.log_rate) * pixel.counts_per_rate * pixel.on_chip)
    # A fit to one photon has ΔC = 2 [ln(p/b) − 1], and p peaks at about 2 over the effective area.
    starved = (half < least) & (2 * (np.log(2 / pixel.crowding) - 1) < threshold)
    return (
        np.where(starved, least, half),
        np.where(starved, _STEEPNESS_OF_TWO / least, steepness),
        np.where(starved, 1, widening),
        *shape[3:],
    )


@inlined
def about_limit(limit: Lanes, passing: tuple[Lanes, Lanes], unit: Lanes, shape: tuple) -> Selection:
    """`shape` holds the parameters from `half` on, with amplitudes in units of `unit` × `limit`."""
    half, steepness, widening, noise, scatter, growth, search_bias, floor_bias = shape
    variance = 1 + growth * (1 / unit - 1)
    return Selection(
        limit=limit,
        pass_slope=passing[0],
        pass_bend=passing[1],
        half=half * unit,
        steepness=steepness / unit,
        widening=widening,
        noise=np.fmin(noise, _MOST_NOISE),
        scatter=scatter * unit * np.sqrt(variance),
        scatter_growth=growth / (unit * variance),
        search_bias=search_bias * unit,
        floor_bias=floor_bias * unit,
    )
