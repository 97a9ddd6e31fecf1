"""The amplitude at which a percentile of ΔC meets the threshold: μ₃ₚ + R + zσ = threshold.

Summing a disc is the costly step. So the search starts from the root of the row above, and works
on the series about the last amplitude that was summed, the anchor, for as long as that holds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes, any_lane, load, splat, store, zero_record
from sensmap.maps.kernel.blocks import Block
from sensmap.maps.kernel.calibrated import Moments, moments_at
from sensmap.maps.kernel.discs import Segment
from sensmap.maps.kernel.pixels import Pixel
from sensmap.maps.kernel.series import Series, set_anchor
from sensmap.theory.moments import TINY

# As shares of the series' reach. The mean stays close to its anchor, since the selection function
# is read around it. The anchor leads it, towards the usual percentiles.
_MEAN_REACH, _MEAN_LEAD = 0.8, 0.2
# σ counts z times over, so the reach shrinks beyond this probit.
_FULL_REACH_PROBIT = 1.3
# The rest are in ln(amplitude).
_TYPICAL_REACH = 0.25
_LONGEST_STEP, _LAST_STEP = 3, 2e-3
_SECANT_STEPS = (1e-4, 0.2)  # shorter ones are rounding, and longer ones miss the local slope
_MAX_STEPS = 60
# With a threshold below R, every amplitude passes. The limit is then this many counts, and no
# search starts below e⁷ times that: about one count.
_FEWEST_COUNTS, _LOWEST_START = 1e-3, 7


class Search(NamedTuple):
    """What all the roots of one segment share."""

    #: (root, half of the tile, lane): ln(rate) + `Pixel.depth` in the row above.
    guesses: NDArray[np.float32]
    half: int
    wanted: Lanes
    pixel: Pixel


class Root(NamedTuple):
    log_rate: Lanes
    moments: Moments  # at the last trial, within `_LAST_STEP` of the root
    anchor: Lanes  # the ln(rate) about which the series now stands
    moved: Lanes  # from the guess. The segment's next root will have moved much the same


@inlined
def no_root(series: Series) -> Root:
    """What comes before a segment's first root."""
    # Not the last segment's reach, through which MEAN would depend on the other curves.
    store(series.reach, 0, splat(_TYPICAL_REACH))
    return Root(splat(0), zero_record(Moments), splat(np.inf), splat(0))


@shared
def find_root(
    block: Block,
    segment: Segment,
    series: Series,
    search: Search,
    guess_row: int,
    rules: tuple[int, int],
    probit: float,
    previous: Root,
) -> Root:
    """The largest root for z = `probit`. It updates that row of the guesses."""
    pixel, anchor = search.pixel, previous.anchor
    guess = load(search.guesses, (guess_row, search.half))
    start, live = guess - pixel.depth, pixel.images > 0
    lowest = np.log(_FEWEST_COUNTS / np.fmax(pixel.counts_per_rate, TINY))
    log_rate = np.where(live, np.fmax(start + previous.moved, lowest + _LOWEST_START), 0)
    reach = _MEAN_REACH if probit == 0 else 1 / max(abs(probit) / _FULL_REACH_PROBIT, 1)
    lead = _MEAN_LEAD if probit == 0 else 0.0

    step = last_excess = splat(0)
    longest = splat(_LONGEST_STEP)
    for _ in range(_MAX_STEPS):
        if any_lane(live & (abs(log_rate - anchor) > reach * load(series.reach, 0))):
            anchor = log_rate + lead * load(series.reach, 0)
            set_anchor(block, segment, series, anchor)
        moments = moments_at(series, rules, log_rate - anchor)
        excess = moments.theory + moments.residual + probit * moments.sigma - pixel.threshold
        # Once the root is bracketed, steps must shrink, so that no lane can cycle.
        longest = np.where(excess * last_excess < 0, np.fmax(0.7 * abs(step), _LAST_STEP), longest)
        step = _next_step(moments, probit, excess, last_excess, step)
        step = np.fmax(np.fmin(step, longest), np.fmax(-longest, lowest - log_rate))
        step = np.where(live, step, 0)
        log_rate, last_excess = log_rate + step, excess
        if not any_lane(abs(step) > _LAST_STEP * 0.99):
            break

    moved = log_rate - start
    remembered = np.where(search.wanted > 0, guess + moved, guess)
    store(search.guesses, (guess_row, search.half), remembered)
    return Root(log_rate, moments, anchor, moved)


@inlined
def _next_step(
    moments: Moments, probit: float, excess: Lanes, last_excess: Lanes, last_step: Lanes
) -> Lanes:
    """Newton's step in ln(amplitude) for a power law, with the secant's slope once it serves."""
    theory_slope = np.fmax(moments.theory * moments.slope, TINY)
    # σ's logarithmic slope falls from 2 to ½ while that of the mean falls from 2 to 1.
    newton = theory_slope + probit * moments.sigma * (1.5 * moments.slope - 1)
    is_short = (abs(last_step) > _SECANT_STEPS[0]) & (abs(last_step) < _SECANT_STEPS[1])
    slope = np.where(is_short, (excess - last_excess) / last_step, newton)
    # A slope that is kept positive leaves only rising crossings, of which the largest is one.
    slope = np.fmax(slope, 0.15 * theory_slope)
    return np.log(np.fmax(1 - moments.slope * excess / slope, 0.2)) / moments.slope
