"""Bringing maps onto another pixel grid, without smearing their gaps into their data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.pixels import BACKGROUND_FILLER, Window

# Grids that agree this well, in pixels, are the same: SAS's differ by 1e-5.
_TOLERANCE = 0.01
_ROWS_AT_ONCE = 128
# In pixels: the spacing of the exact positions, and the error allowed between them.
_LATTICE, _LATTICE_ERROR = 16, 1e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """A WCS with the rows and columns of an image."""

    wcs: WCS
    shape: tuple[int, int]

    def shift_to(self, other: "Grid") -> tuple[int, int] | None:
        """The whole rows and columns to add to reach `other`'s pixels, if that is all it takes."""
        if self.wcs is other.wcs:
            return 0, 0
        y, x = np.mgrid[0 : self.shape[0] - 1 : 3j, 0 : self.shape[1] - 1 : 3j].reshape(2, -1)
        shifts = np.array(pixel_to_pixel(self.wcs, other.wcs, x, y)) - (x, y)
        whole = np.round(shifts[:, :1])
        if not np.all(abs(shifts - whole) < _TOLERANCE):
            return None
        return int(whole[1, 0]), int(whole[0, 0])

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and self.shift_to(other) == (0, 0)


class Regridder:
    """Moves any number of maps from one grid to another, finding the way between them once.

    A target pixel has data if the source pixel under its centre has. Its value is the bilinear
    mean of those neighbours that have data. All other pixels are zero.
    """

    def __init__(self, source: Grid, target: Grid) -> None:
        self._source, self._target = source, target
        self._shift = source.shift_to(target)
        self._blocks = [] if self._shift is not None else _trace(source, target)

    def mask(self, mask: NDArray) -> NDArray[np.bool_]:
        """True where the nearest source pixel is neither zero nor NaN."""
        return self._nearest((mask > 0) | (mask < 0))

    def exposure(self, exposure: NDArray) -> NDArray[np.float32]:
        """A map of any positive quantity that does not depend on the size of a pixel."""
        return self._bilinear(_positive(exposure))

    def background(self, background: NDArray) -> NDArray[np.float32]:
        """Counts per pixel, keeping the counts per solid angle. Filler counts as a gap."""
        counts = _positive(background)
        counts[counts == BACKGROUND_FILLER] = 0
        if self._shift is not None:
            return self._nearest(counts)
        density = _scale_by_area(counts, self._source, np.divide)
        return _scale_by_area(self._bilinear(density), self._target, np.multiply)

    def _nearest(self, values: NDArray) -> NDArray:
        result = np.zeros(self._target.shape, values.dtype)
        if self._shift is not None:
            taken, put = _overlap(self._shift, values.shape, result.shape)
            result[put] = values[taken]
        for block in self._blocks:
            result[block.window][block.inside] = values.ravel()[block.nearest]
        return result

    def _bilinear(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._shift is not None:
            return self._nearest(values)
        result = np.zeros(self._target.shape, np.float32)
        for block in self._blocks:
            result[block.window][block.inside] = block.interpolate(values)
        return result


@dataclass(frozen=True, eq=False)
class _Block:
    """Where the pixels `inside` a window of the target lie on the source."""

    window: Window
    inside: NDArray[np.bool_]
    x: NDArray[np.float32]
    y: NDArray[np.float32]
    nearest: NDArray[np.int32]

    def interpolate(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        flat, (rows, columns) = values.ravel(), values.shape
        has_data = flat[self.nearest] > 0
        x, y = self.x[has_data], self.y[has_data]
        total, weights = np.zeros((2, x.size), np.float32)
        for (row, by_row), (column, by_column) in product(_pair(y, rows), _pair(x, columns)):
            neighbour = flat[row * columns + column]
            weight = by_row * by_column * (neighbour > 0)
            total += weight * neighbour
            weights += weight
        result = np.zeros(has_data.size, np.float32)
        result[has_data] = total / weights
        return result


def _pair(position: NDArray[np.float32], size: int) -> list[tuple[NDArray, NDArray]]:
    """The two pixels around each position along one axis, with their weights."""
    floor = np.floor(position)
    below, beyond = floor.astype(np.int32), position - floor
    return [(below, 1 - beyond), (np.minimum(below + 1, size - 1), beyond)]


def _trace(source: Grid, target: Grid) -> list[_Block]:
    """Find the target's pixels on the source, which then serves for every map on it."""
    rows, columns = _window_on(source, target)
    if columns.start >= columns.stop:
        return []
    blocks = []
    for start in range(rows.start, rows.stop, _ROWS_AT_ONCE):
        window = slice(start, min(start + _ROWS_AT_ONCE, rows.stop)), columns
        # Rounding keeps a shift of exactly half a pixel from tipping either way at random.
        x, y = (along.round(4) for along in _positions(source, target, window))
        inside = (
            (x >= -0.5) & (y >= -0.5) & (x <= source.shape[1] - 0.5) & (y <= source.shape[0] - 0.5)
        )
        y, x = (
            along[inside].astype(np.float32).clip(0, size - 1)
            for along, size in zip((y, x), source.shape, strict=True)
        )
        nearest = (y + 0.5).astype(np.int32) * source.shape[1] + (x + 0.5).astype(np.int32)
        blocks.append(_Block(window, inside, x, y, nearest))
    return blocks


def _positions(source: Grid, target: Grid, window: Window) -> Sequence[NDArray]:
    """x and y on the source. Where they are smooth, they are interpolated from a lattice."""

    def exact(spacing: int, beyond: int) -> NDArray[np.float64]:
        y, x = np.mgrid[tuple(slice(part.start, part.stop + beyond, spacing) for part in window)]
        return np.array(pixel_to_pixel(target.wcs, source.wcs, x, y))

    lattice = exact(_LATTICE, beyond=2 * _LATTICE)
    # A straight line errs by an eighth of the second difference.
    if not all(np.all(abs(np.diff(lattice, 2, axis)) < 8 * _LATTICE_ERROR) for axis in (1, 2)):
        return list(exact(1, beyond=0))
    rows, columns = (np.arange(part.stop - part.start) / _LATTICE for part in window)
    return [_between(_between(along.T, columns).T.copy(), rows) for along in lattice]


def _between(nodes: NDArray[np.float64], places: NDArray[np.float64]) -> NDArray[np.float64]:
    """Linear interpolation between rows."""
    below = places.astype(int)
    return nodes[below] + np.diff(nodes, axis=0)[below] * (places - below)[:, None]


def _window_on(source: Grid, target: Grid) -> Window:
    """The part of the target that the source can reach."""
    y, x = np.mgrid[-0.5 : source.shape[0] - 0.5 : 9j, -0.5 : source.shape[1] - 0.5 : 9j]
    x, y = pixel_to_pixel(source.wcs, target.wcs, x.ravel(), y.ravel())
    if not np.isfinite(x).all():
        return slice(0, target.shape[0]), slice(0, target.shape[1])
    margin = 2 + 0.01 * max(np.ptp(x), np.ptp(y))
    rows, columns = (
        slice(*np.clip([along.min() - margin, along.max() + margin], 0, size).astype(int).tolist())
        for along, size in zip((y, x), target.shape, strict=True)
    )
    return rows, columns


def _overlap(
    shift: tuple[int, int], source: tuple[int, ...], target: tuple[int, ...]
) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    start = np.clip(shift, 0, target)
    stop = np.maximum(start, np.minimum(np.add(source, shift), target))
    return tuple(map(slice, start - shift, stop - shift)), tuple(map(slice, start, stop))


def _positive(values: NDArray) -> NDArray[np.float32]:
    copy = np.array(values, np.float32, order="C")
    copy[~((copy > 0) & (copy < np.inf))] = 0
    return copy


def _scale_by_area(values: NDArray[np.float32], grid: Grid, scale: np.ufunc) -> NDArray[np.float32]:
    areas = pixel_areas(grid.wcs, grid.shape)
    for start in range(0, grid.shape[0], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scale(values[rows], areas(rows), out=values[rows])
    return values
