"""logN-logS: the direct sums and the fit of one catalogue, as a table."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.reading import Catalogue
from sensmap.coverage.coverage import PLAIN, Coverage
from sensmap.coverage.curves import AreaCurve
from sensmap.errors import SensmapError
from sensmap.population.counts import (
    BREAK_GAIN,
    ROUNDING_DEX,
    CountsFit,
    direct_sum,
    fit_counts,
    foot_of,
)
from sensmap.population.flux_response import FluxResponse
from sensmap.population.likelihood import Fate
from sensmap.population.matching import (
    fitted_flux_curve,
    log_fluxes,
    log_min_flux,
)
from sensmap.population.mesh import cells
from sensmap.population.report import Report, interval_columns

#: The models, and the fewest sources that each can be fitted to.
MODELS = {"broken": 20, "single": 3, "none": 0}
_BROKEN = {"broken": True, "single": False, "either": None}
# The default faint bound, in dex below the flux at half the area.
_FAINT_DEX = 3
# Nothing is used where the area is under this share of that at twice the flux. A fit that takes
# fluxes as exact starts higher, since it has no term for those that scatter below the limit.
_FOOT, _EXACT_FOOT = 0.05, 0.25


@dataclass(frozen=True)
class CountsOptions:
    """The options of `sensmap.lognlogs` that say how sources are counted and fitted."""

    flux_column: str
    min_flux: float | None
    curve: str | None
    limit_column: str | None
    model: str | None
    response: bool
    faint_bound: float | None
    bin_width: float

    def __post_init__(self) -> None:
        if self.model not in (None, *MODELS):
            raise SensmapError(f"model must be one of {', '.join(MODELS)}; got {self.model!r}")
        if not 0.01 <= self.bin_width <= 2:
            raise SensmapError(f"bin-width is in dex, from 0.01 to 2; got {self.bin_width:g}")
        if self.faint_bound is not None and not 1e-30 < self.faint_bound < np.inf:
            raise SensmapError(f"faint-bound must be a positive flux; got {self.faint_bound:g}")
        log_min_flux(self.min_flux)


def count_sources(
    sources: Catalogue, survey: Coverage, options: CountsOptions, report: Report
) -> Table:
    """The table of `sensmap.lognlogs`, for sources that the coverage describes."""
    flux_column, min_flux = options.flux_column, options.min_flux
    model, faint_bound = options.model, options.faint_bound
    curve_name = fitted_flux_curve(survey, options.curve)
    area = survey.curves[curve_name].above(log_min_flux(min_flux) - ROUNDING_DEX)
    log_flux = log_fluxes(sources, flux_column)

    passed = _percentile_cut(sources, log_flux, survey, curve_name, options.limit_column)
    has_area = area.area(log_flux) > 0
    report.leave_out(sources, passed & ~has_area, Fate.NO_AREA.value)
    area = area.above(max(area.log_cut, foot_of(survey.curves[curve_name], _FOOT)))
    summed = passed & (area.area(log_flux) > 0)
    if not summed.any():
        raise SensmapError(f"{sources.name}: no source is above its limit")
    area_name = "AREA" if curve_name == PLAIN else f"AREA_{curve_name}"
    report.meta |= {"FLUXCOL": flux_column, "CURVE": area_name, "NSUMMED": int(summed.sum())}
    report.meta |= {} if min_flux is None else {"MINFLUX": min_flux}
    cut = "" if passed.all() else f" ({np.sum(~passed)} more are below their local limit)"
    report.lines.append(f"Sources: {summed.sum()}{cut}, over {area.total:.4g} deg² by {area_name}")
    report.meta |= {"SFIRST": 10**area.log_cut, "NFOOT": int(np.sum(passed & has_area & ~summed))}
    if report.meta["NFOOT"]:
        report.lines.append(
            "Not used: {NFOOT} more below {SFIRST:.3g}, where there is almost no area".format_map(
                report.meta
            )
        )

    fit = None
    if options.response and survey.response is not None and model != "none":
        log_bound = area.log_flux_at(0.5) - _FAINT_DEX
        log_bound = log_bound if faint_bound is None else np.log10(faint_bound)
        fit = _fit_true(sources, log_flux, survey, log_min_flux(min_flux), log_bound, model, report)
    elif faint_bound is not None:
        raise SensmapError("faint-bound is for a fit through RESPONSE; to cut, use --min-flux")
    else:
        log_cut = foot_of(survey.curves[curve_name], _EXACT_FOOT)
        fit = _fit_measured(log_flux[summed & (log_flux >= log_cut)], area, model, report)

    return _table(log_flux[summed], area, fit, options.bin_width, survey.unit)


def _percentile_cut(
    sources: Catalogue, log_flux: NDArray, survey: Coverage, curve: str, limit_column: str | None
) -> NDArray[np.bool_]:
    """A percentile curve's area is that of pixels, so a source must be above its own limit."""
    limits = None
    if limit_column is not None:
        if curve == "PROB":
            raise SensmapError("limit-column goes with --curve, which names the limits' curve")
        return log_flux >= log_fluxes(sources, limit_column, allow_empty=True)
    if not (curve[0] == "P" and curve[1:2].isdecimal()):
        return np.ones(len(sources), bool)
    if sources.has_positions:
        limits = survey.limits_at(curve, *sources.positions())
    if limits is None:
        raise SensmapError(
            f"curve {curve} needs each source's local limit: give a catalogue with RA and DEC "
            "and the map file, or --limit-column (sensmap probe adds such columns)"
        )
    return log_flux >= np.log10(limits)


