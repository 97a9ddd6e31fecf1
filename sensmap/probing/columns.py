"""The columns that `probe` adds to a catalogue."""

from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.joining import NewColumns
from sensmap.catalogues.measurements import Measurements
from sensmap.catalogues.reading import Catalogue
from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.coverage.coverage import Coverage
from sensmap.coverage.hdus import amplitude_unit
from sensmap.crowding.priors import Floats, Prior
from sensmap.maps.selection import Selection, pass_probability
from sensmap.population import posteriors
from sensmap.population.expected import ExpectedDetections
from sensmap.population.forward import ForwardKernel
from sensmap.probing.places import LoadedResult, Places
from sensmap.probing.ratios import median_ratio
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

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
        counted = is_point & (places.cores == 0) & (detml >= (loaded.detml or 0))
        ratios = np.where(counted, fitted / columns["S_DETML"][0], np.nan)
        columns["S_RATIO"] = ratios.astype(np.float32), None
    return columns


def _limit_columns(places: Places, result: LoadedResult) -> NewColumns:
    columns: NewColumns = {"ON_FIELD": (places.n_images > 0, None)}
    if result.setup is None:
        columns["POINTING"] = places.pointings.astype(str), None
    columns |= {"N_IMAGES": (places.n_images, None), "ON_CHIP": (places.on_chip, None)}
    columns |= {"OFFAXIS": (places.offaxis, "arcmin"), "MAP_FLAGS": (places.flags, None)}
    if places.is_known.any():
        columns["KNOWN_SOURCE"] = places.is_known, None
    if places.cores.any():
        columns["EXT_USED"] = places.cores, "arcsec"
    per_s: dict[str, Any] = {"COUNTS": places.counts_per_s, "RATE": places.rate_per_s, "FLUX": 1}
    exposure_unit = result.setup.observation.exposure_unit if result.setup else "s"
    for quantity in result.quantities:
        is_s = quantity == result.coverage.quantity
        unit = result.coverage.unit if is_s else amplitude_unit(quantity, exposure_unit)
        for name, limits in places.limits.items():
            columns[f"{quantity}_{name}"] = limits * per_s[quantity], unit
    own = np.where(places.is_own, places.limits["MEAN"], np.nan)
    return columns | {"AREA_DEEPER": _area(result.coverage, "MEAN", own)}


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
    own = np.where(places.is_own, fitted, np.nan)  # The areas are those of the result's source.
    return columns | {f"AREA_{name}": _area(coverage, name, own) for name in coverage.curves}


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
            delta_c = _delta_c(detml[rows], places.n_images[rows], places.cores[rows] > 0)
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


def _delta_c(detml: Floats, n_images: NDArray[np.uint8], extended: NDArray[np.bool_]) -> Floats:
    delta_c = np.empty(len(detml))
    for count, is_extended in set(zip(n_images.tolist(), extended.tolist(), strict=True)):
        own = (n_images == count) & (extended == is_extended)
        dof = degrees_of_freedom(count, extended=is_extended)
        delta_c[own] = delta_c_from_detml(detml[own], dof)
    return delta_c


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
    meta |= {"SKY": result.coverage.sky_words}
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
