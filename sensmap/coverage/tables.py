"""Sky coverage: the area that is sensitive to each amplitude."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, load, load_record, splat, store, total
from sensmap.coverage.response import ResponseMatrix
from sensmap.errors import SensmapError
from sensmap.maps.limits import PixelArea
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.maps.selection import Selection, detection_probability, fitted_probit, pass_probability
from sensmap.theory.normal import normal_cdf

# Rows lie at every 0.25% of each curve's area, so that interpolation errs by less than that.
_QUANTILES = np.linspace(0, 1, 401)
_QUANTILE_SAMPLE = 30_000
_ROWS_PER_DECADE = 10
# Rows are added until interpolating a probability column errs by less than this share of the
# total area, and by less than 0.5% of its own value.
_SMOOTH_TOLERANCE = 5e-4
_PIXELS_AT_ONCE = 2**20
_TABLE_SHIFT = 12
_BITS_OF_INFINITY = 0x7F800000
_RESPONSE_PER_DECADE = 40


def coverage_table(
    limits: Mapping[str, NDArray[np.floating]], pixel_area: PixelArea, sums: PixelKinds | None
) -> dict[str, NDArray[np.float64]]:
    """The columns S, AREA_<name> for each image of `limits`, AREA_PROB and AREA_TRUE, in deg².

    Limits that are not positive and finite mean no data. Without `sums`, the last two columns are
    left out.
    """
    rows = np.concatenate([step_rows(image) for image in limits.values()])
    if len(rows) == 0:
        raise SensmapError("no pixel has a limit")
    smooth = None if sums is None else smooth_areas(sums)
    ends = [rows.min() / 10, rows.max() * 2]
    rows = np.concatenate([rows, log_grid(*ends) if smooth is None else smooth.amplitudes])
    rows = np.unique(rows.astype(np.float32))
    table = {"S": rows.astype(float)}
    table |= {f"AREA_{name}": area for name, area in _step_areas(limits, pixel_area, rows).items()}
    return table if smooth is None else table | smooth.columns(table["S"])


def step_rows(limits: NDArray[np.floating]) -> NDArray[np.float32]:
    """The amplitudes at which the area under these limits needs a row."""
    flat = limits.reshape(-1)
    count, ends = 0, np.array([np.inf, 0], np.float32)
    for start in range(0, len(flat), _PIXELS_AT_ONCE):
        count += _count_valid(_bits(flat[start : start + _PIXELS_AT_ONCE]), _bits(ends))
    if count == 0:
        return np.empty(0, np.float32)
    # A stride that shares no factor with the width visits every column.
    stride = max(count // _QUANTILE_SAMPLE, 1)
    while np.gcd(stride, limits.shape[-1]) > 1:
        stride += 1
    sample = np.sort(np.concatenate([_valid(flat[::stride]), ends]).astype(np.float32))
    picks = (_QUANTILES * (len(sample) - 1)).astype(int)
    # Where many pixels share a limit the area jumps, and a row just below marks the jump's foot.
    tied = np.searchsorted(sample, sample[picks], "right") - np.searchsorted(sample, sample[picks])
    jumps = sample[picks[(tied > 5e-4 * len(sample)) | (picks == 0)]]
    return np.concatenate([sample[picks], jumps * np.float32(1 - 2**-21)])


def _valid(values: NDArray) -> NDArray:
    return values[(values > 0) & (values < np.inf)]


def _bits(values: NDArray) -> NDArray[np.int32]:
    """Positive floats sort as their bits do."""
    return np.ascontiguousarray(values, np.float32).reshape(-1).view(np.int32)


@kernel
def _count_valid(bits: NDArray, ends: NDArray) -> int:
    """Also widen `ends` to the lowest and the highest of them."""
    count, low, high = 0, ends[0], ends[1]
    for pixel in range(len(bits)):
        is_valid = (bits[pixel] > 0) & (bits[pixel] < _BITS_OF_INFINITY)
        count += is_valid
        low, high = (
            min(low, bits[pixel] if is_valid else _BITS_OF_INFINITY),
            max(high, bits[pixel] * is_valid),
        )
    ends[0], ends[1] = low, high
    return count


def log_grid(low: float, high: float, per_decade: int = _ROWS_PER_DECADE) -> NDArray[np.float64]:
    """Round powers of ten that span `low` to `high`."""
    first, last = np.floor(np.log10(low) * per_decade), np.ceil(np.log10(high) * per_decade)
    return 10 ** (np.arange(first, last + 1, dtype=float) / per_decade)


def _step_areas(
    limits: Mapping[str, NDArray], pixel_area: PixelArea, rows: NDArray[np.float32]
) -> dict[str, NDArray[np.float64]]:
    """For each image, the area of the pixels whose limit is at most each row."""
    # The leading bits index a table of first guesses.
    bits = _bits(rows)
    starts = np.arange(bits[0], bits[-1] + 1, 1 << _TABLE_SHIFT, dtype=np.int32)
    first_rows = np.searchsorted(bits, starts).astype(np.uint32)
    histograms = {name: np.zeros(len(rows)) for name in limits}
    height, width = next(iter(limits.values())).shape
    step = max(_PIXELS_AT_ONCE // width, 1)
    for start in range(0, height, step):
        band = slice(start, min(start + step, height))
        area = np.ascontiguousarray(pixel_area(band), float).reshape(-1)
        for name, image in limits.items():
            _add_to_histogram(_bits(image[band]), area, bits, first_rows, histograms[name])
    return {name: np.cumsum(histogram) for name, histogram in histograms.items()}


@kernel
def _add_to_histogram(
    values: NDArray, area: NDArray, rows: NDArray, first_rows: NDArray, histogram: NDArray
) -> None:
    for pixel in range(len(values)):
        value = values[pixel]
        if rows[0] <= value <= rows[-1]:
            row = first_rows[np.uint32(value - rows[0]) >> _TABLE_SHIFT]
            row += rows[row] < value  # Usually enough, and without a branch to guess wrong.
            while rows[row] < value:
                row += 1
            histogram[row] += area[pixel]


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
    kinds, weights = sums.vectors()
    scale = sums.area.sum() / weights.sum(dtype=float)

    def evaluate(amplitudes: NDArray) -> NDArray:
        areas = np.empty((2, len(amplitudes)))
        _sum_probabilities(kinds, weights, amplitudes, areas)
        return areas * scale

    amplitudes = log_grid(*amplitude_range(sums))
    areas = evaluate(amplitudes)
    gaps = np.arange(len(amplitudes) - 1)
    for _ in range(12):
        middles = (amplitudes[gaps] + amplitudes[gaps + 1]) / 2
        exact, ends = evaluate(middles), (areas[:, gaps], areas[:, gaps + 1])
        # Halving a gap quarters the error. A sharp step could hide at its very middle.
        error = np.abs(exact - (ends[0] + ends[1]) / 2) / 4
        allowed = np.clip(
            0.005 * exact, 1e-6 * sums.area.sum(), _SMOOTH_TOLERANCE * sums.area.sum()
        )
        coarse = ((error > allowed) | (ends[1] - ends[0] > 0.1 * sums.area.sum())).any(axis=0)
        amplitudes = np.insert(amplitudes, gaps + 1, middles)
        areas = np.insert(areas, gaps + 1, exact, axis=1)
        left_halves = (gaps + np.arange(len(gaps)))[coarse]
        gaps = np.sort(np.concatenate([left_halves, left_halves + 1]))
        if len(gaps) == 0:
            break
    return SmoothAreas(amplitudes, np.fmin(np.maximum.accumulate(areas, axis=1), sums.area.sum()))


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
    work = np.empty((2, len(centres), WIDTH), np.float32)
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
            above = normal_cdf(-fitted_probit(pixels, amplitude, splat(edges[0]))[0])
            for column in range(out.shape[1]):
                beyond = normal_cdf(-fitted_probit(pixels, amplitude, splat(edges[column + 1]))[0])
                within = np.fmax(above - beyond, 0) * load(work, (0, column))
                store(work, (1, column), within)
                above, found = beyond, found + within
            scale = load(weights, vector) * detection_probability(pixels, amplitude) / found
            for column in range(out.shape[1]):
                out[row, column] += total(scale * load(work, (1, column)))
