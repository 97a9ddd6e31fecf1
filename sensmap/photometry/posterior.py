"""The posterior of one non-negative amplitude with a flat prior, at sixteen positions at once.

With n counts in a pixel where a unit rate adds g to a background b, and x the source's counts in
all the pixels together,

    ln L(x) = Σ n ln(1 + x w) − x,    w = g / (b Σg).

This is concave, and only pixels with counts enter it. Those where x w stays small are folded
into a power series, so that a bright background costs little more than a faint one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import WIDTH, Lanes, aligned, any_lane, clip, load, splat, store

#: Counts per pixel. A background below this counts as this, which keeps w² within a float32.
FAINTEST_BACKGROUND = 1e-12
# The largest x w, at the far end of the posterior, for which the series is used.
_WEAK = 0.3
# ln L is computed at this many steps, and interpolated to this many within each.
_STEPS, _FINE = 16, 4
# The posterior is followed until ln L has fallen by this much, and by more for a higher confidence.
_LEAST_DROP, _DROP_BEYOND_LIMIT = 9.5, 3.0
_TINY = 1e-30


class Estimate(NamedTuple):
    """Rates: the upper limit, the best fit, and the ends of its interval ΔC ≤ 1. Then its ΔC."""

    upper: Lanes
    best: Lanes
    low: Lanes
    high: Lanes
    delta_c: Lanes


class Workspace(NamedTuple):
    """What one thread solves with. The caller fills `photons`: (entry, n or g/b, lane)."""

    photons: NDArray[np.float32]
    strong: NDArray[np.float32]
    coarse: NDArray[np.float32]
    fine: NDArray[np.float32]
    weights: NDArray[np.float32]
    tail: float
    drop: float


def new_workspace(entries: int, confidence: float) -> Workspace:
    tail = 1 - confidence
    return Workspace(
        aligned(entries + 1, 2, WIDTH),
        aligned(entries + 1, 3, WIDTH),
        aligned(_STEPS + 1, WIDTH),
        aligned(_STEPS * _FINE + 1, WIDTH),
        _CUBIC_WEIGHTS,
        tail,
        max(_LEAST_DROP, _DROP_BEYOND_LIMIT - math.log(tail)),
    )


def _cubic_weights() -> NDArray[np.float32]:
    """Lagrange's weights of the four steps about each fine one."""
    fine = np.arange(_STEPS * _FINE + 1)
    t = fine / _FINE - np.clip(fine // _FINE - 1, 0, _STEPS - 3)
    others = [np.delete(np.arange(4), own) for own in range(4)]
    columns = [np.prod((t[:, None] - k) / (own - k), axis=1) for own, k in enumerate(others)]
    return np.array(columns, np.float32).T.copy()


_CUBIC_WEIGHTS = _cubic_weights()


@shared
def estimate(
    work: Workspace, entries: int, caught: Lanes, temper: Lanes, with_interval: bool
) -> Estimate:
    """Solve the first `entries` of the photons. `caught` is Σg, and `temper` multiplies ln L."""
    per_rate = caught * temper
    unit = 1 / per_rate
    slope = bend = splat(0)
    for entry in range(entries):
        n, w = load(work.photons, (entry, 0)) * temper, load(work.photons, (entry, 1)) * unit
        store(work.photons, (entry, 0), (n, w))
        slope, bend = slope + n * w, bend + n * w * w
    bend = np.fmax(bend, _TINY)
    # A guess at where the posterior ends. Where it falls short, the work is done again.
    linear = np.fmin(np.sqrt(2 * work.drop / bend), work.drop / np.fmax(1 - slope, _TINY))
    farthest = 1.2 * (np.fmax((slope - 1) / bend, 0) + linear + work.drop)
    for _ in range(24):
        strong, series = _split(work, entries, farthest)
        best, rise, bend = _mode(work, strong, series, farthest)
        sharpest = _about(work, strong, best)
        curve = work, strong, series, best
        end = np.fmin(_beyond(best, rise, bend, sharpest, work.drop), farthest)
        short = (end > 0.999 * farthest) & (_log_likelihood(curve, end) > -work.drop)
        if not any_lane(short):
            break
        farthest = np.where(short, 3 * farthest, farthest)
    end = _crossing(curve, end, work.drop, 2)
    start = np.fmax(best - np.sqrt(2 * _LEAST_DROP / bend), 0)
    upper = _quantile(curve, start, end - start)
    at_zero = _log_likelihood(curve, splat(0))

    low = high = splat(np.nan)
    if with_interval:
        high = _crossing(curve, np.fmin(_beyond(best, rise, bend, sharpest, 0.5), end), 0.5, 8)
        low = _crossing(curve, np.fmax(best - 1 / np.sqrt(bend), 0.02 * best), 0.5, 8)
        low = np.where(at_zero < -0.5, low, 0)
    delta_c = np.where(best > 0, np.fmax(-2 * at_zero, 0), 0)
    return Estimate(upper * unit, best * unit, low * unit, high * unit, delta_c)


@shared
def _split(work: Workspace, entries: int, farthest: Lanes) -> tuple[int, tuple]:
    """List the strong entries, and add up Σ n wᵏ of the others."""
    strong, most = 0, _WEAK / farthest
    first = second = third = fourth = fifth = splat(0)
    for entry in range(entries):
        n, w = load(work.photons, (entry, 0)), load(work.photons, (entry, 1))
        if any_lane(w > most):
            store(work.strong, (strong, 0), (n, w))
            strong += 1
        else:
            once, square = n * w, w * w
            twice, thrice = once * w, once * square
            first, second, third = first + once, second + twice, third + thrice
            fourth, fifth = fourth + twice * square, fifth + thrice * square
    return strong, (first, second, third, fourth, fifth)


@inlined
def _series_value(series: tuple, x: Lanes) -> Lanes:
    a, b, c, d, e = series
    return x * (a - x * (b * (1 / 2) - x * (c * (1 / 3) - x * (d * (1 / 4) - x * e * (1 / 5)))))


@inlined
def _series_slope(series: tuple, x: Lanes) -> Lanes:
    a, b, c, d, e = series
    return a - x * (b - x * (c - x * (d - x * e)))


@shared
def _mode(work: Workspace, strong: int, series: tuple, farthest: Lanes) -> tuple:
    """The best x, with S = Σ n v and Σ n v² there, for v = w / (1 + x w).

    1/S is concave and nearly straight, so Newton's method for 1/S = 1 climbs to it quickly.
    """
    x = splat(0)
    for _ in range(40):
        rise = _series_slope(series, x)
        bend = series[1] - x * (2 * series[2] - x * (3 * series[3] - x * 4 * series[4]))
        for entry in range(strong):
            n, w = load(work.strong, (entry, 0)), load(work.strong, (entry, 1))
            v = w / (1 + x * w)
            rise, bend = rise + n * v, bend + n * v * v
        bend = np.fmax(bend, _TINY)
        step = np.fmin(np.fmax(x + rise * (rise - 1) / bend, 0), farthest) - x
        x += step
        if not any_lane(abs(step) > 2e-4 * x + 1e-4):
            break
    return x, np.fmin(rise, 1), bend


@shared
def _about(work: Workspace, strong: int, best: Lanes) -> Lanes:
    """Make each strong entry's term (1 + x w) / (1 + best w), and return the largest v."""
    sharpest = splat(0)
    for entry in range(strong):
        w = load(work.strong, (entry, 1))
        inverse = 1 / (1 + best * w)
        store(work.strong, (entry, 1), (w * inverse, inverse))
        sharpest = np.fmax(sharpest, w * inverse)
    return sharpest


@inlined
def _beyond(best: Lanes, rise: Lanes, bend: Lanes, sharpest: Lanes, drop: float) -> Lanes:
    """An x where ln L has fallen by at least `drop`, since y − ln(1 + y) ≥ y² / 2(1 + y)."""
    fall = 1 - rise
    square, linear = fall * sharpest + bend / 2, fall - drop * sharpest
    root = np.sqrt(linear * linear + 4 * square * drop)
    distance = np.where(linear > 0, 2 * drop / (linear + root), (root - linear) / (2 * square))
    return best + 1.15 * distance  # for the weak entries, which `sharpest` leaves out


@shared
def _log_likelihood(curve: tuple, x: Lanes) -> Lanes:
    """ln L(x) − ln L(best)."""
    work, strong, series, best = curve
    value = _series_value(series, x) - _series_value(series, best) - (x - best)
    for entry in range(strong):
        ratio = load(work.strong, (entry, 2)) + x * load(work.strong, (entry, 1))
        value += load(work.strong, (entry, 0)) * np.log(ratio)
    return value


@shared
def _crossing(curve: tuple, x: Lanes, drop: float, steps: int) -> Lanes:
    """Newton's steps to where ln L has fallen by `drop`, on the side of the best where `x` is."""
    work, strong, series, _ = curve
    for _ in range(steps):
        slope = _series_slope(series, x) - 1
        for entry in range(strong):
            v = load(work.strong, (entry, 1))
            slope += load(work.strong, (entry, 0)) * v / (load(work.strong, (entry, 2)) + x * v)
        x = np.fmax(x - (_log_likelihood(curve, x) + drop) / slope, 0.01 * x)
    return x


@shared
def _quantile(curve: tuple, start: Lanes, span: Lanes) -> Lanes:
    """The x above which the share `tail` lies. The steps are even in t, for x = start + span t²."""
    work = curve[0]
    whole = splat(0)
    for step in range(_STEPS + 1):
        t = step / _STEPS
        value = _log_likelihood(curve, start + span * (t * t))
        store(work.coarse, step, value)
        whole += np.exp(value) * t
    # The trapezoid rule in t, with Euler and Maclaurin's corrections at t = 0.
    first, second = np.exp(load(work.coarse, 0)), np.exp(load(work.coarse, 1))
    whole = (whole + (first - 0.1 * (second - first)) * (1 / (12 * _STEPS))) * (2 / _STEPS)

    last = _STEPS * _FINE
    for fine in range(last + 1):
        step, value = min(max(fine // _FINE - 1, 0), _STEPS - 3), splat(0)
        for own in range(4):
            value += work.weights[fine, own] * load(work.coarse, step + own)
        store(work.fine, fine, value)

    # L is taken as an exponential between fine steps, and beyond the last.
    wanted, found = whole * work.tail, splat(0)
    outer = load(work.fine, last)
    decay = (load(work.fine, last - 1) - outer) * (last * last / (2 * last - 1))
    above = np.exp(outer) / np.fmax(decay, 1)
    for fine in range(last - 1, -1, -1):
        inner, width = load(work.fine, fine), (2 * fine + 1) / (last * last)
        gain = clip(inner - outer, -20, 20)
        gain = np.where(abs(gain) < 2e-3, 2e-3, gain)
        height = np.exp(outer) * width / gain
        back = np.log1p(np.fmax((wanted - above) / height, -0.999)) / gain
        found = np.where(above < wanted, (fine + 1) ** 2 / (last * last) - back * width, found)
        above, outer = above + height * (np.exp(gain) - 1), inner
        if not any_lane(above < wanted):
            break
    return start + span * found
