"""Sky area by limit, in bins that any two parts of the sky share, so that parts add up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel

# Positive floats sort as their bits do. Without the last 12, limits in a bin agree to 0.05%.
_SHIFT = 12
_INFINITY = 0x7F800000
# Rows at every 0.25% of the area; and closer in the deepest fields, which may be a tiny part of it.
_QUANTILES = np.concatenate([np.geomspace(1e-7, 0.1, 400), np.linspace(0.1, 1, 361)])
# A bin with more than this share of the area so far is a jump, and gets a row at its foot.
_JUMP = 2e-3


@dataclass(frozen=True, eq=False)
class AreaHistogram:
    """The `lowest` and `highest` limit in each bin that has any, in order, and its area in deg²."""

    lowest: NDArray[np.float32]
    highest: NDArray[np.float32]
    area: NDArray[np.float64]

    @classmethod
    def of_pixels(cls, limits: NDArray[np.floating], area: NDArray) -> "AreaHistogram":
        """Sum pixels of these areas. Limits that are not positive and finite mean no data."""
        bits = np.ascontiguousarray(limits, np.float32).reshape(-1).view(np.int32)
        first, last = _bin_range(bits)
        sums = np.zeros(max(last - first + 1, 0))
        ends = np.zeros((len(sums), 2), np.int32)
        ends[:, 0] = _INFINITY
        _add_pixels(bits, np.ascontiguousarray(area, float).reshape(-1), first, ends, sums)
        lowest, highest = ends[sums > 0].view(np.float32).T
        return cls(lowest, highest, sums[sums > 0])

    @classmethod
    def merge(cls, parts: Iterable["AreaHistogram"]) -> "AreaHistogram":
        lowest, highest, area = np.concatenate([part.to_array() for part in parts], axis=1)
        order = np.argsort(lowest, kind="stable")
        lowest, highest = lowest[order].astype(np.float32), highest[order].astype(np.float32)
        starts = np.flatnonzero(np.diff(lowest.view(np.int32) >> _SHIFT, prepend=-1))
        area = np.add.reduceat(area[order], starts)
        return cls(lowest[starts], np.maximum.reduceat(highest, starts), area)

    def to_array(self) -> NDArray[np.float64]:
        """The three fields as rows, without loss."""
        return np.array([self.lowest, self.highest, self.area])

    def rows(self) -> NDArray[np.float32]:
        """Amplitudes between which the cumulative area may be interpolated."""
        below = np.cumsum(self.area)
        bins = np.searchsorted(below, np.append(0, _QUANTILES * below[-1]))
        feet = self.lowest[bins[self.area[bins] > _JUMP * below[bins]]] * np.float32(1 - 2**-21)
        return np.concatenate([self.highest[bins], feet])

    def up_to(self, amplitudes: NDArray[np.float32]) -> NDArray[np.float64]:
        """The area of the bins that end at or below each amplitude."""
        below = np.append(0, np.cumsum(self.area))
        return below[np.searchsorted(self.highest, amplitudes, "right")]


def step_columns(
    histograms: Mapping[str, AreaHistogram], more_rows: NDArray[np.floating]
) -> dict[str, NDArray[np.float64]]:
    """The columns S and AREA_<name>, in which every area is exact."""
    wanted = [histogram.rows() for histogram in histograms.values() if len(histogram.area)]
    rows = np.concatenate([more_rows, *wanted]).astype(np.float32)
    # A row within a bin of any curve moves to the top of that bin.
    every = AreaHistogram.merge(histograms.values())
    bins = np.searchsorted(every.lowest, rows, "right") - 1
    rows = np.unique(np.where(bins < 0, rows, np.fmax(rows, every.highest[bins])))
    areas = {f"AREA_{name}": histogram.up_to(rows) for name, histogram in histograms.items()}
    return {"S": rows.astype(float)} | areas


@kernel
def _bin_range(bits: NDArray) -> tuple[int, int]:
    low, high = np.int32(_INFINITY), np.int32(0)
    for pixel in range(len(bits)):
        is_valid = (bits[pixel] > 0) & (bits[pixel] < _INFINITY)
        low = min(low, bits[pixel] if is_valid else np.int32(_INFINITY))
        high = max(high, bits[pixel] if is_valid else np.int32(0))
    return int(low >> _SHIFT), int(high >> _SHIFT)


@kernel
def _add_pixels(bits: NDArray, area: NDArray, first: int, ends: NDArray, sums: NDArray) -> None:
    for pixel in range(len(bits)):
        value = bits[pixel]
        if 0 < value < _INFINITY:
            own = np.uint32((value >> _SHIFT) - first)
            ends[own, 0], ends[own, 1] = min(ends[own, 0], value), max(ends[own, 1], value)
            sums[own] += area[pixel]
