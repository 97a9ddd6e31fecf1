"""What an extended source's true shape gains in ΔC over the best point source at its centre.

With u = s/b for the source, and v for the point at its fitted amplitude:

    G = 2 Σ b [(1 + u) ln((1 + u)/(1 + v)) − (u − v)]
"""

from typing import NamedTuple

import numpy as np

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes, any_lane, clip, load, load_record, splat, store
from sensmap.maps.kernel.blocks import Block
from sensmap.maps.kernel.discs import DiscSums, Segment
from sensmap.maps.kernel.roots import Search
from sensmap.maps.kernel.stamps import VALUE
from sensmap.maps.kernel.stencil import Stencil, psf_at
from sensmap.theory.moments import TINY

# A last step this short in ln(rate), and a last correction to G this small, err by under 1e-3.
_LAST_STEP, _LAST_CORRECTION = 0.1, 0.03
_MAX_STEPS = 40
# Of μ₃ₚ. A lone pixel resolves nothing, and gets an enormous limit in place of an infinite one.
_LEAST_RESOLVED = 1e-5


class Gain(NamedTuple):
    """μ₃ₚ and G, each with its derivative in ln(rate)."""

    mean: Lanes
    mean_change: Lanes
    gain: Lanes
    gain_change: Lanes
    correction: Lanes  # what Newton's step in the points' amplitudes took from G


@shared
def find_base(
    block: Block,
    segment: Segment,
    point: Stencil,
    search: Search,
    least_gain: float,
) -> tuple[Lanes, Lanes, Lanes]:
    """Solve (T/μ₃ₚ)⁴ + (`least_gain`/G)⁴ = 1. Returns ln(rate), G and d ln G / d ln(rate).

    After the first, each row of the search's guesses holds an image's point rate over its true one.
    """
    pixel, guess = search.pixel, load(search.guesses, (0, search.half))
    live = pixel.images > 0
    log_rate = np.where(live, guess - pixel.depth, 0)
    for _ in range(_MAX_STEPS):
        at = _gain_at(block, segment, point, search, np.exp(log_rate))
        mean, gain = (
            np.fmax(at.mean, TINY),
            np.fmax(at.gain, np.fmax(_LEAST_RESOLVED * at.mean, TINY)),
        )
        gain_slope = clip(at.gain_change / gain, 0.7, 2)
        shortfall, gain_shortfall = np.log(pixel.threshold / mean), np.log(least_gain / gain)
        odds = np.exp(-4 * abs(shortfall - gain_shortfall))
        balance = np.where(gain_shortfall > shortfall, 1, odds) / (1 + odds)
        slope = balance * gain_slope + (1 - balance) * clip(at.mean_change / mean, 1, 2)
        step = (np.fmax(shortfall, gain_shortfall) + np.log1p(odds) / 4) / slope
        # G is no guide to the rate until the points' amplitudes are near their best.
        step = np.where(live & (at.correction < gain), clip(step, -3, 3), 0)
        log_rate += step
        if not any_lane(
            live & ((abs(step) > _LAST_STEP) | (at.correction > _LAST_CORRECTION * gain))
        ):
            break
    store(search.guesses, (0, search.half), np.where(live, log_rate + pixel.depth, guess))
    return log_rate, gain * np.exp(gain_slope * step), gain_slope


@inlined
def _gain_at(block: Block, segment: Segment, point: Stencil, search: Search, rate: Lanes) -> Gain:
    centre, across = segment.place[2], load(segment.across, 0)
    mean = mean_change = gain = gain_change = correction = splat(0)
    for image in range(len(block.shares)):
        own = rate * load_record(segment.discs, image, DiscSums).share
        share = load(search.guesses, (1 + image, search.half))
        score = information = overlap = splat(0)
        for pair in range(block.offsets.shape[1] if any_lane(own > 0) else 0):
            blurred = psf_at(segment.stencil, image, VALUE, pair, across)
            sharp = psf_at(point, image, VALUE, pair, across)
            for side in range(2):
                pixel = centre + block.offsets[side, pair]
                b, scale = (
                    load(block.planes, (image, 0, pixel)),
                    load(block.planes, (image, 1, pixel)),
                )
                u, v = scale * own * blurred[side], scale * (own * share) * sharp[side]
                log_ratio, s = np.log1p(u), b * u
                apart, point_share = log_ratio - np.log1p(v), v / (1 + v)
                mean += b * (log_ratio - u)
                mean_change += s * log_ratio
                gain += b * (apart - (u - v))
                gain_change += s * apart
                score += b * (u - v) * point_share
                information += (b + s) * point_share * point_share
                overlap += s * point_share
        step = score / np.fmax(information, TINY)
        correction += score * step
        gain += overlap * step
        gain_change -= overlap * step
        store(
            search.guesses, (1 + image, search.half), clip(share * clip(1 + step, 0.3, 3), 1e-6, 10)
        )
    return Gain(
        2 * (mean + mean_change),
        2 * mean_change,
        2 * (gain + gain_change) - correction,
        2 * gain_change,
        correction,
    )
