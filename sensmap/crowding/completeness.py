"""Completeness limits on a crowded sky, from those of an isolated source.

What crowding does is tabulated for the field's typical pixel at a ladder of depths. The ladder is
tied to the beam, so that a pixel's limit depends on neither the unit nor the other pixels.
"""

from functools import lru_cache, partial
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.effects import Crowding, Depths
from sensmap.crowding.surroundings import Floats
from sensmap.maps.selection import Selection, complete_at, detection_probability

# A rung's depth is S₅₀, at which half of the isolated sources are detected. This is the step in
# ln(S₅₀), and these are the values of ln(S / S₅₀) in each rung's table.
_LOG_STEP = 0.5
_OFFSETS = np.r_[-6:-1.6:0.4, -1.6:1.5:0.08, 1.5:3:0.25, 3:12:0.75]
# A completeness limit lies among these.
_NEAR = tuple(_OFFSETS[(_OFFSETS > -2.1) & (_OFFSETS < 6)])
# Pixels that are this much shallower than the deepest, in ln(limit), are as good as isolated.
_FARTHEST = 8.0


def crowding_factors(crowding: Crowding, percent: float, limits: NDArray) -> NDArray[np.float32]:
    """What turns an isolated source's `limits` for `percent` completeness into crowded ones."""
    factors, known = np.ones(limits.shape, np.float32), limits > 0
    if crowding.counts is None or not known.any():
        return factors
    pixel, share = _typical_pixel(crowding, 1.0), percent / 100
    to_half = 1 / complete_at(pixel, NormalDist().inv_cdf(share)) / crowding.beam.background
    places = np.log(limits[known] * np.float32(to_half)) / np.float32(_LOG_STEP)
    first = int(np.floor(places.min()))
    rungs = np.arange(first, min(places.max(), first + _FARTHEST / _LOG_STEP) + 1)

    def crossing(chances: Floats) -> float:
        odds = np.log(chances.clip(1e-9) / (1 - chances).clip(1e-9))
        return np.interp(np.log(share / (1 - share)), np.maximum.accumulate(odds), _NEAR)

    # Interpolating both curves alike cancels its error.
    tables = (_chances(crowding, int(rung), _NEAR) for rung in rungs)
    at_rungs = np.exp([crossing(crowded) - crossing(isolated) for isolated, crowded in tables])
    factors[known] = np.interp(places, rungs, at_rungs)
    return factors


def crowding_loss(crowding: Crowding, true: NDArray, halves: NDArray) -> Floats:
    """What the sky takes from the chance of a detection at `true` amplitudes, (..., position).

    `halves` are the positions' S₅₀. It is negative where faint neighbours lift more sources than
    bright ones hide.
    """
    loss, known = np.zeros(true.shape), np.flatnonzero(halves > 0)
    places = np.log(halves[known] / crowding.beam.background, dtype=float) / _LOG_STEP
    offsets = np.log(np.maximum(true[..., known] / halves[known], 1e-30))
    for rung in np.unique([np.floor(places), np.ceil(places)]):
        isolated, crowded = _chances(crowding, int(rung), tuple(_OFFSETS))
        weights = 1 - abs(places - rung)
        near = weights > 0
        lost = np.interp(offsets[..., near], _OFFSETS, isolated - crowded)
        loss[..., known[near]] += weights[near] * lost
    return loss


@lru_cache(maxsize=128)
def _chances(crowding: Crowding, rung: int, offsets: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Of a detection at these ln(S / S₅₀), isolated and crowded."""
    half = crowding.beam.background * np.exp(rung * _LOG_STEP)
    pixel, amplitudes = _typical_pixel(crowding, half), half * np.exp(offsets)
    isolated = partial(detection_probability, pixel)
    depths = Depths(np.array([pixel.limit]), np.ones(1))
    return isolated(amplitudes), crowding.detected(isolated, amplitudes, depths)


def _typical_pixel(crowding: Crowding, half: float) -> Selection:
    pixel = Selection._make([1.0, 0, 0, *crowding.beam.detection, 0, 0, 0, 0])
    return pixel._replace(limit=half / complete_at(pixel, 0.0))
