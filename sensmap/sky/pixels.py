"""Parts of a pixel grid, and which of a map's pixels hold data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: What `esplinemap` writes where it has no data.
BACKGROUND_FILLER = np.float32(1e-5)
MAX_PIXELS = 2**28
Window = tuple[slice, slice]
EVERYWHERE: Window = (slice(None), slice(None))


def has_data(background: NDArray) -> NDArray[np.bool_]:
    """Pixels that are positive and finite, and not filler."""
    values = background.astype(np.float32, copy=False)
    return (values > 0) & (values < np.inf) & (values != BACKGROUND_FILLER)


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
