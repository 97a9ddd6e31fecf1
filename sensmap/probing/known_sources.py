"""Fields in which a known source that is asked about is not its own neighbour."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import Field

if TYPE_CHECKING:
    from sensmap.detection.own_sources import OwnSources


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
