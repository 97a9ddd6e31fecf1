"""Cutting a catalogue and its selection alike, and refusing a pair that does not match."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.image_fits import MapImage, band_likelihood_column
from sensmap.catalogues.names import EXTENT
from sensmap.catalogues.reading import Catalogue, parse_condition
from sensmap.coverage.coverage import PLAIN, Coverage, curve_among
from sensmap.coverage.curves import AreaCurve, Floats
from sensmap.errors import SensmapError
from sensmap.io.tables import column, quantity_shown
from sensmap.missions.bands import Band
from sensmap.population import mismatch, positions
from sensmap.population.conditions import Cut, Cuts, classify
from sensmap.population.counts import ROUNDING_DEX
from sensmap.population.crowding import crowded_like
from sensmap.population.report import Report
from sensmap.population.universe import MAX_REDSHIFT

#: In the order in which they name a cause best.
TESTS = (
    positions.repeated,
    mismatch.other_threshold,
    mismatch.other_depth,
    mismatch.too_faint,
    mismatch.too_bright,
    positions.empty_sky,
)
_APPLIED = (Cuts.POPULATION, Cuts.MIN_FLUX)
# A region and a cut in position that mean the same still differ by a pixel.
_EDGE_SHARE = 0.005


@dataclass(frozen=True)
class MatchOptions:
    """The options of `lognlogs` and `luminosity_function` that choose the sources.

    `by_luminosity` is for the latter, whose `redshift_column` is None unless it is all that
    places the sources.
    """

    flux_column: str | None
    where: str | Iterable[str] = ()
    detml_column: str | None = None
    min_flux: float | None = None
    allow_mismatch: bool = False
    by_luminosity: bool = False
    redshift_column: str | None = None


@dataclass(frozen=True, eq=False)
class Match:
    """The sources to fit, the coverage on their sky, and the cuts that it must have too."""

    sources: Catalogue
    coverage: Coverage
    min_flux: float | None
    redshift_range: tuple[float, float]


def match_catalogue(
    catalogue: Catalogue, coverage: Coverage, report: Report, options: MatchOptions
) -> Match:
    """The sources that the user wants and that the coverage describes.

    Raises
    ------
    SensmapError
        For a clear mismatch. With `allow_mismatch`, each becomes a caution in the `report`.
    """
    if not len(catalogue):
        raise SensmapError(f"{catalogue.name}: has no sources")
    log_min_flux(options.min_flux)
    texts = [options.where] if isinstance(options.where, str) else list(options.where)
    report.meta |= {"CATALOG": catalogue.name, "COVERAGE": coverage.name, "NROWS": len(catalogue)}
    report.meta |= ({"WHERE": " and ".join(texts)} if texts else {}) | coverage.keywords()
    report.cautions += coverage.cautions()
    if radius := coverage.threshold.get("EXTENT"):
        report.cautions.append(f"the coverage is for sources of core radius {radius:g} arcsec")

    def refuse(cause: str | None) -> None:
        if cause and not options.allow_mismatch:
            raise SensmapError(
                f"{catalogue.name} does not match {coverage.name}: {cause} "
                "(--allow-mismatch fits it regardless)"
            )
        if cause:
            report.cautions.append(f"the catalogue does not match its coverage: {cause}")
            report.meta["MISMATCH"] = True

    flux_column, detml_column = options.flux_column, _detml_column(catalogue, coverage, options)
    columns = {"flux_column": flux_column, "detml_column": detml_column}
    cuts = [
        classify(
            text,
            catalogue,
            redshift_column=options.redshift_column,
            by_luminosity=options.by_luminosity,
            **columns,
        )
        for text in texts
    ]
    bounds = [options.min_flux or 0, *(cut.low for cut in cuts if cut.cuts is Cuts.MIN_FLUX)]
    min_flux = max(bounds) or None
    log_cut = log_min_flux(min_flux) - ROUNDING_DEX
    refuse(mismatch.other_images(catalogue, coverage, **columns))
    refuse(mismatch.lost_footprint(catalogue, coverage))

    wanted = catalogue.where(cut.text for cut in cuts if cut.cuts in _APPLIED)
    sources = wanted.where(cut.text for cut in cuts if cut.cuts not in _APPLIED)
    outside, weak = _not_described(wanted, coverage, detml_column)
    log_flux, chosen = _known_log_fluxes(wanted, flux_column), np.isin(wanted.rows, sources.rows)
    described = ~(outside | weak | (log_flux < log_cut))
    for cut in cuts:
        if cut.cuts not in _APPLIED:
            refuse(_cut_from_selection(cut, wanted, described, options))
    if outside[chosen].all():
        raise SensmapError(f"{catalogue.name}: no source lies on the map in {coverage.name}")
    if (outside | weak)[chosen].all():
        raise SensmapError(
            f"{catalogue.name}: no source reaches the coverage's DET_ML {coverage.detml:g}"
        )
    if not described[chosen].any():
        raise SensmapError(f"{catalogue.name}: no source reaches min-flux {min_flux:g}")
    report.leave_out(wanted, outside & chosen, "where the map has no limit")
    if weak.any():
        reason = f"below the coverage's DET_ML of {coverage.detml:g}"
        report.leave_out(wanted, weak & chosen & ~outside, reason)
    extended = _extended(wanted, coverage) & described & chosen
    if extended.sum() > np.sum(described & chosen) / 2:
        refuse("most of its sources are extended, but the coverage is for points; see --extent")
    elif not any(catalogue.role(parse_condition(text).column) == "extent" for text in texts):
        report.leave_out(wanted, extended, "extended, where the coverage is for point sources")
        chosen &= ~extended
    sources, log_flux = wanted.subset(described & chosen), log_flux[described & chosen]
    sources.require_distinct()
    if flux_column is not None:
        log_fluxes(sources, flux_column, allow_empty=options.by_luminosity)

    curve = coverage.curves[_measured_curve(coverage)].above(log_cut)
    if np.isfinite(log_flux).any():
        check_same_scale(log_flux[np.isfinite(log_flux)], curve, sources, coverage)
    observed = mismatch.Observed(
        coverage,
        curve,
        log_flux,
        sources.detml(detml_column),
        _positions(sources),
        is_one_class=any(cut.cuts in (Cuts.POPULATION, Cuts.REDSHIFT_RANGE) for cut in cuts),
    )
    for test in TESTS:
        refuse(test(observed))
    coverage = _on_its_sky(catalogue, observed, report, **columns)
    return Match(sources, coverage, min_flux, _redshift_range(cuts))


def _on_its_sky(
    catalogue: Catalogue,
    chosen: mismatch.Observed,
    report: Report,
    flux_column: str | None,
    detml_column: str | None,
) -> Coverage:
    """Every entry crowds the others, whether it is among those `chosen` or not."""
    coverage, note = chosen.coverage, None
    if coverage.response is None:
        return coverage
    is_placed = coverage.footprint is None or not catalogue.has_positions or _positions(catalogue)
    # A catalogue that does not match says nothing true of the coverage's sky.
    if flux_column and coverage.sky and is_placed and "MISMATCH" not in report.meta:
        found = catalogue.amplitudes(flux_column)
        assert found is not None
        counted = ~np.logical_or(*_not_described(catalogue, coverage, detml_column))
        counted &= found.values > 0
        entries, amplitudes = catalogue.subset(counted), found.values[counted]
        every = mismatch.Observed(
            coverage,
            chosen.curve.above(-np.inf),
            np.log10(amplitudes),
            entries.detml(detml_column),
            _positions(entries),
        )
        # Nor does a list of detections, from which a condition chose one for each source.
        if len(entries) and (len(entries) == len(chosen.log_flux) or not positions.repeated(every)):
            is_complete = not mismatch.other_threshold(every)
            cut = max(amplitudes.min(), 0 if is_complete else 10**chosen.curve.log_cut)
            coverage, note = crowded_like(coverage, amplitudes, cut)
    report.meta["SKY"] = note or f"sources are detected {coverage.sky_words}"
    report.lines.append(f"Sky: {report.meta['SKY']}")
    return coverage


def _detml_column(catalogue: Catalogue, coverage: Coverage, options: MatchOptions) -> str | None:
    """The likelihood that the coverage's threshold cuts."""
    if options.detml_column is not None:
        return str(column(catalogue.table, options.detml_column, source=catalogue.name).info.name)
    if coverage.method != "band-fit" or catalogue.detml_column is None:
        return catalogue.detml_column
    camera, band = coverage.images[0] if coverage.images else (None, None)
    if name := band_likelihood_column(catalogue, MapImage(camera, band and Band(*band), 1)):
        return name
    raise SensmapError(
        f"{catalogue.name}: {coverage.name} is cut on one band's own likelihood; "
        "name it with --detml-column"
    )


