"""The mesh on which a population's density is evaluated.

Every sample's weight is spread over the nodes around it once, before the fit. A likelihood call
then evaluates the model at the nodes alone, however many samples there are.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Axis:
    """Nodes with linear interpolation between them or, if `binned`, the edges of flat bins."""

    knots: Floats
    binned: bool = False

    @property
    def points(self) -> Floats:
        """Where a function is evaluated: the nodes, or the centres of the bins."""
        return (self.knots[1:] + self.knots[:-1]) / 2 if self.binned else self.knots

    @property
    def widths(self) -> Floats:
        return np.diff(self.knots)

    def locate(self, values: ArrayLike) -> tuple[NDArray[np.intp], Floats]:
        """The points that each value draws on and their weights, a column for each value.

        Beyond the ends, the outermost interval is continued.
        """
        values = np.atleast_1d(values)
        below = np.clip(np.searchsorted(self.knots, values, "right") - 1, 0, len(self.knots) - 2)
        if self.binned:
            return below[None], np.ones((1, len(below)))
        above = (values - self.knots[below]) / self.widths[below]
        return np.array([below, below + 1]), np.array([1 - above, above])

    def matrix(self, values: ArrayLike) -> sparse.csr_array:
        """The matrix that turns a function at the points into the function at `values`."""
        return Mesh((self,)).interpolation(values)

    def shares(self, lows: ArrayLike, highs: ArrayLike) -> Floats:
        """The part of each interval between knots that lies in each range, a row for each range."""
        lows, highs = np.atleast_1d(lows)[:, None], np.atleast_1d(highs)[:, None]
        overlap = np.minimum(highs, self.knots[1:]) - np.maximum(lows, self.knots[:-1])
        return np.maximum(overlap, 0) / self.widths


@dataclass(frozen=True, eq=False)
class Mesh:
    """The outer product of some axes. Functions on it are flat arrays in C order."""

    axes: tuple[Axis, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.points) for axis in self.axes)

    def interpolation(self, *coordinates: ArrayLike) -> sparse.csr_array:
        """The matrix that turns a function on the mesh into its values at some places."""
        nodes, weights = self.axes[0].locate(coordinates[0])
        for axis, values in zip(self.axes[1:], coordinates[1:], strict=True):
            indices, shares = axis.locate(values)
            size = (len(nodes) * len(indices), nodes.shape[1])
            nodes = (nodes[:, None] * len(axis.points) + indices).reshape(size)
            weights = (weights[:, None] * shares).reshape(size)
        corners, places = nodes.shape
        starts = np.arange(0, (places + 1) * corners, corners, dtype=np.int32)
        entries = (weights.T.ravel(), nodes.T.astype(np.int32, order="C").ravel(), starts)
        return sparse.csr_array(entries, shape=(places, prod(self.shape)))


def cells(low: float, high: float, step: float) -> Axis:
    """Equal bins from `low` to `high`, each about `step` wide."""
    return Axis(np.linspace(low, high, max(round((high - low) / step), 1) + 1), binned=True)
