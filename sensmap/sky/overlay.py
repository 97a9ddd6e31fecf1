"""Where the pixels of one grid fall on another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.pixels import Box
from sensmap.sky.regrid import Grid

# Positions on another grid are interpolated between nodes, to this many of its pixels.
_NODE_STEPS = (64, 8, 1)
_TOLERANCE = 0.01
# Keeps a shift of exactly half a pixel from tipping either way at random.
_NUDGE = 0.003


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
    return maximum_filter(mask, 2 * pixels + 1)
