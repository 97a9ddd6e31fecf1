"""Source counts: direct sums of 1/Ω, and unbinned power-law fits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from sensmap.coverage.curves import AreaCurve
from sensmap.population.fitting import N_SAMPLES, ONE_SIGMA, Fit, Interval, best_fit
from sensmap.population.flux_response import FluxResponse
from sensmap.population.goodness import Goodness, of_counts
from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Axis, Floats, cells
from sensmap.population.power_laws import PowerLaws
from sensmap.population.problem import scale_rows
from sensmap.population.sampling import with_errors

#: A flux of exactly S counts as at or above S, however the logarithms round.
ROUNDING_DEX = 1e-12
#: The gain in 2 ln L that calls for a break. One in twenty single power laws gains more.
BREAK_GAIN = 6.0

_STEP_DEX = 0.01
# How far past the brightest source the model runs.
_BRIGHT_MARGIN_DEX = 4
_LEAST_WEIGHT, _NEGLIGIBLE = 0.05, 1e-10


def foot_of(curve: AreaCurve, share: float) -> float:
    """The log flux at which the area first reaches a share of that at twice the flux.

    Below it, a slight error in a flux or a limit changes the area many times. The whole area is no
    yardstick, since a deep field may be a ten-thousandth of it.
    """
    log_flux = np.union1d(
        curve.log_flux, np.arange(curve.log_flux[0], curve.log_flux[-1], _STEP_DEX / 10)
    )
    area, further = (curve.area(log_flux + shift) for shift in (0, np.log10(2)))
    return float(log_flux[np.argmax((area > 0) & (area >= share * further))]) - ROUNDING_DEX


def poisson_interval(total: Floats, variance: Floats, empty_weight: Floats) -> Interval:
    """Garwood's interval for a weighted count, as for the equal weights of the same variance.

    `empty_weight` is what one event would have weighed where there is none.
    """
    weight = np.divide(variance, total, out=empty_weight.copy(), where=total > 0)
    number = np.divide(total, weight, out=np.zeros_like(total), where=total > 0)
    low = np.where(number > 0, special.gammaincinv(number, ONE_SIGMA[0]) * weight, 0)
    return Interval(low, total, special.gammaincinv(number + 1, ONE_SIGMA[2]) * weight)


def direct_sum(
    log_flux: Floats, curve: AreaCurve, lows: Floats, highs: Floats
) -> tuple[NDArray[np.intp], Interval]:
    """The number of sources in each range of log flux, and their Σ 1/Ω in deg⁻²."""
    ordered = np.sort(log_flux)
    first, last = np.searchsorted(ordered + ROUNDING_DEX, [lows, highs])
    weights = 1 / curve.area(ordered)
    # Summed from the bright end, so that a huge weight at the faint end spoils nothing else.
    above = [np.append(np.cumsum(weights[::-1] ** power)[::-1], 0) for power in (1, 2)]
    total, variance = (sums[first] - sums[last] for sums in above)
    area = curve.area(np.where(np.isfinite(highs), (lows + highs) / 2, lows))
    empty_weight = np.divide(1, area, out=np.full_like(area, np.nan), where=area > 0)
    return last - first, poisson_interval(total, variance, empty_weight)


@dataclass(frozen=True, eq=False)
class CountsFit:
    """A power law fitted to fluxes. Its density is per deg² and dex, at the nodes of `axis`.

    `break_gain` is what a break adds to 2 ln L, where the data had to decide on one. `rival` is
    the law that lost, with its weight, if that is enough to matter.
    """

    fit: Fit
    axis: Axis
    log_pivot: float
    goodness: Goodness
    break_gain: float | None = None
    rival: tuple[Fit, float] | None = None

    @property
    def model(self) -> str:
        return "broken" if "log_break" in self.fit.problem.bounds else "single"

    def between(self, lows: Floats, highs: Floats) -> Interval:
        """Sources per deg² in each range of log flux."""
        steps = Axis(self.axis.knots, binned=True)
        sums = (steps.shares(lows, highs) * steps.widths) @ self.axis.matrix(steps.points)
        if self.rival is None:
            return self.fit.interval(sums)
        # A band that took the choice of law for certain would be too narrow.
        (rival, weight), draws = self.rival, []
        for fit, share in ((self.fit, 1 - weight), (rival, weight)):
            points = fit.gaussian_draws(0) if fit.samples is None else fit.samples
            draws.append(fit.sums_at(sums, points[: round(share * N_SAMPLES)]))
        return self.fit.summary(np.vstack(draws), sums @ self.fit.density)


class _Binned(NamedTuple):
    """A catalogue in narrow bins of measured flux, which are all that a fit looks at."""

    likelihood: Likelihood
    per_bin: sparse.csr_array
    noise: Floats | None
    seen: Floats


def fit_counts(
    log_flux: Floats,
    selection: AreaCurve | FluxResponse,
    *,
    broken: bool | None,
    log_faint_bound: float,
) -> CountsFit:
    """Fit dN/dS ∝ S^−slope from `log_faint_bound` up, with a break if asked or, for None, needed.

    With an area curve, the law is that of the fluxes as measured. With a response it is that of
    the true fluxes, and the number of noise-only detections is fitted beside it.
    """
    faint, bright = np.floor(log_faint_bound) - 2, np.ceil(log_flux.max()) + _BRIGHT_MARGIN_DEX
    axis = Axis(cells(faint, bright, _STEP_DEX).knots)
    if isinstance(selection, FluxResponse):
        data = _folded(log_flux, selection, axis, cells(log_faint_bound, bright, _STEP_DEX))
    else:
        data = _exact(log_flux, selection, axis, cells(log_faint_bound, bright, _STEP_DEX / 10))
    laws = PowerLaws(log_flux, axis, data.likelihood, folded=isinstance(selection, FluxResponse))
    log_pivot = laws.log_pivot
    fit = with_errors(
        best_fit(laws.single() if broken is False else laws.broken(), data.likelihood)
    )
    if broken is not None:
        return CountsFit(fit, axis, log_pivot, of_counts(fit, *data[1:]))
    # The plain law is the one to beat: a free slope below the limit would mimic a break at it.
    single = best_fit(laws.single(), data.likelihood)
    gain = max(2 * (single.cost - fit.cost), 0.0)
    # The odds go as the likelihood, and are even where the choice changes.
    weight = float(special.expit(-abs(gain - BREAK_GAIN) / 2))
    if gain <= BREAK_GAIN or weight > _LEAST_WEIGHT:
        if laws.log_unseen is not None:
            single = best_fit(laws.single_where_seen(), data.likelihood)
        single = with_errors(single)
    fit, loser = (fit, single) if gain > BREAK_GAIN else (single, fit)
    rival = (loser, weight) if weight > _LEAST_WEIGHT else None
    return CountsFit(fit, axis, log_pivot, of_counts(fit, *data[1:]), gain, rival)


def _exact(log_flux: Floats, curve: AreaCurve, axis: Axis, steps: Axis) -> _Binned:
    at_steps = axis.matrix(steps.points)
    per_bin = scale_rows(at_steps, curve.area(steps.points) * steps.widths)
    seen = np.bincount(steps.locate(log_flux)[0][0], minlength=len(steps.points)).astype(float)
    likelihood = Likelihood(at_steps[seen > 0], per_bin.sum(axis=0), None, seen[seen > 0])
    return _Binned(likelihood, per_bin, None, seen)


def _folded(log_flux: Floats, response: FluxResponse, axis: Axis, true: Axis) -> _Binned:
    sampled = response.sampled(true)
    # The far tails of the scatter would only slow the fit down.
    areas = sampled.areas * (sampled.areas > _NEGLIGIBLE * sampled.areas.max(axis=0))
    per_bin = sparse.csr_array(areas.T * true.widths) @ axis.matrix(true.points)
    seen = np.bincount(sampled.bins(log_flux), minlength=per_bin.shape[0]).astype(float)
    noise = None if sampled.noise is None else sampled.noise[seen > 0]
    likelihood = Likelihood(
        per_bin[seen > 0], per_bin.sum(axis=0), noise, seen[seen > 0], sampled.blank_noise
    )
    return _Binned(likelihood, per_bin, sampled.noise, seen)