def _model_name(model: str | None, n_sources: int) -> str | None:
    name = model or next(name for name, fewest in MODELS.items() if n_sources >= fewest)
    if n_sources < MODELS[name]:
        raise SensmapError(
            f"a {name} power law needs {MODELS[name]} sources; there are {n_sources}"
        )
    return {"none": None, "broken": model or "either"}.get(name, name)


def _fit_measured(
    log_flux: NDArray, area: AreaCurve, model: str | None, report: Report
) -> CountsFit | None:
    if not (name := _model_name(model, len(log_flux))):
        return None
    # The foot of a published curve is often one coarse step, with area but no sources.
    log_bound = float(log_flux.min())
    fit = fit_counts(log_flux, area, broken=_BROKEN[name], log_faint_bound=log_bound)
    report.meta["FAINT"] = 10**log_bound
    fluxes = f"measured fluxes from {10**log_bound:.3g} up, with their Eddington bias"
    _describe(fit, report.meta["CURVE"], fluxes, report)
    return fit


def _fit_true(
    sources: Catalogue,
    log_flux: NDArray,
    survey: Coverage,
    log_cut: float,
    log_bound: float,
    model: str | None,
    report: Report,
) -> CountsFit | None:
    if log_bound > log_flux.min():
        raise SensmapError(
            f"faint-bound must be below the faintest source, {10 ** log_flux.min():.3g}"
        )
    whole = FluxResponse.of(survey)
    foot = foot_of(survey.curves[fitted_flux_curve(survey, None)], _FOOT)
    # A cut within one of the response's bins would be a guess at how that bin is filled.
    foot = whole.log_edges[whole.log_edges <= foot].max(initial=-np.inf)
    log_cut = max(log_cut - ROUNDING_DEX, foot)
    response = whole.above(log_cut)
    possible = response.sampled(cells(log_bound, log_flux.max() + 1, 0.05)).can_give(log_flux)
    report.leave_out(sources, ~possible & (log_flux >= log_cut), Fate.NO_AREA.value)
    possible &= log_flux >= log_cut
    if not (name := _model_name(model, int(possible.sum()))):
        return None
    fit = fit_counts(log_flux[possible], response, broken=_BROKEN[name], log_faint_bound=log_bound)
    report.meta["FAINT"] = float(10**log_bound)
    _describe(fit, "RESPONSE", "true fluxes, through RESPONSE", report)
    return fit


def _describe(fit: CountsFit, selection: str, fluxes: str, report: Report) -> None:
    n_fitted, pivot = round(fit.fit.problem.likelihood.n_sources), 10**fit.log_pivot
    report.meta |= {"MODEL": fit.model, "SELECTN": selection, "NFITTED": n_fitted, "PIVOT": pivot}
    report.lines.append(f"{fit.model.capitalize()} power law, dN/dS ∝ S^-slope, for {fluxes}:")
    report.add_fit(fit.fit, fit.fit.problem.bounds)
    report.lines.append(f"log_norm is log10 of the sources per deg² and dex at S = {pivot:.3g}")
    if "slope_unseen" in fit.fit.problem.bounds:
        report.lines.append("slope_unseen is for sources far below the limit, which scatter up")
    if fit.break_gain is not None:
        report.meta["BRKGAIN"] = fit.break_gain
        report.lines.append(
            f"A break gains {fit.break_gain:.1f} in 2 ln L, and is fitted above {BREAK_GAIN:g}"
        )
    report.add_goodness(fit.goodness)


def _table(
    log_flux: NDArray, area: AreaCurve, fit: CountsFit | None, step: float, unit: str | None
) -> Table:
    first = max(np.floor(log_flux.min() / step), np.ceil(area.log_cut / step))
    log_s = step * np.arange(first, max(np.round(log_flux.max() / step), first) + 1)
    everything = np.full_like(log_s, np.inf)
    lows, highs = np.maximum(log_s - step / 2, area.log_cut), log_s + step / 2
    per_flux = 1 / (10**highs - 10**lows)
    n_above, cumulative = direct_sum(log_flux, area, log_s, everything)
    n_within, differential = direct_sum(log_flux, area, lows, highs)
    # Decimal text gives 1e-14 itself, where 10 ** (0.1 * -140) does not.
    columns = {
        "S": [float(f"{s:.12g}") for s in 10**log_s],
        "AREA": area.area(log_s + ROUNDING_DEX),
    }
    columns |= {"N_SOURCES": n_above, **interval_columns("N_CUM", cumulative)}
    columns |= {"N_IN_BIN": n_within, **interval_columns("DN_DS", differential, per_flux)}
    if fit is not None:
        columns |= interval_columns("FIT_N_CUM", fit.between(log_s, everything))
        columns |= interval_columns("FIT_DN_DS", fit.between(lows, highs), per_flux)
    table = Table(columns, units={"S": unit, "AREA": "deg2"})
    for name in table.colnames:
        if "N_CUM" in name:
            table[name].unit = "deg-2"
        elif "DN_DS" in name and unit is not None:
            table[name].unit = table["AREA"].unit ** -1 / table["S"].unit
    return table
