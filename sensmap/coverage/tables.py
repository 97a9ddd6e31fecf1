"""Sky coverage: the area that is sensitive to each amplitude."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, aligned, load, load_record, splat, store, total
from sensmap.compiled.threads import run_in_threads
from sensmap.coverage.hdus import Columns
from sensmap.coverage.histogram import AreaHistogram, step_columns
from sensmap.coverage.response import ResponseMatrix
from sensmap.errors import SensmapError
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.maps.selection import Selection, detection_probability, fitted_probit, pass_probability
from sensmap.sky.pixel_areas import PixelArea
from sensmap.theory.normal import normal_cdf

_ROWS_PER_DECADE = 10
# Rows are added until interpolating a probability column errs by less than this share of the
# total area, and by less than 0.5% of its own value.
_SMOOTH_TOLERANCE, _MOST_HALVINGS = 5e-4, 12
_PIXELS_AT_ONCE = 2**19
_RESPONSE_PER_DECADE = 40


def coverage_table(
    limits: Mapping[str, NDArray[np.floating]],
    pixel_area: PixelArea,
    sums: PixelKinds | None,
    threads: int | None = 1,
) -> Columns:
    """The columns S, AREA_<name> for each image of `limits`, AREA_PROB and AREA_TRUE, in deg².

    Limits that are not positive and finite mean no data. Without `sums`, the last two columns are
    left out.
    """
    height, width = next(iter(limits.values())).shape
    step = max(_PIXELS_AT_ONCE // width, 1)

    def of_band(start: int) -> list[AreaHistogram]:
        band = slice(start, min(start + step, height))
        area = pixel_area(band)
        return [AreaHistogram.of_pixels(image[band], area) for image in limits.values()]

    bands = run_in_threads(of_band, range(0, height, step), threads)
    merged = map(AreaHistogram.merge, zip(*bands, strict=True))
    return histogram_table(dict(zip(limits, merged, strict=True)), sums)


def histogram_table(histograms: Mapping[str, AreaHistogram], sums: PixelKinds | None) -> Columns:
    """`coverage_table`, for a sky that is already summed by limit."""
    limits = np.concatenate([histogram.highest for histogram in histograms.values()])
    if len(limits) == 0:
        raise SensmapError("no pixel has a limit")
    if sums is None:
        return step_columns(histograms, log_grid(limits.min() / 10, limits.max() * 2))
    smooth = smooth_areas(sums)
    table = step_columns(histograms, smooth.amplitudes)
    return table | smooth.columns(table["S"])


def log_grid(low: float, high: float, per_decade: int = _ROWS_PER_DECADE) -> NDArray[np.float64]:
    """Round powers of ten that span `low` to `high`."""
    first, last = np.floor(np.log10(low) * per_decade), np.ceil(np.log10(high) * per_decade)
    return 10 ** (np.arange(first, last + 1, dtype=float) / per_decade)


@dataclass(frozen=True, eq=False)
class SmoothAreas:
    """AREA_PROB and AREA_TRUE, (2, amplitude), on a grid that is fine enough to interpolate."""

    amplitudes: NDArray[np.float64]
    areas: NDArray[np.float64]

    def columns(self, rows: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
        return {
            name: np.interp(rows, self.amplitudes, area)
            for name, area in zip(("AREA_PROB", "AREA_TRUE"), self.areas, strict=True)
        }


def amplitude_range(sums: PixelKinds) -> tuple[float, float]:
    """From where only noise is detected, to where everything is."""
    limits = sums.selection.limit
    return float(limits.min()) / 1000, float(limits.max()) * 20


def smooth_areas(sums: PixelKinds) -> SmoothAreas:
    """Sum the pass and detection probabilities over the sky, bisecting where they bend."""
    (kinds, weights), whole = sums.vectors(), sums.area.sum()
    scale = whole / weights.sum(dtype=float)

    def evaluate(amplitudes: NDArray) -> NDArray:
        """Rows of the amplitudes and of the two areas."""
        points = np.empty((3, len(amplitudes)))
        _sum_probabilities(kinds, weights, amplitudes, points[1:])
        points[0], points[1:] = amplitudes, points[1:] * scale
        return points

    found = [evaluate(log_grid(*amplitude_range(sums)))]
    low, high = found[0][:, :-1], found[0][:, 1:]
    while low.size and len(found) <= _MOST_HALVINGS:
        straight = (low + high) / 2
        found.append(middle := evaluate(straight[0]))
        # Halving a gap quarters the error. A sharp step could hide at its very middle.
        error = np.abs(middle - straight) / 4
        allowed = (0.005 * middle).clip(1e-6 * whole, _SMOOTH_TOLERANCE * whole)
        coarse = ((error > allowed) | (high - low > 0.1 * whole))[1:].any(axis=0)
        low = np.hstack([low[:, coarse], middle[:, coarse]])
        high = np.hstack([middle[:, coarse], high[:, coarse]])
    points = np.hstack(found)
    points = points[:, np.argsort(points[0])]
    return SmoothAreas(points[0], np.fmin(np.maximum.accumulate(points[1:], axis=1), whole))


@kernel
def _sum_probabilities(kinds: NDArray, weights: NDArray, amplitudes: NDArray, out: NDArray) -> None:
    for row in range(len(amplitudes)):
        amplitude = splat(amplitudes[row])
        passed = detected = 0.0
        for vector in range(len(kinds)):
            pixels, area = load_record(kinds, vector, Selection), load(weights, vector)
            passed += total(area * pass_probability(pixels, amplitude))
            detected += total(area * detection_probability(pixels, amplitude))
        out[0, row], out[1, row] = passed, detected


def response_matrix(sums: PixelKinds) -> ResponseMatrix:
    """The measurement model, summed over the sky."""
    sums = PixelKinds.of_pixels(sums.parameters, sums.area, coarsen=3)
    faintest, brightest = amplitude_range(sums)
    true = log_grid(faintest, brightest, _RESPONSE_PER_DECADE)
    centres = log_grid(faintest * 100, brightest * 2, _RESPONSE_PER_DECADE)
    half_bin = 10 ** (0.5 / _RESPONSE_PER_DECADE)
    edges = np.append(centres / half_bin, centres[-1] * half_bin)
    area = np.zeros((len(true), len(centres)))
    work = aligned(2, len(edges), WIDTH)
    _sum_response(*sums.vectors(), true, edges, work, area)
    return ResponseMatrix(true, edges, area * sums.area.sum())


@kernel
def _sum_response(
    kinds: NDArray, weights: NDArray, true: NDArray, edges: NDArray, work: NDArray, out: NDArray
) -> None:
    for vector in range(len(kinds)):
        pixels = load_record(kinds, vector, Selection)
        for column in range(out.shape[1]):
            passing = splat(0)
            for part in range(8):
                fitted = edges[column] + (edges[column + 1] - edges[column]) * (part + 0.5) / 8
                passing += pass_probability(pixels, splat(fitted))
            store(work, (0, column), passing)
        for row in range(len(true)):
            amplitude, found = splat(true[row]), splat(1e-35)
            # A processor overlaps many more rounds of short loops than of one long one.
            for edge in range(len(edges)):
                store(work, (1, edge), fitted_probit(pixels, amplitude, splat(edges[edge]))[0])
            for edge in range(len(edges)):
                store(work, (1, edge), normal_cdf(-load(work, (1, edge))))
            for column in range(out.shape[1]):
                within = np.fmax(load(work, (1, column)) - load(work, (1, column + 1)), 0)
                within *= load(work, (0, column))
                store(work, (1, column), within)
                found += within
            scale = load(weights, vector) * detection_probability(pixels, amplitude) / found
            for column in range(out.shape[1]):
                out[row, column] += total(scale * load(work, (1, column)))
