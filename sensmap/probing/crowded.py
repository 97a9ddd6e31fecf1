"""A result's sky at single positions: its own sources, and the chance of a detection among all."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.completeness import crowding_factors
from sensmap.crowding.effects import Crowding, Depths
from sensmap.crowding.priors import Floats
from sensmap.maps.field import Field
from sensmap.maps.selection import Selection, complete_at, detection_probability

if TYPE_CHECKING:
    from sensmap.detection.own_sources import OwnSources

# The loss is tabulated at whole multiples of this step in ln(S₅₀), so that a position's value does
# not depend on which others are asked about, and at these values of ln(S / S₅₀).
_LOG_STEP = 0.7
_OFFSETS = np.r_[-6:-1.2:0.4, -1.2:1.5:0.06, 1.5:3:0.25, 3:12:0.6]


class Sky(NamedTuple):
    """A fit's crowding in S, and its rate for a unit of S."""

    crowding: Crowding
    rate_per_s: float

    def factors(self, percent: float, limits: NDArray) -> NDArray[np.float32]:
        """`crowding_factors`, by rate as in a map, so that both go through the same nodes."""
        by_rate = self.crowding.scaled(self.rate_per_s)
        return crowding_factors(by_rate, percent, limits * self.rate_per_s)


def crowding_loss(crowding: Crowding, true: Floats, halves: Floats) -> Floats:
    """What the sky takes from the chance of a detection at `true` amplitudes, (..., position).

    It is that of a typical pixel whose isolated sources are half detected at the same amplitude,
    `halves`. It is negative where faint neighbours lift more sources than bright ones hide.
    """
    loss, known = np.zeros(true.shape), np.flatnonzero(halves > 0)
    places = np.log(halves[known], dtype=float) / _LOG_STEP
    offsets = np.log(np.maximum(true[..., known] / halves[known], 1e-30))
    for node in np.unique([np.floor(places), np.ceil(places)]):
        weights = 1 - abs(places - node)
        near, table = weights > 0, _typical_loss(crowding, float(np.exp(node * _LOG_STEP)))
        loss[..., known[near]] += weights[near] * np.interp(offsets[..., near], _OFFSETS, table)
    return loss


def _typical_loss(crowding: Crowding, half: float) -> Floats:
    pixel = Selection._make([1.0, 0, 0, *crowding.beam.detection, 0, 0, 0, 0])
    pixel = pixel._replace(limit=half / complete_at(pixel, 0.0))
    isolated: Callable[[NDArray], NDArray] = partial(detection_probability, pixel)
    amplitudes, depths = half * np.exp(_OFFSETS), Depths(np.array([pixel.limit]), np.ones(1))
    return isolated(amplitudes) - crowding.detected(isolated, amplitudes, depths)


def fields_without_targets(
    own: "OwnSources", pixels: NDArray[np.int64]
) -> Iterator[tuple[Field, NDArray[np.bool_], bool]]:
    """Fields for groups of the `pixels`, and whether each of that group is at a known source.

    Such a source is the one that is asked about, so it must not be its own neighbour.
    """
    from scipy.spatial import KDTree

    target = np.full(len(pixels), -1)
    if len(own.positions) and len(pixels):
        radii = own.detector.blend_radii(own.positions)
        distance, nearest = KDTree(own.positions).query(pixels)
        target = np.where(distance < radii[nearest], nearest, -1)
    if np.any(target < 0):
        yield own.field(), target < 0, False
    if np.all(target < 0):
        return
    # Sources that lie outside each other's fits can be left out together.
    sources, apart = np.unique(target[target >= 0]), 2 * own.detector.field.ecut + radii.max()
    places, groups = own.positions[sources], np.full(len(sources), -1)
    for index, near in enumerate(KDTree(places).query_ball_point(places, apart)):
        groups[index] = min(set(range(len(near))) - set(groups[near].tolist()))
    for group in range(groups.max() + 1):
        without = sources[groups == group]
        yield own.field(without), np.isin(target, without), True
