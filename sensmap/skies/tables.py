"""What many skies measure, as tables beside what the map promises."""

from collections.abc import Mapping

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.response import ResponseMatrix
from sensmap.maps.curves import Curve
from sensmap.skies.trials import Outcomes

_BINS_PER_DECADE = 10
# A completeness is measured by a parabola through the sources within this of the limit, in ln S.
_WINDOW = 0.25
# A row of the response takes its fitted amplitudes from at least this many entries.
_FEWEST_ENTRIES = 300


def completeness_table(
    outcomes: Outcomes,
    promised: Mapping[str, ResponseMatrix],
    area: float,
    *,
    clusters: bool = False,
) -> Table:
    """By true amplitude, beside each of the `promised` responses over this `area`."""
    rows = outcomes.is_cluster == clusters
    true, fitted = outcomes.true[rows].astype(float), outcomes.fitted[rows]
    is_found = np.isfinite(fitted)
    edges, bins = _binned(true, _BINS_PER_DECADE // 2 if clusters else _BINS_PER_DECADE)

    def summed(values: NDArray | None) -> NDArray:
        return np.bincount(bins, values, len(edges) - 1)

    number, found = summed(None), summed(is_found)
    share, error = _share(found, number)
    table = Table({"S_LO": edges[:-1], "S_HI": edges[1:], "N_TRUE": number})
    table.update({"COMPLETENESS": share, "COMPLETENESS_ERR": error})
    log_bias = {"FLUX_BIAS": (summed(np.log(np.where(is_found, fitted / true, 1))), found)}
    for name, response in promised.items():
        log_true, log_edges = np.log(response.true), np.log(response.fitted_edges)
        own = np.fmax(response.area - response.area[0], 0)  # without the noise
        detected = own.sum(axis=1)
        excess = own @ ((log_edges[1:] + log_edges[:-1]) / 2) - detected * log_true
        chances = summed(np.interp(np.log(true), log_true, detected / area))
        table[name] = chances / np.fmax(number, 1)
        if name == "PROMISED":
            sums = summed(np.interp(np.log(true), log_true, excess / area, right=0))
            log_bias["PROMISED_BIAS"] = sums, chances
    for name, (sums, weights) in log_bias.items():
        table[name] = np.where(weights > 0, np.exp(sums / np.fmax(weights, 1e-30)), np.nan)
    table["EXTENDED"] = summed(outcomes.is_extended[rows]) / np.fmax(number, 1)
    return table[number > 0]


def purity_table(outcomes: Outcomes) -> Table:
    """By fitted amplitude: the share of the entries that belong to a source."""
    edges, bins = _binned(outcomes.entries.astype(float), _BINS_PER_DECADE)
    number = np.bincount(bins, None, len(edges) - 1)
    share, error = _share(np.bincount(bins, ~outcomes.is_spurious, len(edges) - 1), number)
    columns = {"S_LO": edges[:-1], "S_HI": edges[1:], "N_ENTRIES": number}
    return Table(columns | {"PURITY": share, "PURITY_ERR": error})[number > 0]


def curve_table(outcomes: Outcomes, limits: Mapping[Curve, NDArray]) -> Table:
    """For each `C` curve, the share of the sources at their own pixel's limit that were found."""
    is_point, rows = ~outcomes.is_cluster, []
    for curve, image in limits.items():
        offset = np.log(outcomes.true[is_point] / image.reshape(-1)[outcomes.pixel[is_point]])
        near = np.abs(offset) < _WINDOW
        measured = measured_at_zero(offset[near], np.isfinite(outcomes.fitted[is_point][near]))
        rows.append((curve.name, int(near.sum()), curve.percent / 100, *measured))
    return Table(rows=rows, names=("CURVE", "N_TRUE", "PROMISED", "MEASURED", "ERROR"))


def measured_at_zero(offsets: NDArray, is_found: NDArray[np.bool_]) -> tuple[float, float]:
    """The share that is found where the offset is zero, and its error."""
    if len(offsets) < 20:
        return np.nan, np.nan
    weights = np.linalg.pinv(np.vander(offsets.astype(float), 3))[-1]
    share = float(np.clip(weights @ is_found, 0, 1))
    return share, float(np.sqrt(weights @ weights * max(share * (1 - share), 1 / len(offsets))))


def measured_response(outcomes: Outcomes, like: ResponseMatrix, area: float) -> ResponseMatrix:
    """The point sources' response, on the amplitudes of `like` and with its noise.

    Where sources are few, a row also takes those of its neighbours, scaled to its own amplitude.
    """
    is_point = ~outcomes.is_cluster
    order = np.argsort(outcomes.true[is_point])
    log_true, log_fitted = (
        np.log(a[is_point][order], dtype=float) for a in (outcomes.true, outcomes.fitted)
    )
    is_found, log_edges = np.isfinite(log_fitted), np.log(like.fitted_edges)
    found_true, ratios = log_true[is_found], (log_fitted - log_true)[is_found]
    step, found_below = log_edges[1] - log_edges[0], np.append(0, np.cumsum(is_found))
    response = np.zeros_like(like.area)
    for row, centre in enumerate(np.log(like.true) if len(ratios) else ()):
        first, last = _around(log_true, centre, step, _FEWEST_ENTRIES)
        if centre < log_true[0] or found_below[last] == found_below[first]:
            continue
        share = (found_below[last] - found_below[first]) / (last - first)
        near = slice(*_around(found_true, centre, step, _FEWEST_ENTRIES))
        # Below the limit, an entry's fitted amplitude hardly follows the true one.
        follows = np.clip(1.5 * share, 0, 1)
        fitted = found_true[near] + ratios[near] + follows * (centre - found_true[near])
        shape = np.histogram(fitted.clip(*log_edges[[0, -1]]), log_edges)[0]
        response[row] = share * area * shape / shape.sum()
    noise = like.area[0] * (1 - response.sum(axis=1, keepdims=True) / area)
    return ResponseMatrix(like.true, like.fitted_edges, response + noise)


def _around(values: NDArray, centre: float, width: float, fewest: int) -> tuple[int, int]:
    """The range of sorted values within `width` about a centre, widened evenly to the `fewest`."""
    while True:
        first, last = np.searchsorted(values, [centre - width / 2, centre + width / 2])
        if last - first >= min(fewest, len(values)):
            return int(first), int(last)
        width *= 1.3


def _binned(values: NDArray, per_decade: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    steps = np.floor(np.log10(values) * per_decade).astype(np.int64)
    first, last = (steps.min(), steps.max()) if len(steps) else (0, 0)
    return 10 ** (np.arange(first, last + 2) / per_decade), steps - first


def _share(some: NDArray, number: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """With a binomial error that does not vanish at none or all."""
    tempered = (some + 0.5) / (number + 1)
    return some / np.fmax(number, 1), np.sqrt(tempered * (1 - tempered) / np.fmax(number, 1))
