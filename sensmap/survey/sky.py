"""Where pointings lie and which of them meet. Directions are vectors, so the sky has no seams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.io.frames import pixel_to_pixel, pixel_to_radec, radec_to_pixel, unit_vectors
from sensmap.io.regrid import Grid
from sensmap.maps.field import Window

# Positions on another grid are interpolated between nodes, to this many of its pixels.
_NODE_STEPS = (64, 8, 1)
_TOLERANCE = 0.01
# Keeps a shift of exactly half a pixel from tipping either way at random.
_NUDGE = 0.003


class Box(NamedTuple):
    """Rows and columns of a grid, which may reach beyond its image."""

    bottom: int
    top: int
    left: int
    right: int

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Box":
        return cls(0, shape[0], 0, shape[1])

    @classmethod
    def around(cls, mask: NDArray[np.bool_]) -> "Box":
        """The bounds of a mask that is not empty."""
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        return cls(rows[0], rows[-1] + 1, columns[0], columns[-1] + 1)

    @classmethod
    def of_pixels(cls, pixels: NDArray[np.integer]) -> "Box":
        """The bounds of some (x, y)."""
        x, y = pixels.T
        return cls(int(y.min()), int(y.max()) + 1, int(x.min()), int(x.max()) + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.top - self.bottom, self.right - self.left

    @property
    def is_empty(self) -> bool:
        return min(self.shape) <= 0

    def grown(self, by: int) -> "Box":
        return Box(self.bottom - by, self.top + by, self.left - by, self.right + by)

    def within(self, other: "Box") -> "Box":
        bottom, left = max(self.bottom, other.bottom), max(self.left, other.left)
        top, right = min(self.top, other.top), min(self.right, other.right)
        return Box(bottom, max(top, bottom), left, max(right, left))

    def window(self, outer: "Box | None" = None) -> Window:
        """Slices into the whole image, or into an array that holds the box `outer`."""
        y, x = (outer.bottom, outer.left) if outer else (0, 0)
        return slice(self.bottom - y, self.top - y), slice(self.left - x, self.right - x)

    def frame(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """The box's WCS keywords, from those of the whole grid."""
        origins = {"CRPIX1": self.left, "CRPIX2": self.bottom}
        return keywords | {key: keywords.get(key, 0.0) - at for key, at in origins.items()}

    def cut(self, array: NDArray, holding: "Box | None" = None) -> NDArray:
        """A copy of this box from an array, with zeros beyond it."""
        holding = holding or Box.whole(array.shape)
        result, shared = np.zeros(self.shape, array.dtype), self.within(holding)
        result[shared.window(self)] = array[shared.window(holding)]
        return result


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


@dataclass(frozen=True, eq=False)
class Overlay:
    """Where a box of one grid falls on another.

    Looking up the nearest pixel mixes no values. The world coordinates are taken at nodes that
    are close enough to interpolate, since at every pixel they would cost as much as the limits.
    """

    box: Box
    other_shape: tuple[int, int]
    step: int
    nodes: NDArray[np.float32]  # (2, y, x): the other's x and y

    @classmethod
    def between(cls, grid: Grid, box: Box, other: Grid) -> "Overlay":
        for step in _NODE_STEPS:
            rows = box.bottom - 1 + step * np.arange(box.shape[0] // step + 3)
            columns = box.left - 1 + step * np.arange(box.shape[1] // step + 3)
            nodes = np.array(pixel_to_pixel(grid.wcs, other.wcs, *np.meshgrid(columns, rows)))
            if sum(np.abs(np.diff(nodes, 2, axis)).max() for axis in (1, 2)) / 8 < _TOLERANCE:
                break
        return cls(box, other.shape, step, nodes.astype(np.float32))

    def look_up(self, bordered: NDArray, offset: tuple[float, float] = (0.0, 0.0)) -> NDArray:
        """The other's values under the box's pixels, at an `offset` (x, y) from their centres.

        `bordered` is the other's image within a border of one pixel, which stands for outside.
        """
        positions = self.nodes + np.float32(1.5 + _NUDGE)
        for axis, shift in ((2, offset[0]), (1, offset[1])):
            along = (np.arange(self.box.shape[axis - 1]) + 1 + shift) / self.step
            below = along.astype(int)
            fraction = (along - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            slopes = np.diff(positions, axis=axis).take(below, axis)
            slopes *= fraction
            positions = np.add(slopes, positions.take(below, axis), out=slopes)
        x, y = (
            np.fmin(np.fmax(along, 0), size + 1).astype(np.int32)  # fmax sends NaN outside.
            for along, size in zip(positions, self.other_shape[::-1], strict=True)
        )
        return bordered.take(y * (self.other_shape[1] + 2) + x)


def places(mask: NDArray[np.bool_]) -> NDArray[np.int32]:
    """For `Overlay.look_up`: each pixel's place among those of the mask, and −1 elsewhere."""
    numbers = np.full(np.add(mask.shape, 2), -1, np.int32)
    numbers[1:-1, 1:-1][mask] = np.arange(np.count_nonzero(mask), dtype=np.int32)
    return numbers


def dilated(mask: NDArray[np.bool_], pixels: int = 1) -> NDArray[np.bool_]:
    """A mask grown along both axes and the diagonals."""
    grown = mask.copy()
    for view in (grown, grown.T) * pixels:
        view[1:] |= view[:-1].copy(order="K")
        view[:-1] |= view[1:].copy(order="K")
    return grown