def _not_described(
    catalogue: Catalogue, coverage: Coverage, detml_column: str | None
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which sources are off the footprint, and which under the threshold."""
    outside = weak = np.zeros(len(catalogue), bool)
    if coverage.footprint is not None and catalogue.has_positions:
        outside = ~coverage.footprint.holds(*catalogue.positions())
    if coverage.detml is not None and detml_column is not None:
        weak = catalogue.numbers(detml_column) < coverage.detml * (1 - 1e-6)
    return outside, weak


def _extended(catalogue: Catalogue, coverage: Coverage) -> NDArray[np.bool_]:
    """Which sources have an extent, if the coverage is known to be for points."""
    if coverage.method is None or "EXTENT" in coverage.threshold or not catalogue.has(*EXTENT):
        return np.zeros(len(catalogue), bool)
    return catalogue.extents(pixel_arcsec=1) > 0


def _positions(catalogue: Catalogue) -> tuple[Floats, Floats] | None:
    """None if any is faulty. Where a footprint needs them, that was refused before."""
    try:
        return catalogue.positions() if catalogue.has_positions else None
    except SensmapError:
        return None


def _cut_from_selection(
    cut: Cut, wanted: Catalogue, described: NDArray[np.bool_], options: MatchOptions
) -> str | None:
    """A cut is harmless if it takes no source that the selection counts on."""
    lost = described & ~np.isin(wanted.rows, wanted.where(cut.text).rows)
    remedy = cut.cuts.value
    if cut.cuts is Cuts.REDSHIFT_RANGE:
        assert options.redshift_column is not None
        redshift = wanted.numbers(options.redshift_column)
        lost &= ~((redshift > 0) & (redshift < MAX_REDSHIFT))
        remedy = "they have no redshift, and must stay in: fit the whole range"
    if lost.sum() <= _EDGE_SHARE * described.sum() * (cut.cuts is Cuts.POSITION):
        return None
    return (
        f"--where {cut.text!r} takes {lost.sum()} sources from the catalogue and nothing from the "
        f"coverage; {remedy}"
    )


def _redshift_range(cuts: Sequence[Cut]) -> tuple[float, float]:
    own = [cut for cut in cuts if cut.cuts is Cuts.REDSHIFT_RANGE]
    low, high = np.array([(-np.inf, np.inf), *((cut.low, cut.high) for cut in own)]).T
    return float(low.max()), float(high.min())


def _measured_curve(coverage: Coverage) -> str:
    return next(
        name for name in ("PROB", PLAIN, "MEAN", *coverage.curves) if name in coverage.curves
    )


def quantity_of(catalogue: Catalogue, flux_column: str | None) -> str | None:
    """The quantity that the flux column's unit or name shows, if any."""
    if flux_column is None:
        return None
    return quantity_shown(column(catalogue.table, flux_column, source=catalogue.name))


def _known_log_fluxes(catalogue: Catalogue, name: str | None) -> Floats:
    if name is None:
        return np.full(len(catalogue), np.nan)
    flux = catalogue.total_amplitudes(name).values
    return np.log10(np.where(flux > 0, flux, np.nan))


def log_fluxes(catalogue: Catalogue, name: str, *, allow_empty: bool = False) -> Floats:
    """log₁₀ of a column of amplitudes, in the unit of the area curves."""
    log_flux, empty = _known_log_fluxes(catalogue, name), np.isnan(catalogue.numbers(name))
    valid = np.isfinite(log_flux) | (empty & allow_empty)
    catalogue.require(valid, f"has no positive flux in column {name}; see --where")
    return log_flux


def log_min_flux(min_flux: float | None) -> float:
    if min_flux is not None and not 0 < min_flux < np.inf:
        raise SensmapError(f"min-flux must be a positive flux; got {min_flux:g}")
    return -np.inf if min_flux is None else float(np.log10(min_flux))


def fitted_flux_curve(coverage: Coverage, wanted: str | None) -> str:
    """The name of the area curve that goes with measured fluxes."""
    name = _measured_curve(coverage)
    name = name if wanted is None else curve_among(wanted, coverage.curves, coverage.name)
    if re.fullmatch(r"TRUE|C\d.*", name):
        raise SensmapError(
            f"curve {name} goes by true flux, but a catalogue has fitted fluxes; "
            "use PROB, MEAN or a percentile curve"
        )
    return name


def check_same_scale(
    log_flux: NDArray[np.floating], curve: AreaCurve, catalogue: Catalogue, coverage: Coverage
) -> None:
    """Refuse fluxes that cannot be from this survey, as happens when the units differ."""
    typical = max(curve.log_flux_at(0.5), curve.log_cut)
    too_faint = np.median(curve.area(log_flux)) < 1e-6 * curve.total
    if too_faint or log_flux.min() > max(curve.log_flux_at(0.9), typical) + 1.5:
        raise SensmapError(
            f"{catalogue.name}: its fluxes are around {10 ** np.median(log_flux):.2g}, but the "
            f"limits in {coverage.name} are around {10**typical:.2g}; check the units, "
            "--quantity and --min-flux"
        )
