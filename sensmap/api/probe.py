"""Limits, probabilities and amplitude posteriors at a catalogue's positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, Table
from astropy.units import UnrecognizedUnit
from numpy.typing import NDArray

from sensmap.api.places import LoadedResult, Places, ResultSource, choose_prior
from sensmap.api.probe_summary import summarise
from sensmap.api.table_result import TableResult
from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.errors import SensmapError
from sensmap.io.area_curves import Coverage, checked_quantity, read_coverage
from sensmap.io.catalogues import Catalogue, read_catalogue
from sensmap.io.map_hdus import amplitude_unit
from sensmap.io.measurements import (
    ON_CHIP_COUNTS,
    Measurements,
    amplitudes_in,
    find_measurements,
    quantity_shown,
)
from sensmap.io.tables import TableSource, read_table
from sensmap.maps.curves import requested_curves
from sensmap.maps.selection import Selection, pass_probability
from sensmap.population import posteriors
from sensmap.population.forward import ForwardKernel, rungs_for
from sensmap.population.priors import Floats, Prior, expected_by_area, expected_by_response
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

Columns = dict[str, tuple[NDArray, str | None]]

# A source is well below its limit if, even with the 20% by which emldetect may differ from the
# shipped calibration, it would pass less often than this.
_CALIBRATION_MARGIN, _RARE = 1.25, 1e-3
# A catalogue whose median source is this far above its limit is in other units.
_BRIGHTEST_MEDIAN = 1e6
_SOURCES_AT_ONCE = 2048
_X, _Y = ("X_IMA", "X_IMAGE"), ("Y_IMA", "Y_IMAGE")


@dataclass(frozen=True)
class ExpectedDetections:
    """The detections that a prior predicts between two amplitudes, read in three ways.

    Attributes
    ----------
    fitted
        Prior and range are both in fitted amplitude: the paper's ∫ `AREA_PROB` dN.
    true
        Both are in true amplitude: ∫ `AREA_TRUE` dN.
    catalogue
        The prior is in true amplitude and the range in fitted amplitude, through `RESPONSE`. This
        is the number to compare with a catalogue.
    """

    fitted: float
    true: float
    catalogue: float


def probe(
    result: ResultSource,
    catalogue: TableSource,
    *,
    flux_column: str | None = None,
    quantity: str | None = None,
    detml_column: str | None = None,
    percentiles: float | Iterable[float] = (),
    completeness: float | Iterable[float] = (),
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
    percentiles, completeness
        Curves to give beside the result's own.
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
    loaded, sources = LoadedResult.load(result), read_catalogue(catalogue, expect=_X)
    if not len(sources):
        raise SensmapError(f"{sources.name}: has no sources")
    chosen = choose_prior(loaded.coverage, prior, slope, faint_bound, number_above)
    counted = {(lo, hi): _expected(loaded.coverage, chosen, lo, hi) for lo, hi in expected}
    measured = _measurements(loaded, catalogue, sources, flux_column, quantity, detml_column)

    rungs: Any = ()
    if measured.detml is not None:
        rungs = rungs_for(np.nanmax(measured.detml, initial=0) / loaded.detml)
    *position, in_pixels = _positions(loaded, sources)
    places = loaded.places(
        *position, in_pixels=in_pixels, curves=curves, rungs=rungs, threads=threads
    )
    fitted = _fitted_amplitudes(places, measured, loaded, sources)
    columns = _limit_columns(places, loaded)
    if fitted is not None:
        columns |= _source_columns(places, fitted, loaded.coverage)
    if measured.detml is not None:
        columns["DETML_USED"] = measured.detml.astype(np.float32), None
    unit = loaded.coverage.unit
    for name, values in _posteriors(places, fitted, measured.detml, chosen, threads).items():
        columns |= {name + end: (values[i], unit) for i, end in [(1, ""), (0, "_LO"), (2, "_HI")]}

    table = _joined(sources.table, columns)
    table.meta = _meta(loaded, sources, measured, chosen, counted)
    inputs = [Path(file) for file in (catalogue, prior) if isinstance(file, str | PathLike)]
    return TableResult("PROBE", table, summarise(table), (*inputs, *loaded.inputs))


def expected_detections(
    result: ResultSource, prior: Prior, low: float = 0.0, high: float = np.inf
) -> ExpectedDetections:
    """How many sources of a `prior` the whole map or survey detects between two amplitudes.

    It reads the coverage tables alone, so the result's inputs need not be there.
    """
    return _expected(read_coverage(getattr(result, "folder", result)), prior, low, high)


def _expected(coverage: Coverage, prior: Prior, low: float, high: float) -> ExpectedDetections:
    if not 0 <= low < high:
        raise SensmapError(f"expected takes a range of S, low then high; got {low:g} {high:g}")
    if not prior.is_per_deg2:
        raise SensmapError("an expected number needs number-above for the power law, or a table")
    if not prior.converges and high == np.inf:
        raise SensmapError(f"prior {prior.description}: too flat to count up to any flux")
    if coverage.response is None:
        raise SensmapError(f"{coverage.name}: has no RESPONSE")
    return ExpectedDetections(
        expected_by_area(prior, coverage.curves["PROB"], low, high),
        expected_by_area(prior, coverage.curves["TRUE"], low, high),
        expected_by_response(prior, coverage.response, low, high),
    )


def _measurements(
    result: LoadedResult,
    source: TableSource,
    catalogue: Catalogue,
    flux_column: str | None,
    quantity: str | None,
    detml_column: str | None,
) -> Measurements:
    quantity, found = checked_quantity(quantity), Measurements()
    if quantity and not flux_column:
        raise SensmapError("quantity says what flux-column holds; give that too")
    if not (flux_column and detml_column):
        has_more_rows = catalogue.has("ID_INST") and catalogue.has("ID_BAND")
        every = read_table(source, hdu="SRCLIST") if has_more_rows else catalogue.table
        found = find_measurements(catalogue, every, result.images, result.quantities)
    if flux_column:
        shown = quantity_shown(catalogue, flux_column)
        keeps_shown = quantity is None or (quantity, shown) == ("COUNTS", ON_CHIP_COUNTS)
        quantity = (shown if keeps_shown else quantity) or result.quantities[-1]
        amplitudes = amplitudes_in(catalogue, flux_column, quantity)
        found = replace(found, amplitudes=amplitudes, quantity=quantity, origin=flux_column)
    if found.quantity and found.quantity not in (ON_CHIP_COUNTS, *result.quantities):
        reason = f"{found.origin} is a {found.quantity.lower()}, which the map does not have"
        if flux_column:
            raise SensmapError(f"{catalogue.name}: {reason}; it needs an exposure map and an ECF")
        found = replace(found, amplitudes=None, quantity=None, origin=f"none, since {reason}")
    if detml_column:
        found = replace(found, detml=catalogue.numbers(detml_column), detml_origin=detml_column)
    if found.detml is None:
        return found
    valid = (found.detml >= 0) & (found.detml < 1e30)
    return replace(found, detml=np.where(valid, found.detml, np.nan))


def _positions(result: LoadedResult, catalogue: Catalogue) -> tuple[Floats, Floats, bool]:
    """RA and Dec, or else pixel positions; and whether it is the latter."""
    has_pixels = result.setup is not None and catalogue.has(*_X) and catalogue.has(*_Y)
    if result.has_sky and (catalogue.has_positions or not has_pixels):
        return *catalogue.positions(), False
    if not has_pixels:
        raise SensmapError(
            f"{catalogue.name}: the map has no sky coordinates, so it needs X_IMA and Y_IMA"
        )
    return catalogue.numbers(*_X) - 1, catalogue.numbers(*_Y) - 1, True


def _fitted_amplitudes(
    places: Places, measured: Measurements, result: LoadedResult, catalogue: Catalogue
) -> Floats | None:
    if measured.amplitudes is None:
        return None
    per_s = {
        "FLUX": np.where(places.n_images > 0, 1, np.nan),
        "RATE": places.rate_per_s,
        "COUNTS": places.counts_per_s,
        ON_CHIP_COUNTS: places.counts_per_s * places.on_chip,
    }
    fitted = measured.amplitudes / per_s[str(measured.quantity)]
    ratios = (fitted / places.limits["MEAN"])[fitted > 0]
    if len(ratios) and not 1 / _BRIGHTEST_MEDIAN < np.median(ratios) < _BRIGHTEST_MEDIAN:
        raise SensmapError(
            f"{catalogue.name}: as a {measured.quantity}, {measured.origin} is typically "
            f"{np.median(ratios):.1g} times the limit in {result.coverage.name}; "
            "check its units, --flux-column and --quantity"
        )
    return np.where(fitted < 1e12 * places.limits["MEAN"], fitted, np.nan).astype(np.float32)


def _limit_columns(places: Places, result: LoadedResult) -> Columns:
    columns: Columns = {"ON_FIELD": (places.n_images > 0, None)}
    if result.setup is None:
        columns["POINTING"] = places.pointings.astype(str), None
    columns |= {"N_IMAGES": (places.n_images, None), "ON_CHIP": (places.on_chip, None)}
    columns["MAP_FLAGS"] = places.flags, None
    per_s: dict[str, Any] = {"COUNTS": places.counts_per_s, "RATE": places.rate_per_s, "FLUX": 1}
    exposure_unit = result.setup.observation.exposure_unit if result.setup else "s"
    for quantity in result.quantities:
        is_s = quantity == result.coverage.quantity
        unit = result.coverage.unit if is_s else amplitude_unit(quantity, exposure_unit)
        for name, limits in places.limits.items():
            columns[f"{quantity}_{name}"] = limits * per_s[quantity], unit
    return columns | {"AREA_DEEPER": _area(result.coverage, "MEAN", places.limits["MEAN"])}


def _source_columns(places: Places, fitted: Floats, coverage: Coverage) -> Columns:
    def known(probability: Floats) -> tuple[Floats, None]:
        return np.where(fitted >= 0, probability, np.nan).astype(np.float32), None

    columns: Columns = {
        "S_FIT": (fitted, coverage.unit),
        "P_PASS": known(pass_probability(Selection(*places.selection), fitted)),
        "P_DETECT": known(places.detection_probability(fitted)),
    }
    # A cut at a completeness limit would compare a fitted amplitude with a true one.
    cuts = [name for name in places.limits if not name.startswith("C")]
    columns |= {f"ABOVE_{name}": (fitted >= places.limits[name], None) for name in cuts}
    columns["BELOW_LIMIT"] = _well_below(Selection(*places.selection), fitted), None
    return columns | {f"AREA_{name}": _area(coverage, name, fitted) for name in coverage.curves}


def _well_below(pixels: Selection, fitted: Floats) -> NDArray[np.bool_]:
    return (fitted >= 0) & (pass_probability(pixels, _CALIBRATION_MARGIN * fitted) < _RARE)


def _area(coverage: Coverage, curve: str, amplitudes: Floats) -> tuple[Floats, str]:
    log_s, own = np.log10(np.maximum(amplitudes, 1e-37), dtype=float), coverage.curves[curve]
    return np.interp(log_s, own.log_flux, own.areas).astype(np.float32), "deg2"


def _posteriors(
    places: Places, fitted: Floats | None, detml: Floats | None, prior: Prior, threads: int | None
) -> dict[str, NDArray[np.float32]]:
    """The quantiles of each posterior that the catalogue allows, (3, source)."""
    wanted = {"S_TRUE": fitted is not None, "S_DETML": detml is not None, "S_PASS": prior.converges}
    shape = (3, len(places.n_images))
    quantiles = {name: np.full(shape, np.nan, np.float32) for name in wanted if wanted[name]}

    def solve(rows: NDArray[np.intp]) -> None:
        pixels, found = Selection(*places.selection[:, rows]), {}
        if fitted is not None:
            # No detection is fitted so faint, and the model has nothing to say about one.
            own = np.where(_well_below(pixels, fitted[rows]), np.nan, fitted[rows])
            found["S_TRUE"] = posteriors.given_fitted(pixels, own, prior)
        if detml is not None:
            forward = ForwardKernel(places.forward.take(rows, axis=2))
            delta_c = _delta_c(detml[rows], places.n_images[rows])
            found["S_DETML"] = posteriors.given_delta_c(forward, pixels.limit, delta_c, prior)
        if prior.converges:
            found["S_PASS"] = posteriors.given_pass(pixels, prior)
        for name, posterior in found.items():
            quantiles[name][:, rows] = posterior.quantiles(posteriors.ONE_SIGMA)

    covered = np.flatnonzero(places.n_images)
    starts = range(0, len(covered), _SOURCES_AT_ONCE)
    batches = [covered[start : start + _SOURCES_AT_ONCE] for start in starts]
    for _ in run_in_threads(solve, batches, mixed_thread_count(threads)):
        pass
    return quantiles


def _delta_c(detml: Floats, n_images: NDArray[np.uint8]) -> Floats:
    delta_c = np.empty(len(detml))
    for count in np.unique(n_images):
        own = n_images == count
        delta_c[own] = delta_c_from_detml(detml[own], degrees_of_freedom(int(count)))
    return delta_c


def _joined(catalogue: Table, columns: Columns) -> Table:
    """The catalogue with the new columns. One of its own that has the same name gains `_IN`."""
    table = Table(catalogue, copy=False, meta={})
    for name in catalogue.colnames:
        free = name
        while free.upper() in (*columns, "SMKIND", "SMFORMAT") or (
            free != name and free in table.colnames
        ):
            free += "_IN"
        table.rename_column(name, free)
        if isinstance(table[free].unit, UnrecognizedUnit):  # FITS cannot hold "cgs" or "-".
            table[free].unit = None
    table.add_columns([Column(values, name, unit=unit) for name, (values, unit) in columns.items()])
    return table


def _meta(
    result: LoadedResult,
    catalogue: Catalogue,
    measured: Measurements,
    prior: Prior,
    counted: dict[tuple[float, float], ExpectedDetections],
) -> dict[str, Any]:
    meta = {"RESULT": result.coverage.name, "CATALOG": catalogue.name, "DETML": result.detml}
    meta |= {"QUANTITY": result.coverage.quantity, "SUNIT": result.coverage.unit}
    meta |= {"FLUXCOL": measured.origin}
    meta |= {"FLUXKIND": measured.quantity} if measured.quantity else {}
    meta |= {"DETMLCOL": measured.detml_origin}
    meta |= {"PRIOR": prior.description, "FAINT": prior.faint_bound}
    for number, ((low, high), numbers) in enumerate(counted.items(), start=1):
        meta |= {f"RANGE{number}": f"{low:g} to {high:g}", f"NCAT{number}": numbers.catalogue}
        meta |= {f"NTRUE{number}": numbers.true, f"NFIT{number}": numbers.fitted}
    return meta
