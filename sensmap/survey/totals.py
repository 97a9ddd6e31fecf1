"""Adding the patches up into coverage tables, in memory that does not grow with their number."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.response import ResponseMatrix
from sensmap.coverage.tables import log_grid, response_matrix, smooth_areas
from sensmap.maps.curves import Curve
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.survey.depths import COUNTS_PER_AMPLITUDE, SELECTION, Values, curve_rows

#: What is added up: the survey's amplitude, and the counts in the fit that measures a source.
AMPLITUDE, COUNTS = MEASURES = ("amplitude", "counts")

# Limits are binned by their leading float32 bits, to 0.05%. A table's rows lie on the edges of
# the bins, where the area is exact.
_SHIFT = 12
_BINS = 1 << (31 - _SHIFT)
# Rows at every 0.25% of the area; and closer in the deepest fields, which may be a tiny part of it.
_QUANTILES = np.concatenate([np.geomspace(1e-7, 0.1, 400), np.linspace(0.1, 1, 361)])
_MERGED_AT_ONCE = 32
_GAIN_AMPLITUDES = log_grid(1e-24, 1e12, 120)


def measure_factors(values: Values) -> dict[str, NDArray[np.float32]]:
    """What turns each pixel's amplitude into each of `MEASURES`."""
    return {AMPLITUDE: np.ones_like(values[0]), COUNTS: values[COUNTS_PER_AMPLITUDE]}


def patch_totals(values: Values, area: NDArray[np.float64]) -> dict[str, NDArray]:
    """What `Totals.add` needs of pixels with these areas in deg².

    It also takes `<measure>_gain`, a curve of area to be added to AREA_TRUE.
    """
    arrays: dict[str, NDArray] = {}
    for measure, factor in measure_factors(values).items():
        parameters = values[SELECTION].copy()
        parameters[0] *= factor
        sums = PixelKinds.of_pixels(parameters, area)
        arrays |= {f"{measure}_kinds": sums.parameters, f"{measure}_area": sums.area}
        for curve, row in enumerate(curve_rows(values)):
            limits = values[row] * factor
            valid = (limits > 0) & (limits < np.inf)
            bins = limits[valid].view(np.int32) >> _SHIFT
            first = bins.min(initial=_BINS)
            histogram = np.bincount(bins - first, area[valid])
            filled = np.flatnonzero(histogram)
            arrays[f"{measure}_{curve}_bins"] = (filled + first).astype(np.int32)
            arrays[f"{measure}_{curve}_area"] = histogram[filled]
    return arrays


class Totals:
    """The sky's area by limit and by kind of pixel, in one of `MEASURES`."""

    def __init__(self, measure: str, curves: Sequence[Curve]) -> None:
        self._measure = measure
        self._histograms = {curve.name: np.zeros(_BINS) for curve in curves}
        self._parts: list[PixelKinds] = []
        self._gain = np.zeros(len(_GAIN_AMPLITUDES))

    def add(self, arrays: Mapping[str, Any]) -> None:
        measure = self._measure
        self._parts.append(PixelKinds(arrays[f"{measure}_kinds"], arrays[f"{measure}_area"]))
        if len(self._parts) > _MERGED_AT_ONCE:
            self._parts = [self.sums()]
        for curve, histogram in enumerate(self._histograms.values()):
            histogram[arrays[f"{measure}_{curve}_bins"]] += arrays[f"{measure}_{curve}_area"]
        if f"{measure}_gain" in arrays:
            amplitudes, gain = arrays[f"{measure}_gain"]
            self._gain += np.interp(_GAIN_AMPLITUDES, amplitudes, gain, right=0)

    def sums(self) -> PixelKinds:
        return PixelKinds.merge(self._parts)

    def columns(self) -> dict[str, NDArray[np.float64]]:
        """The columns that `coverage_table` gives for one map."""
        sums = self.sums()
        smooth = smooth_areas(sums)
        cumulative = {name: np.cumsum(histogram) for name, histogram in self._histograms.items()}
        picks = [smooth.amplitudes.astype(np.float32).view(np.int32) >> _SHIFT]
        for name, area in cumulative.items():
            bins = np.searchsorted(area, np.append(np.finfo(float).tiny, _QUANTILES * area[-1]))
            # Where many pixels share a limit the area jumps, and a row marks the jump's foot.
            picks += [bins, bins[self._histograms[name][bins] > 2e-3 * area[bins]] - 1]
        bins = np.unique(np.concatenate(picks)).astype(np.int32)
        rows = (((bins + 1) << _SHIFT) - 1).view(np.float32).astype(float)
        steps = {f"AREA_{name}": area[bins] for name, area in cumulative.items()}
        columns = {"S": rows} | steps | smooth.columns(rows)
        true = columns["AREA_TRUE"] + np.interp(rows, _GAIN_AMPLITUDES, self._gain)
        return columns | {"AREA_TRUE": np.fmin(np.maximum.accumulate(true), sums.area.sum())}

    def response(self) -> ResponseMatrix:
        """Each row sums to AREA_TRUE: the sources gained are measured like the row's others."""
        response = response_matrix(self.sums())
        rows = response.area.sum(axis=1)
        gain = np.interp(response.true, _GAIN_AMPLITUDES, self._gain)
        scale = 1 + np.divide(gain, rows, out=np.zeros_like(rows), where=rows > 0)
        return replace(response, area=response.area * scale[:, None])
