"""Circles on the sky, and which of them meet. Directions are vectors, so there are no seams."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.sky.frames import pixel_to_radec, radec_to_pixel, unit_vectors
from sensmap.sky.pixels import Box
from sensmap.sky.regrid import Grid


class Cap(NamedTuple):
    """A circle on the sky, in degrees."""

    ra: float
    dec: float
    radius: float

    @classmethod
    def around(cls, caps: Sequence["Cap"] | NDArray) -> "Cap":
        """A circle, not much too large, that holds these."""
        ra, dec, radii = np.transpose(caps)
        vectors = unit_vectors(ra, dec)
        x, y, z = middle = vectors.min(axis=0) + vectors.max(axis=0)
        middle = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        radius = np.max(_degrees_apart(vectors, unit_vectors(*middle)) + radii)
        return cls(float(middle[0] % 360), float(middle[1]), float(radius))

    @classmethod
    def of_pixels(cls, grid: Grid, mask: NDArray[np.bool_]) -> "Cap":
        """A circle that holds the pixels of a mask that is not empty."""
        rows = np.flatnonzero(mask.any(axis=1))
        ends = mask.argmax(axis=1)[rows], mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)[rows]
        ra, dec = pixel_to_radec(grid.wcs, np.concatenate(ends), np.tile(rows, 2))
        diagonal = np.linalg.norm(grid.wcs.pixel_scale_matrix)
        return cls.around(np.column_stack([ra, dec, np.full(len(ra), diagonal)]))

    def holds(self, vectors: NDArray) -> NDArray[np.bool_]:
        return _degrees_apart(vectors, unit_vectors(self.ra, self.dec)) <= self.radius

    def box_on(self, grid: Grid) -> Box:
        """The part of a grid that the circle can reach."""
        east, north, ahead = unit_vectors(
            [self.ra + 90, self.ra, self.ra], [0, self.dec + 90, self.dec]
        )
        turn, radius = np.linspace(0, 2 * np.pi, 32)[:, None], np.radians(1.01 * self.radius)
        rim = np.cos(radius) * ahead + np.sin(radius) * (np.cos(turn) * east + np.sin(turn) * north)
        ra, dec = np.degrees([np.arctan2(rim[:, 1], rim[:, 0]), np.arcsin(rim[:, 2].clip(-1, 1))])
        x, y = radec_to_pixel(grid.wcs, ra, dec)
        whole = Box.whole(grid.shape)
        if not np.isfinite(x + y).all():
            return whole
        return Box(
            *(int(end) for along in (y, x) for end in (along.min() - 1, along.max() + 2))
        ).within(whole)


def _degrees_apart(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    return np.degrees(2 * np.arcsin(np.fmin(np.linalg.norm(first - second, axis=-1) / 2, 1)))


def chord(degrees: float | NDArray) -> NDArray[np.float64]:
    """The distance between two unit vectors at this angle."""
    return 2 * np.sin(np.radians(np.fmin(degrees, 180)) / 2)


def find_neighbours(caps: Sequence[Cap]) -> list[list[int]]:
    """For each circle, the others that it meets, in order."""
    from scipy.spatial import KDTree

    ra, dec, radii = np.transpose(caps)
    vectors = unit_vectors(ra, dec)
    tree, neighbours = KDTree(vectors), []
    for own, vector in enumerate(vectors):
        near = np.sort(tree.query_ball_point(vector, chord(radii[own] + radii.max())))
        meets = _degrees_apart(vectors[near], vector) < radii[near] + radii[own]
        neighbours.append(near[meets & (near != own)].tolist())
    return neighbours
