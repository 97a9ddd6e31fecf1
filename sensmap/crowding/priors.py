"""Source counts as a prior on the amplitude, and the detections that they predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
from numpy.typing import ArrayLike, NDArray

from sensmap.astropy_types import amplitude, in_unit
from sensmap.errors import SensmapError

Floats = NDArray[np.floating]

SLOPE_RANGE = (0.0, 6.0)
# N(>S) is tabulated at this step in ln S, over twelve decades above the faint bound.
_STEP = 0.002
_STEPS = round(12 * np.log(10) / _STEP)
# A table is continued with its mean slope over this much of ln S at either end.
_END_SPAN = np.log(2)
_PER_AREA = u.deg**-2
_PER_AREA_AND_FLUX = _PER_AREA / (u.erg / u.cm**2 / u.s)


@dataclass(frozen=True, eq=False)
class Prior:
    """Source counts dN/dS, which are zero below `faint_bound`.

    Amplitudes are in the map's most physical quantity: flux, else rate, else counts. One that is a
    `Quantity` must be a flux. Make a prior with `power_law`, `differential` or `cumulative`.

    Attributes
    ----------
    in_cells
        The sources in narrow cells of equal width in ln S, from the faint bound up.
    is_per_deg2
        Whether those are real numbers of sources, as an expected number of detections needs.

    Examples
    --------
    >>> prior = Prior.power_law(2.5, faint_bound=1e-16, above=(1e-14, 100))
    >>> round(float(prior.above(1e-15)))
    3162
    """

    faint_bound: float
    in_cells: Floats
    description: str
    is_per_deg2: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.in_cells.sum() < np.inf:
            raise SensmapError(
                f"prior {self.description}: has no finite number of sources above the faint "
                f"bound, {self.faint_bound:.3g}; check its units"
            )

    def __repr__(self) -> str:
        return f"<Prior: {self.description}, from {self.faint_bound:.3g} up>"

    @classmethod
    def power_law(
        cls, slope: float, *, faint_bound: float, above: tuple[float, float] | None = None
    ) -> "Prior":
        """dN/dS ∝ S^−slope. With `above` = (S, N), there are N sources per deg² above S."""
        faint_bound = _flux(faint_bound)
        above = above and (_flux(above[0]), in_unit(above[1], "a number of sources", _PER_AREA))
        if not SLOPE_RANGE[0] <= slope <= SLOPE_RANGE[1]:
            raise SensmapError(f"slope is that of dN/dS = S^-slope, from 0 to 6; got {slope:g}")
        log_s = midpoints(log_edges(faint_bound))
        pivot, number = (faint_bound, 1.0) if above is None else above
        if above is not None and not (slope > 1 and 0 < min(above) <= max(above) < np.inf):
            raise SensmapError("number-above needs a positive S and N, and a slope above 1")
        scale = 1.0 if above is None else number * (slope - 1)
        in_cells = scale * _STEP * np.exp((1 - slope) * (log_s - np.log(pivot)))
        return cls(faint_bound, in_cells, f"dN/dS = S^-{slope:g}", above is not None)

    @classmethod
    def differential(
        cls, amplitudes: ArrayLike, dn_ds: ArrayLike, *, faint_bound: float, name: str = "table"
    ) -> "Prior":
        """Tabulated dN/dS per deg²: a power law between rows, and continued past the ends.

        A first or last row of zero ends the counts at its neighbour.
        """
        faint_bound, dn_ds = _flux(faint_bound), in_unit(dn_ds, "dn_ds", _PER_AREA_AND_FLUX)
        log_s = midpoints(log_edges(faint_bound))
        density = _interpolate(*_sorted_rows(amplitudes, dn_ds, name), log_s)
        return cls(faint_bound, density * np.exp(log_s) * _STEP, name)

    @classmethod
    def cumulative(
        cls, amplitudes: ArrayLike, n_above: ArrayLike, *, faint_bound: float, name: str = "table"
    ) -> "Prior":
        """Tabulated N(>S) per deg², interpolated and continued as in `differential`."""
        faint_bound, n_above = _flux(faint_bound), in_unit(n_above, "n_above", _PER_AREA)
        log_s, numbers = _sorted_rows(amplitudes, n_above, name)
        if np.any(np.diff(numbers) > 1e-9 * numbers[1:]):
            raise SensmapError(f"{name}: a cumulative number must fall towards bright sources")
        kept = numbers > 0
        above = _interpolate(log_s[kept], numbers[kept], log_edges(faint_bound))
        return cls(faint_bound, np.fmax(-np.diff(above), 0), name)

    @cached_property
    def _above(self) -> Floats:
        return np.append(np.cumsum(self.in_cells[::-1])[::-1], 0)

    @property
    def log_range(self) -> tuple[float, float]:
        """ln S at the faint bound, and where the tabulation ends."""
        return np.log(self.faint_bound), np.log(self.faint_bound) + _STEPS * _STEP

    @property
    def converges(self) -> bool:
        """Whether the number of bright sources is finite, which takes a slope above about 1.2."""
        return bool(self._above[_STEPS * 11 // 12] <= 0.01 * self._above[_STEPS // 12])

    def above(self, amplitudes: ArrayLike) -> Floats:
        """N(>S)."""
        return self.above_log(np.log(np.maximum(_flux(amplitudes), self.faint_bound)))

    def density(self, amplitudes: ArrayLike) -> Floats:
        """dN/dS."""
        amplitudes = _flux(amplitudes)
        held = np.maximum(amplitudes, self.faint_bound)
        per_log = np.interp(np.log(held), midpoints(log_edges(self.faint_bound)), self.in_cells)
        return np.where(held > amplitudes, 0, per_log / (_STEP * held))

    def above_log(self, log_s: Floats) -> Floats:
        """`above` of ln S. The even step makes this a look-up, with no search."""
        place = np.clip((log_s - self.log_range[0]) / _STEP, 0, _STEPS - 1e-6)
        cell = np.fmax(place, 0).astype(np.intp)
        return self._above[cell] - (place - cell) * self.in_cells[cell]

    def amplitude_with(self, above: Floats) -> Floats:
        """The inverse of `above`."""
        return np.exp(np.interp(-above, -self._above, log_edges(self.faint_bound)))


def _flux(value: Any) -> Any:
    return amplitude(value, None, "a prior's amplitude")


def log_edges(faint_bound: float) -> Floats:
    if not 1e-30 < faint_bound < 1e30:
        raise SensmapError(f"faint-bound must be a positive flux; got {faint_bound:g}")
    return np.log(faint_bound) + _STEP * np.arange(_STEPS + 1)


def midpoints(edges: Floats) -> Floats:
    return (edges[1:] + edges[:-1]) / 2


def _sorted_rows(amplitudes: ArrayLike, values: ArrayLike, name: str) -> tuple[Floats, Floats]:
    amplitudes, values = np.asarray(_flux(amplitudes), float), np.asarray(values, float)
    if amplitudes.ndim != 1 or amplitudes.shape != values.shape:
        raise SensmapError(f"{name}: needs one number of sources for each amplitude")
    bad = np.flatnonzero(~((amplitudes > 0) & (values >= 0) & np.isfinite(amplitudes + values)))
    if len(bad):
        raise SensmapError(f"{name}: row {bad[0] + 1} is not a flux with a number of sources")
    order = np.argsort(amplitudes)
    if np.count_nonzero(values) < 2 or np.any(np.diff(amplitudes[order]) == 0):
        raise SensmapError(f"{name}: needs two rows or more with sources, and each flux once")
    return np.log(amplitudes[order]), values[order]


def _interpolate(log_s: Floats, values: Floats, wanted: Floats) -> Floats:
    """Power laws through the positive rows and beyond. Zeros at an end cut the law off there."""
    knots, logs = log_s[values > 0], np.log(values[values > 0])
    span = min(_END_SPAN, knots[-1] - knots[0])
    faint_slope = (np.interp(knots[0] + span, knots, logs) - logs[0]) / span
    bright_slope = (logs[-1] - np.interp(knots[-1] - span, knots, logs)) / span
    below, beyond = np.fmin(wanted - knots[0], 0), np.fmax(wanted - knots[-1], 0)
    log_values = np.interp(wanted, knots, logs) + faint_slope * below + bright_slope * beyond
    ended = ((below < 0) & (values[0] == 0)) | ((beyond > 0) & (values[-1] == 0))
    return np.where(ended, 0, np.exp(np.fmin(log_values, 600)))
