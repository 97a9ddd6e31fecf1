"""The columns that `probe` adds to a catalogue."""

from contextlib import suppress
from typing import Any

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from sensmap.catalogues.measurements import Measurements
from sensmap.catalogues.reading import Catalogue
from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.coverage.coverage import Coverage
from sensmap.coverage.hdus import amplitude_unit
from sensmap.io.units import parse_unit
from sensmap.maps.selection import Selection, pass_probability
from sensmap.population import posteriors
from sensmap.population.expected import ExpectedDetections
from sensmap.population.forward import ForwardKernel
from sensmap.population.priors import Floats, Prior
from sensmap.probing.places import LoadedResult, Places
from sensmap.probing.ratios import median_ratio
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

NewColumns = dict[str, tuple[NDArray, str | None]]
# A source is well below its limit if, even with the 20% by which emldetect may differ from the
# shipped calibration, it would pass less often than this.
_CALIBRATION_MARGIN, _RARE = 1.25, 1e-3
_SOURCES_AT_ONCE = 2048


def probe_columns(
    places: Places,
    loaded: LoadedResult,
    fitted: Floats | None,
    detml: Floats | None,
    is_point: NDArray[np.bool_],
    prior: Prior,
    threads: int | None,
) -> NewColumns:
    """Limits at every position and, as far as they were measured, what follows for the sources."""
    columns = _limit_columns(places, loaded)
    if fitted is not None:
        columns |= _source_columns(places, fitted, loaded.coverage)
    if detml is not None:
        columns["DETML_USED"] = detml.astype(np.float32), None
    unit = loaded.coverage.unit
    for name, values in _posteriors(places, fitted, detml, prior, threads).items():
        columns |= {name + end: (values[i], unit) for i, end in [(1, ""), (0, "_LO"), (2, "_HI")]}
    if fitted is not None and detml is not None:
        # Below the threshold, the prior is not that of the catalogue's sources.
        counted = is_point & (detml >= (loaded.detml or 0))
        ratios = np.where(counted, fitted / columns["S_DETML"][0], np.nan)
        columns["S_RATIO"] = ratios.astype(np.float32), None
    return columns


def _limit_columns(places: Places, result: LoadedResult) -> NewColumns:
    columns: NewColumns = {"ON_FIELD": (places.n_images > 0, None)}
    if result.setup is None:
        columns["POINTING"] = places.pointings.astype(str), None
    columns |= {"N_IMAGES": (places.n_images, None), "ON_CHIP": (places.on_chip, None)}
    columns |= {"OFFAXIS": (places.offaxis, "arcmin"), "MAP_FLAGS": (places.flags, None)}
    per_s: dict[str, Any] = {"COUNTS": places.counts_per_s, "RATE": places.rate_per_s, "FLUX": 1}
    exposure_unit = result.setup.observation.exposure_unit if result.setup else "s"
    for quantity in result.quantities:
        is_s = quantity == result.coverage.quantity
        unit = result.coverage.unit if is_s else amplitude_unit(quantity, exposure_unit)
        for name, limits in places.limits.items():
            columns[f"{quantity}_{name}"] = limits * per_s[quantity], unit
    return columns | {"AREA_DEEPER": _area(result.coverage, "MEAN", places.limits["MEAN"])}


def _source_columns(places: Places, fitted: Floats, coverage: Coverage) -> NewColumns:
    def known(probability: Floats) -> tuple[Floats, None]:
        return np.where(fitted >= 0, probability, np.nan).astype(np.float32), None

    columns: NewColumns = {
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


def joined_table(catalogue: Table, columns: NewColumns) -> Table:
    """The catalogue with the new columns. One of its own that has the same name gains `_IN`."""
    table = catalogue.copy(copy_data=False)
    table.meta = {}
    for name in catalogue.colnames:
        free = name
        while free.upper() in (*columns, "SMKIND", "SMFORMAT") or (
            free != name and free in table.colnames
        ):
            free += "_IN"
        table.rename_column(name, free)
        _make_fit_for_fits(table, free)
    table.add_columns([Column(values, name, unit=unit) for name, (values, unit) in columns.items()])
    return table


def _make_fit_for_fits(table: Table, name: str) -> None:
    """Respell a unit that FITS cannot hold. One that has no such spelling moves into the name."""
    own = table[name]
    if own.dtype.kind == "O":  # Arrays of varying length, or cells of mixed types.
        table[name] = own = Column([str(cell) for cell in own], unit=own.unit, dtype=str)
    if getattr(own, "unit", None) is None:
        return
    declared = str(own.unit)
    unit, is_log = parse_unit(declared)
    if unit is not None and not is_log:
        with suppress(ValueError):
            own.unit = unit.to_string("fits")
            return
        if unit.is_equivalent("deg"):
            table[name] = own * unit.to("deg")
            table[name].unit = "deg"
            return
    own.unit = None
    if unit is not None:
        table.rename_column(name, f"{name} ({declared})")


def probe_meta(
    table: Table,
    result: LoadedResult,
    catalogue: Catalogue,
    measured: Measurements,
    prior: Prior,
    counted: dict[tuple[float, float], ExpectedDetections],
) -> dict[str, Any]:
    meta: dict[str, Any] = {"RESULT": result.coverage.name, "CATALOG": catalogue.name}
    meta |= result.coverage.keywords()
    meta |= {"QUANTITY": result.coverage.quantity, "SUNIT": result.coverage.unit}
    meta |= {"FLUXCOL": measured.origin}
    meta |= {"FLUXKIND": measured.quantity} if measured.quantity else {}
    meta |= {"DETMLCOL": measured.detml_origin}
    meta |= {"PRIOR": prior.description, "FAINT": prior.faint_bound}
    if "S_RATIO" in table.colnames:
        ratio = median_ratio(table["OFFAXIS"].data, table["S_RATIO"].data)
        meta |= {"RATIO": ratio.median, "RATIOERR": ratio.error} if ratio else {}
    for number, ((low, high), numbers) in enumerate(counted.items(), start=1):
        meta |= {f"RANGE{number}": f"{low:g} to {high:g}", f"NCAT{number}": numbers.catalogue}
        meta |= {f"NTRUE{number}": numbers.true, f"NFIT{number}": numbers.fitted}
    return meta
