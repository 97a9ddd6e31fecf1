"""Completeness limits on a crowded sky, from those of an isolated source."""

from functools import partial
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.effects import Crowding, Depths
from sensmap.maps.selection import Selection, complete_at, detection_probability

# The factor between the two limits is worked out at whole multiples of this step in ln(limit), so
# that a pixel's limit does not depend on which others are asked about.
_LOG_STEP = 0.7
_TRIALS = np.exp(np.r_[-1.2:1.2:0.12, 1.2:3:0.3, 3:9:0.6])
# Pixels that are this much shallower than the deepest are as good as isolated.
_FARTHEST = 8.0


def crowding_factors(crowding: Crowding, percent: float, limits: NDArray) -> NDArray[np.float32]:
    """What turns an isolated source's `limits` for `percent` completeness into crowded ones."""
    deepest = np.fmin.reduce(limits, None, initial=np.inf)
    factors, known = np.ones(limits.shape, np.float32), limits > 0
    if crowding.counts is None or not 0 < deepest < np.inf:
        return factors
    first = np.floor(np.log(deepest) / _LOG_STEP)
    span = min(np.log(np.fmax.reduce(limits, None) / deepest), _FARTHEST)
    nodes = np.exp(_LOG_STEP * (first + np.arange(int(span / _LOG_STEP) + 3)))
    at_nodes = [_factor(crowding, percent / 100, node) for node in nodes]
    factors[known] = np.interp(limits[known], nodes, at_nodes)
    return factors


def _factor(crowding: Crowding, share: float, isolated: float) -> float:
    pixel = Selection(1.0, 0, 0, *crowding.beam.detection, 0, 0, 0, 0)
    pixel = pixel._replace(limit=isolated / complete_at(pixel, NormalDist().inv_cdf(share)))
    depths, chance = (
        Depths(np.array([pixel.limit]), np.ones(1)),
        partial(detection_probability, pixel),
    )
    amplitudes = isolated * _TRIALS

    def crossing(detected: NDArray) -> float:
        odds = np.log(detected.clip(1e-9) / (1 - detected).clip(1e-9))
        return np.interp(np.log(share / (1 - share)), np.maximum.accumulate(odds), np.log(_TRIALS))

    # Interpolating both curves alike cancels its error.
    return np.exp(
        crossing(crowding.detected(chance, amplitudes, depths)) - crossing(chance(amplitudes))
    )
