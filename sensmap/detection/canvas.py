"""A field's images side by side, cropped to the data and padded so that kernels check no bounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import DEFAULT_ECUT, Field
from sensmap.simulation.scene import SEARCH_REACH
from sensmap.sky.pixels import Box

#: The side, in pixels, of the squares that are searched at once and share a PSF.
TILE = 48


class Canvas(NamedTuple):
    """Planes of shape (image, y, x), all zero where an image is unusable."""

    counts: NDArray[np.float32]
    exposure: NDArray[np.float32]  # over the image's highest
    background: NDArray[np.float32]
    light: NDArray[np.float32]  # of the sources


class Frame(NamedTuple):
    """Where a canvas lies in its field: whole tiles, and a `margin` round them."""

    box: Box
    margin: int

    @classmethod
    def around(cls, field: Field) -> "Frame":
        data = Box.around(field.covered()).grown(SEARCH_REACH + 1)
        height, width = (-(-side // TILE) * TILE for side in data.shape)
        margin = int(core_radius(field)) + 1
        tiles = Box(data.bottom, data.bottom + height, data.left, data.left + width)
        return cls(tiles.grown(margin), margin)

    @property
    def tiles(self) -> tuple[int, int]:
        rows, columns = ((side - 2 * self.margin) // TILE for side in self.box.shape)
        return rows, columns

    @property
    def corner(self) -> NDArray[np.int64]:
        """The field's (x, y) of the canvas's first pixel."""
        return np.array([self.box.left, self.box.bottom])

    def inner(self, plane: NDArray) -> NDArray:
        """A plane as (tile row, y, tile column, x)."""
        rows, columns = self.tiles
        inside = slice(self.margin, -self.margin)
        return plane[inside, inside].reshape(rows, TILE, columns, TILE)

    def planes(self, field: Field, arrays: list) -> NDArray[np.float32]:
        """One array for each image of the field, on the canvas. None stands for ones."""
        planes = np.zeros((len(arrays), *self.box.shape), np.float32)
        shared = self.box.within(Box.whole(field.shape))
        for plane, image, array in zip(planes, field.images, arrays, strict=True):
            values = 1 if array is None else array[shared.window()]
            np.copyto(plane[shared.window(self.box)], values, where=image.usable(shared.window()))
        return planes

    def image(self, plane: NDArray, shape: tuple[int, int]) -> NDArray:
        """A plane of the canvas on the field's own grid."""
        return Box.whole(shape).cut(plane, self.box)


def core_radius(field: Field) -> float:
    """Within this many pixels a source's light follows the spline, and beyond them the wings."""
    return max(field.ecut, DEFAULT_ECUT)
