"""Limits, probabilities and amplitude posteriors at a catalogue's positions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import Any

import numpy as np

from sensmap.api.table_result import TableResult
from sensmap.astropy_types import amplitude, position, takes_astropy
from sensmap.catalogues import names
from sensmap.catalogues.joining import joined_table
from sensmap.catalogues.reading import read_catalogue
from sensmap.coverage.reading import read_coverage
from sensmap.crowding.priors import Prior
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import split_extension
from sensmap.io.tables import TableSource
from sensmap.maps.curves import requested_curves
from sensmap.population.expected import (
    ExpectedDetections,
    expected_in,
)
from sensmap.population.forward import rungs_for
from sensmap.probing.columns import probe_columns, probe_meta
from sensmap.probing.extents import Sizes, as_solved, one_extent
from sensmap.probing.places import LoadedResult, ResultSource
from sensmap.probing.position import ProbedPosition
from sensmap.probing.prior_options import choose_prior
from sensmap.probing.sources import (
    choose_measurements,
    fitted_amplitudes,
    source_positions,
)
from sensmap.probing.summary import summarise


@takes_astropy
def probe(
    result: ResultSource,
    catalogue: TableSource,
    *,
    flux_column: str | None = None,
    quantity: str | None = None,
    detml_column: str | None = None,
    position_columns: Sequence[str] | None = None,
    percentiles: float | Iterable[float] = (),
    completeness: float | Iterable[float] = (),
    extent: float | None = None,
    ext_ml: float | None = None,
    prior: Prior | TableSource | None = None,
    slope: float | None = None,
    faint_bound: float | None = None,
    number_above: Sequence[float] | None = None,
    expected: Iterable[Sequence[float]] = (),
    threads: int | None = None,
) -> TableResult:
    """Add local limits, probabilities and amplitude posteriors to a catalogue's rows.

    Amplitudes, called S, are in the result's most physical quantity: flux in erg cm⁻² s⁻¹, else
    rate, else counts. Positions off the field stay in, with `ON_FIELD` false.

    Parameters
    ----------
    result
        A map file, a survey's folder, or what `sensitivity_map` or `survey_coverage` returned.
        The inputs that a file records are read again, and must be unchanged.
    catalogue
        An emldetect, eSASS or pipeline summary list, or any table with RA and DEC in degrees.
    flux_column, quantity
        The fitted amplitudes, and whether they are ``flux``, ``rate`` or ``counts``. By default,
        the columns that go with the map's images.
    detml_column
        The observed DET_ML. By default, as for `flux_column`.
    position_columns
        The names of RA and Dec, if they are not among the usual ones.
    percentiles, completeness
        Curves to give beside the result's own.
    extent, ext_ml
        As for `sensitivity_map`, with one core radius for every row. By default, a row that the
        catalogue lists as extended has its own, and the others have the result's.
    prior
        A `Prior`, or a table of `S` with `N_CUM` or `DN_DS`, such as `lognlogs` gives.
    slope, number_above
        Otherwise dN/dS ∝ S^−slope, by default 2, with (S, N) for N sources per deg² above S.
    faint_bound
        Where the prior ends. By default a tenth of the limit in the deepest 1% of the area.
    expected
        Ranges (low, high) of S, for which the summary and the meta give `expected_detections`.
    threads
        By default, all cores.

    Returns
    -------
    TableResult
        Its table has the catalogue's columns and the new ones, and the settings in its meta.

    Examples
    --------
    >>> sources = probe("sens.fits", "catalogue.fits", percentiles=[10], slope=1.6).table
    >>> sources[sources["ABOVE_P10"]]["S_TRUE", "S_TRUE_LO", "S_TRUE_HI"]
    """
    curves = requested_curves(np.ravel(percentiles), np.ravel(completeness))  # type: ignore[arg-type]
    loaded = LoadedResult.load(result)
    named = [name for name in (flux_column, detml_column) if name]
    sources = read_catalogue(
        catalogue, expect=[*named, *names.X], position_columns=position_columns
    )
    if not len(sources):
        raise SensmapError(f"{sources.name}: has no sources")
    chosen = choose_prior(loaded.coverage, prior, slope, faint_bound, number_above)
    ranges = amplitude(list(expected), loaded.coverage.unit, "expected")
    counted = {(lo, hi): expected_in(loaded.coverage, chosen, lo, hi) for lo, hi in ranges}
    measured = choose_measurements(loaded, sources, flux_column, quantity, detml_column)

    rungs: Any = ()
    if loaded.detml is None:
        if detml_column is not None:
            raise SensmapError(f"detml-column: {loaded.coverage.name} is not cut on DET_ML")
        measured = replace(measured, detml=None, detml_origin="not used with this method")
    elif measured.detml is not None:
        rungs = rungs_for(np.nanmax(measured.detml, initial=0) / loaded.detml)
    *place, in_pixels = source_positions(loaded, sources)
    sizes = Sizes(one_extent(extent, ext_ml), cache(sources.extents))
    places = loaded.places(
        *place, in_pixels=in_pixels, curves=curves, rungs=rungs, sizes=sizes, threads=threads
    )
    measured = as_solved(measured, places.is_as_asked)
    fitted = fitted_amplitudes(places, measured, loaded, sources)
    is_point = sources.extents(pixel_arcsec=1) == 0
    columns = probe_columns(places, loaded, fitted, measured.detml, is_point, chosen, threads)
    table = joined_table(sources.table, columns)
    table.meta = probe_meta(table, loaded, sources, measured, chosen, counted)
    if source := sizes.for_all:
        table.meta.pop("EXT_ML", None)
        table.meta |= {key: value for key, value, _ in source.cards()}
    inputs = [
        split_extension(file)[0] for file in (catalogue, prior) if isinstance(file, str | PathLike)
    ]
    summary = summarise(table, loaded.coverage.cautions())
    return TableResult("PROBE", table, summary, (*inputs, *loaded.inputs))


@takes_astropy
def expected_detections(
    result: ResultSource, prior: Prior, low: float = 0.0, high: float = np.inf
) -> ExpectedDetections:
    """How many sources of a `prior` the whole map or survey detects between two amplitudes.

    It reads the coverage tables alone, so the result's inputs need not be there.
    """
    coverage = read_coverage(result)
    low, high = amplitude(low, coverage.unit, "low"), amplitude(high, coverage.unit, "high")
    return expected_in(coverage, prior, low, high)


@takes_astropy
def probe_position(
    result: ResultSource,
    ra: float,
    dec: float | None = None,
    *,
    prior: Prior | TableSource | None = None,
    slope: float | None = None,
    faint_bound: float | None = None,
    extent: float | None = None,
    ext_ml: float | None = None,
) -> ProbedPosition:
    """The forward kernel, probabilities and posteriors at one position.

    That is RA and Dec in J2000 degrees, or a `SkyCoord`.
    The other parameters are those of `probe`, which is far quicker for many positions.

    Examples
    --------
    >>> here = probe_position("sens.fits", 150.02, 2.01, slope=1.6)
    >>> here.pass_probability(2e-15), here.detection_probability(2e-15)
    >>> here.true_given_fitted(2e-15).interval()
    """
    loaded = LoadedResult.load(result)
    chosen = choose_prior(loaded.coverage, prior, slope, faint_bound)
    return ProbedPosition.at(loaded, *position(ra, dec), chosen, Sizes(one_extent(extent, ext_ml)))
