"""logN-logS from a catalogue and its coverage."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sensmap.api.population_result import PopulationResult
from sensmap.astropy_types import amplitude, takes_astropy
from sensmap.catalogues.reading import read_catalogue
from sensmap.coverage.reading import CoverageSource, read_coverage
from sensmap.io.tables import TableSource
from sensmap.population.lognlogs import CountsOptions, count_sources
from sensmap.population.matching import (
    MatchOptions,
    match_catalogue,
    quantity_of,
)
from sensmap.population.report import Report


@takes_astropy
def lognlogs(
    catalogue: TableSource,
    *,
    coverage: CoverageSource,
    flux_column: str,
    quantity: str | None = None,
    where: str | Iterable[str] = (),
    detml_column: str | None = None,
    position_columns: Sequence[str] | None = None,
    min_flux: float | None = None,
    allow_mismatch: bool = False,
    curve: str | None = None,
    limit_column: str | None = None,
    model: str | None = None,
    response: bool = True,
    faint_bound: float | None = None,
    bin_width: float = 0.1,
    euclidean: bool = False,
) -> PopulationResult:
    """Count sources against flux, directly and by an unbinned power-law fit.

    Parameters
    ----------
    catalogue
        A source list: a path or a table.
    coverage
        A sensmap file, result or survey folder; an ersensmap area table; or two columns, of flux
        (or its log) and area in deg².
    flux_column
        The measured fluxes, or their log, in the coverage's unit.
    quantity
        ``flux``, ``rate`` or ``counts``: which of a sensmap file's tables to use. By default the
        one that the column's name or unit shows, or else the most physical.
    where
        Conditions that sources must meet, such as ``"class!=star"``. A lower bound on
        `flux_column` cuts the selection too. Other cuts in amplitude, likelihood or position
        are refused.
    detml_column
        The detection likelihood that the coverage's threshold applies to, if not the usual one.
    position_columns
        The names of RA and Dec, if they are not among the usual ones.
    min_flux
        Use only sources measured at this flux or more.
    allow_mismatch
        Whether to fit a catalogue that clearly does not match its coverage, with a warning.
    curve
        The area for the direct sum: ``PROB`` (the default), ``MEAN``, or a percentile curve such
        as ``P10``, for which only sources at or above their local limit are summed.
    limit_column
        Those local limits, where the coverage has no maps to read them from.
    model
        ``broken``, ``single`` or ``none``. By default there is a break only if the data call for
        one.
    response
        Whether to fit true fluxes through the coverage's `RESPONSE`, if it has one. This removes
        Eddington bias. Otherwise the fit is to the measured fluxes, like the direct sum.
    faint_bound
        The true flux at which that fit's power law ends. By default a thousandth of the flux at
        half the area.
    bin_width
        The step between the table's rows, and the width of the differential bins, in dex.
    euclidean
        Whether pictures show S^1.5 N and S^2.5 dN/dS.

    Returns
    -------
    PopulationResult
        Its table has `S`; the direct sums `N_CUM` (deg⁻²) and `DN_DS`; and the model's
        `FIT_N_CUM` and `FIT_DN_DS`; each with the ends of its 68% interval.
    """
    sources = read_catalogue(catalogue, expect=[flux_column], position_columns=position_columns)
    survey = read_coverage(coverage, quantity, likely=quantity_of(sources, flux_column))
    min_flux = amplitude(min_flux, survey.unit, "min_flux")
    faint_bound = amplitude(faint_bound, survey.unit, "faint_bound")
    options = CountsOptions(
        flux_column, min_flux, curve, limit_column, model, response, faint_bound, bin_width
    )
    report = Report()
    choice = MatchOptions(flux_column, where, detml_column, min_flux, allow_mismatch)
    match = match_catalogue(sources, survey, report, choice)
    table = count_sources(
        match.sources, match.coverage, replace(options, min_flux=match.min_flux), report
    )
    report.meta["EUCLID"] = euclidean
    return PopulationResult.of("LOGNLOGS", table, report, [catalogue, *survey.inputs])
