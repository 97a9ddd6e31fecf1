"""Squares of pixels within which the PSF is bilinear between their corners, to 0.5% at worst."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.lanes import WIDTH, padded
from sensmap.maps.field import Image
from sensmap.sky.pixels import Box, Window

#: The side of a cell. One of its rows fills a vector.
CELL = WIDTH


@dataclass(frozen=True, eq=False)
class Cells:
    """A box of whole cells. Nodes lie on the pixels whose x and y are multiples of `CELL`.

    Attributes
    ----------
    wanted
        The box's pixels that are asked for.
    nodes
        The (x, y) of the nodes of the cells that hold any, shape (n, 2).
    node_index
        For each corner of a cell, its row in `nodes`, or zero if it is not needed.
    """

    box: Box
    wanted: NDArray[np.bool_]
    nodes: NDArray[np.float64]
    node_index: NDArray[np.int64]

    @classmethod
    def holding(cls, window: Window, wanted: NDArray[np.bool_]) -> "Cells":
        """For the `wanted` pixels of a window that starts on a node."""
        bottom, left = window[0].start, window[1].start
        height, width = map(padded, wanted.shape)
        whole = np.zeros((height, width), bool)
        whole[: wanted.shape[0], : wanted.shape[1]] = wanted
        in_use = whole.reshape(height // CELL, CELL, -1).any(axis=1).reshape(-1, CELL).any(axis=1)
        row, column = np.divmod(np.flatnonzero(in_use), width // CELL)
        needed = np.zeros((height // CELL + 1, width // CELL + 1), bool)
        needed[row + [[0], [0], [1], [1]], column + [[0], [1], [0], [1]]] = True  # noqa: RUF005
        nodes = np.argwhere(needed)[:, ::-1] * float(CELL) + (left, bottom)
        index = (np.cumsum(needed).reshape(needed.shape) - 1) * needed
        return cls(Box(bottom, bottom + height, left, left + width), whole, nodes, index)

    def interpolated(self, at_nodes: NDArray) -> NDArray[np.float32]:
        """An image of the box, from values at the `nodes`."""
        image: NDArray = at_nodes[self.node_index].astype(np.float32)
        t = np.arange(CELL, dtype=np.float32) / CELL
        for _ in range(2):
            between = image[:-1, None] + t[:, None] * np.diff(image, axis=0)[:, None]
            image = between.reshape(-1, image.shape[1]).T
        return image

    def stamps(self, image: Image, offsets: NDArray) -> NDArray[np.float32]:
        """The PSF's share in the pixels at `offsets` from each node, padded to whole vectors."""
        sources = self.nodes if image.psf.varies else self.nodes[:1]
        stamps = np.zeros((len(self.nodes), padded(len(offsets))), np.float32)
        fractions = image.psf.pixel_fractions(image.geometry, sources, offsets.astype(float))
        stamps[:, : len(offsets)] = fractions[:, 0]
        return stamps


def usable_planes(image: Image, box: Box, *others: NDArray) -> NDArray[np.float32]:
    """A box of the background, the exposure and `others`, all zero where the image is unusable."""
    inner = box.within(Box.whole(image.background.shape))
    window, usable = inner.window(), image.usable(inner.window())
    exposure = 1 if image.exposure is None else image.exposure[window]
    planes = np.zeros((2 + len(others), *box.shape), np.float32)
    arrays = image.background[window], exposure, *(other[window] for other in others)
    for plane, values in zip(planes, arrays, strict=True):
        np.copyto(plane[inner.window(box)], values, where=usable, casting="unsafe")
    return planes
