"""What the fit of the position does to ΔC, at the anchor and at amplitudes near it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.features import PositionTerms
from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes, clip, load_record, splat, store
from sensmap.theory.moments import TINY, PositionBlock, fit_position, position_variance

# In ln(amplitude), for central differences.
_STEP = 1 / 64


class SharedSums(NamedTuple):
    """What the images add up for the fit of their one position."""

    mean: Lanes
    variance: Lanes  # with the amplitudes alone fitted
    pull_x: Lanes  # ½ ∇μ₃ₚ
    pull_y: Lanes
    score_x: Lanes  # From here on, a `PositionBlock`.
    score_y: Lanes
    xx: Lanes
    xy: Lanes
    yy: Lanes


@inlined
def plus(sums: SharedSums, weight: float, more: SharedSums) -> SharedSums:
    return SharedSums(
        sums.mean + weight * more.mean,
        sums.variance + weight * more.variance,
        sums.pull_x + weight * more.pull_x,
        sums.pull_y + weight * more.pull_y,
        sums.score_x + weight * more.score_x,
        sums.score_y + weight * more.score_y,
        sums.xx + weight * more.xx,
        sums.xy + weight * more.xy,
        sums.yy + weight * more.yy,
    )


@inlined
def expand_position(expansion: NDArray, sums: SharedSums, slopes: SharedSums) -> PositionTerms:
    """Store the `PositionTerms` and its derivatives, given those of the sums in ln(amplitude)."""
    position = _position(sums)
    below, above = _position(plus(sums, -_STEP, slopes)), _position(plus(sums, _STEP, slopes))
    store(expansion, 0, position)
    for index in range(len(position)):
        store(expansion, (1, index), (above[index] - below[index]) * (0.5 / _STEP))
    return position


@inlined
def position_at(expansion: NDArray, shift: Lanes) -> PositionTerms:
    """At e^`shift` times the anchor."""
    shift = shift * (1 + 0.25 * shift)  # Beside a gap, the terms change roughly as √S does.
    at, slope = load_record(expansion, 0, PositionTerms), load_record(expansion, 1, PositionTerms)
    return PositionTerms(
        clip(at.kept + shift * slope.kept, 0, 1),
        np.fmax(at.error + shift * slope.error, 0),
        np.fmax(at.drift + shift * slope.drift, 0),
        np.fmax(at.gradient + shift * slope.gradient, 0),
    )


@shared
def _position(sums: SharedSums) -> PositionTerms:
    per_mean, zero = 1 / np.fmax(sums.mean, TINY), splat(0)
    free = PositionBlock(sums.score_x, sums.score_y, sums.xx, sums.xy, sums.yy)
    # The fit cannot stray beyond its search box, however little the counts say.
    boxed = PositionBlock(zero, zero, sums.xx + 1 / 3, sums.xy, sums.yy + 1 / 3)
    slope_x, slope_y = 2 * sums.pull_x * per_mean, 2 * sums.pull_y * per_mean
    return PositionTerms(
        fit_position(sums.variance, free) / np.fmax(sums.variance, TINY),
        sums.mean * (boxed.xx + boxed.yy) / (boxed.xx * boxed.yy - boxed.xy * boxed.xy),
        sums.mean * position_variance(boxed, slope_x, slope_y),
        slope_x * slope_x + slope_y * slope_y,
    )
