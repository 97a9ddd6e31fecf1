"""Bringing maps onto another pixel grid, without smearing their gaps into their data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.pixels import Box, has_data

# Grids that agree this well, in pixels, are the same: SAS's differ by 1e-5.
_TOLERANCE = 0.01
_PIXELS_AT_ONCE = 2**18
# Keeps a shift of exactly half a pixel from tipping either way at random.
_NUDGE = 5e-4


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


@dataclass(frozen=True, eq=False)
class Regridder:
    """Moves maps from one grid to another.

    A target pixel has data if the source pixel under its centre has. Its value is the bilinear
    mean of those neighbours that have data. All other pixels are zero.
    """

    source: Grid
    target: Grid

    def move(self, maps: Sequence[tuple[str, NDArray]]) -> list[NDArray]:
        """Each (role, map) on the target grid. The way between the grids is found once for all.

        A "background" keeps its counts per solid angle, an "exposure" keeps its values, and a
        "mask" is true where it is neither zero nor NaN.
        """
        values = [_with_zero_gaps(role, data) for role, data in maps]
        if shift := self.source.shift_to(self.target):
            (y, x), (rows, columns) = shift, self.target.shape
            return [Box(-y, rows - y, -x, columns - x).cut(data) for data in values]
        backgrounds = [number for number, (role, _) in enumerate(maps) if role == "background"]
        _scale_by_area([values[number] for number in backgrounds], self.source, np.divide)
        moved = self._resample(values)
        _scale_by_area([moved[number] for number in backgrounds], self.target, np.multiply)
        return moved

    def _resample(self, maps: Sequence[NDArray]) -> list[NDArray]:
        from reproject import reproject_interp  # It takes longer to import than a map to make.

        # Maps of y and x tell which pixel is nearest, and each map's coverage is its weight.
        pairs = (layer for data in maps if data.dtype != bool for layer in (data, data > 0))
        stack = np.array([*np.indices(self.source.shape, np.float32), *pairs], np.float32)
        moved = [np.zeros(self.target.shape, data.dtype) for data in maps]
        for rows in _bands(self.target):
            layers = reproject_interp(
                (stack, self.source.wcs),
                self.target.wcs[rows, :],
                output_array=np.empty((len(stack), *moved[0][rows].shape), np.float32),
                roundtrip_coords=False,
                return_footprint=False,
            )
            inside = np.isfinite(layers[0])
            y, x, *pending = (layer[inside] for layer in layers)
            nearest = tuple((along + 0.5 + _NUDGE).astype(int) for along in (y, x))
            for data, result in zip(maps, moved, strict=True):
                found = data[nearest]
                if data.dtype != bool:
                    np.divide(pending.pop(0), pending.pop(0), out=found, where=found > 0)
                result[rows][inside] = found
        return moved


def _with_zero_gaps(role: str, data: NDArray) -> NDArray:
    if role == "mask":
        return (data > 0) | (data < 0)
    usable = has_data(data) if role == "background" else (data > 0) & (data < np.inf)
    return np.where(usable, data, 0).astype(np.float32, copy=False)


def _scale_by_area(maps: Sequence[NDArray], grid: Grid, scale: np.ufunc) -> None:
    areas = pixel_areas(grid.wcs, grid.shape)
    for rows in _bands(grid):
        for values in maps:
            scale(values[rows], areas(rows), out=values[rows])


def _bands(grid: Grid) -> list[slice]:
    step = max(1, _PIXELS_AT_ONCE // grid.shape[1])
    return [slice(start, start + step) for start in range(0, grid.shape[0], step)]
