"""Adding the patches up into coverage tables, in memory that does not grow with their number."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.histogram import AreaHistogram
from sensmap.coverage.response import ResponseMatrix
from sensmap.coverage.tables import histogram_table, log_grid, response_matrix
from sensmap.maps.curves import Curve
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.survey.depths import COUNTS_PER_AMPLITUDE, SELECTION, Values, curve_rows

#: What is added up: the survey's amplitude, and the counts in the fit that measures a source.
AMPLITUDE, COUNTS = MEASURES = ("amplitude", "counts")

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
            histogram = AreaHistogram.of_pixels(values[row] * factor, area)
            arrays[f"{measure}_{curve}"] = histogram.to_array()
    return arrays


class Totals:
    """The sky's area by limit and by kind of pixel, in one of `MEASURES`."""

    def __init__(self, measure: str, curves: Sequence[Curve]) -> None:
        self._measure = measure
        self._histograms = {curve.name: list[AreaHistogram]() for curve in curves}
        self._parts: list[PixelKinds] = []
        self._gain = np.zeros(len(_GAIN_AMPLITUDES))

    def add(self, arrays: Mapping[str, Any]) -> None:
        measure = self._measure
        self._parts.append(PixelKinds(arrays[f"{measure}_kinds"], arrays[f"{measure}_area"]))
        if len(self._parts) > _MERGED_AT_ONCE:
            self._parts = [self.sums()]
        for curve, parts in enumerate(self._histograms.values()):
            parts.append(AreaHistogram(*arrays[f"{measure}_{curve}"]))
            if len(parts) > _MERGED_AT_ONCE:
                parts[:] = [AreaHistogram.merge(parts)]
        if f"{measure}_gain" in arrays:
            amplitudes, gain = arrays[f"{measure}_gain"]
            self._gain += np.interp(_GAIN_AMPLITUDES, amplitudes, gain, right=0)

    def sums(self) -> PixelKinds:
        return PixelKinds.merge(self._parts)

    def typical_limit(self) -> float:
        """The geometric mean of the MEAN limit over the sky."""
        sums = self.sums()
        return float(np.exp(np.average(np.log(sums.selection.limit), weights=sums.area)))

    def columns(self) -> dict[str, NDArray[np.float64]]:
        """The columns that `coverage_table` gives for one map, of isolated sources."""
        sums = self.sums()
        merged = {name: AreaHistogram.merge(parts) for name, parts in self._histograms.items()}
        columns = histogram_table(merged, sums)
        true = columns["AREA_TRUE"] + np.interp(columns["S"], _GAIN_AMPLITUDES, self._gain)
        return columns | {"AREA_TRUE": np.fmin(np.maximum.accumulate(true), sums.area.sum())}

    def response(self) -> ResponseMatrix:
        """Each row sums to AREA_TRUE: the sources gained are measured like the row's others."""
        response = response_matrix(self.sums())
        rows = response.area.sum(axis=1)
        gain = np.interp(response.true, _GAIN_AMPLITUDES, self._gain)
        scale = 1 + np.divide(gain, rows, out=np.zeros_like(rows), where=rows > 0)
        return replace(response, area=response.area * scale[:, None])
