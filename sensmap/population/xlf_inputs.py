"""From the options of `luminosity_function` to its sources, selection, model and regions."""

import re
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sensmap.coverage.coverage import PLAIN, Coverage
from sensmap.coverage.curves import AreaCurve
from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource
from sensmap.population.fitting import require_ultranest
from sensmap.population.flux_response import FluxResponse, SampledResponse
from sensmap.population.luminosity import EVERYTHING, Region
from sensmap.population.matching import fitted_flux_curve, log_fluxes
from sensmap.population.mesh import cells
from sensmap.population.models import LDDE, GridModel, LuminosityModel
from sensmap.population.report import Report
from sensmap.population.sample_files import PerSource, log_column_densities, read_rate_table
from sensmap.population.source_points import Domain, Sources
from sensmap.population.universe import MAX_REDSHIFT, RateTable

LIKELIHOODS = ("exact", "times-area")
_BOUND = re.compile(r"(?i)(?:log_?)?(L|z|N_?H)([<>])=?([-+]?(?:\d+\.?\d*|\.\d+))")


def resolve_model(
    model: str | LuminosityModel, smoothness: float | None
) -> tuple[LuminosityModel | GridModel, Path | None]:
    """The model that `model` names, and the file that it came from."""
    name = model.lower() if isinstance(model, str) else None
    if name == "grid":
        if smoothness is not None and not 0.01 <= smoothness <= 100:
            raise SensmapError(f"smoothness must be from 0.01 to 100; got {smoothness:g}")
        return GridModel(smoothness or 1.0), None
    if smoothness is not None:
        raise SensmapError("smoothness is for the grid model")
    if isinstance(model, LuminosityModel) or name == "ldde":
        return (LDDE if isinstance(model, str) else model), None
    match = re.fullmatch(r"(.+\.py)(?::(\w+))?", model) if isinstance(model, str) else None
    if match is None:
        raise SensmapError(f"model must be ldde, grid, FILE.py or a LuminosityModel; got {model!r}")
    path, variable = Path(match[1]), match[2] or "model"
    try:
        found = runpy.run_path(str(path)).get(variable)
    except Exception as error:  # The user's own code may raise anything.
        raise SensmapError(f"{path}: {type(error).__name__}: {error}") from error
    if not isinstance(found, LuminosityModel):
        raise SensmapError(
            f"{path}: must set {variable} = sensmap.LuminosityModel(function, bounds)"
        )
    return found, path


def resolve_cosmology(cosmology: Any) -> Any:
    """An astropy cosmology: itself, by its name, or flat from ``"H0,OMEGA_M"``."""
    from astropy import cosmology as library

    if isinstance(cosmology, library.FLRW):
        return cosmology
    names = {name.lower(): name for name in library.realizations.available}
    if str(cosmology).lower() in names:
        return getattr(library, names[cosmology.lower()])
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*,\s*(0?\.\d+|1\.?0*)\s*", str(cosmology))
    if match is None or not 20 <= float(match[1]) <= 200:
        raise SensmapError(
            f"cosmology must be H0,OMEGA_M (such as 70,0.3) or one of {', '.join(names.values())}; "
            f"got {cosmology!r}"
        )
    hubble, matter = map(float, match.groups())
    return library.FlatLambdaCDM(hubble, matter, name=f"flat, H0 = {hubble:g}, Om = {matter:g}")


def parse_region(text: str) -> Region:
    """The region in text such as ``"L>44, z>2, NH>24"``."""
    ranges = {name: list(EVERYTHING) for name in ("l", "z", "nh")}
    for part in "".join(text.split()).split(","):
        match = _BOUND.fullmatch(part)
        if match is None:
            raise SensmapError(f"count {text!r}: give bounds such as L>44,z>2,z<3,NH>24")
        ranges[match[1].lower().replace("_", "")][match[2] == "<"] = float(match[3])
    if any(low >= high for low, high in ranges.values()):
        raise SensmapError(f"count {text!r}: the region is empty")
    return Region(*((low, high) for low, high in ranges.values()))


def checked_domain(log_l: Sequence[float], redshift: Sequence[float]) -> Domain:
    """The model's ranges, as yet without N_H."""
    if len(log_l) != 2 or not 36 <= log_l[0] <= log_l[1] - 0.5 <= 49.5:
        raise SensmapError(
            "luminosity-range is two values of log L from 36 to 50, 0.5 or more apart"
        )
    if len(redshift) != 2 or not 0 <= redshift[0] <= redshift[1] - 0.05 <= MAX_REDSHIFT - 5:
        raise SensmapError("redshift-range is two values from 0 to 15, 0.05 or more apart")
    return Domain((log_l[0], log_l[1]), (max(redshift[0], 1e-4), redshift[1]), has_nh=False)


def gather_sources(
    reader: PerSource,
    columns: tuple[str | None, str | None, str | None],
    samples: TableSource | None,
    photoz: TableSource | None,
) -> Sources:
    """What is known of each source, from its flux, redshift and N_H `columns` and its tables."""
    catalogue, (flux_column, redshift_column, nh_column) = reader.catalogue, columns
    log_flux, redshift, log_nh = np.full((3, len(catalogue)), np.nan)
    if flux_column is not None:
        log_flux = log_fluxes(catalogue, flux_column, allow_empty=True)
    if redshift_column is not None:
        # Catalogues mark a missing redshift with 0, −1, −99 or 99.
        given = catalogue.numbers(redshift_column)
        redshift = np.where((given > 0) & (given < MAX_REDSHIFT), given, np.nan)
    if nh_column is not None:
        log_nh = log_column_densities(catalogue.table, nh_column, source=catalogue.name)
    sampled = {} if samples is None else reader.samples(samples)
    distributions = {} if photoz is None else reader.photoz(photoz)
    sources = Sources(log_flux, redshift, log_nh, distributions, sampled)
    placed = np.ones(len(catalogue), bool)
    for index, own in sampled.items():
        placed[index] = own.redshift is not None or np.isfinite(redshift[index])
    catalogue.require(placed, "has samples of luminosity but no redshift")
    if sources.lack_redshift.all():
        raise SensmapError(f"{catalogue.name}: no source has a redshift; give --redshift-column")
    if flux_column is not None or samples is not None:
        return sources
    raise SensmapError("give --flux-column or --samples")


def choose_selection(
    coverage: Coverage, sources: Sources, log_cut: float, response: bool, report: Report
) -> AreaCurve | SampledResponse:
    """Fluxes go through `RESPONSE` where there is one, and samples are always of true flux."""
    if sources.samples and np.isfinite(log_cut):
        raise SensmapError("min-flux cuts on measured flux, so it cannot be used with samples")
    if response and coverage.response is not None:
        whole = FluxResponse.of(coverage)
        rows = whole.log_true
        top = np.nanmax([rows[-1], *sources.log_flux]) + 0.5
        has_fluxes = np.isfinite(np.delete(sources.log_flux, list(sources.samples))).any()
        report.meta |= {"CURVE": "AREA_TRUE", "SELECTN": "RESPONSE" if has_fluxes else "AREA_TRUE"}
        return whole.above(log_cut).sampled(cells(rows[0], top, 0.02))
    if sources.samples and "TRUE" in coverage.curves:
        report.meta |= {"CURVE": "AREA_TRUE", "SELECTN": "AREA_TRUE"}
        true = coverage.curves["TRUE"]
        return AreaCurve(true.log_flux, np.maximum(true.areas - true.areas[0], 0))
    name = fitted_flux_curve(coverage, None)
    report.meta["CURVE"] = report.meta["SELECTN"] = PLAIN if name == PLAIN else f"AREA_{name}"
    if not sources.samples and np.isfinite(sources.log_flux).any():
        # As for source counts, the foot of the curve is trusted only down to the faintest source.
        log_cut = float(np.nanmin(sources.log_flux))
    return coverage.curves[name].above(log_cut)


def check_method(likelihood: str, model: object, posterior: bool, live_points: int) -> None:
    if likelihood not in LIKELIHOODS:
        raise SensmapError(f"likelihood must be {' or '.join(LIKELIHOODS)}; got {likelihood!r}")
    if not 64 <= live_points <= 10_000:
        raise SensmapError(f"live-points must be from 64 to 10000; got {live_points}")
    if posterior and isinstance(model, GridModel):
        raise SensmapError("posterior is for parametric models; the grid's is taken as Gaussian")
    if posterior:
        require_ultranest()


def resolve_spectrum(
    photon_index: float | None, table: TableSource | None, quantity: str | None, domain: Domain
) -> tuple[float | RateTable, str]:
    """What turns luminosity into the coverage's quantity, and that quantity."""
    spectrum: float | RateTable = 1.7 if photon_index is None else photon_index
    own = "FLUX"
    if table is not None:
        if photon_index is not None:
            raise SensmapError("give photon-index or rate-table, not both")
        spectrum, own = read_rate_table(table, domain.redshift[1])
    elif photon_index is not None and not -1 <= photon_index <= 5:
        raise SensmapError(f"photon-index must be from -1 to 5; got {photon_index:g}")
    check_quantity(quantity, own)
    return spectrum, own


def check_quantity(given: str | None, needed: str) -> None:
    if given not in (None, needed):
        raise SensmapError(
            f"the sources are given as {given}, but luminosity is turned into {needed}: "
            "rates need a rate table with RATE_PER_L, and fluxes a photon index or FLUX_PER_L"
        )


def check_sources(
    sources: Sources,
    domain: Domain,
    regions: dict[str, Region],
    likelihood: str,
    spectrum: float | RateTable,
    report: Report,
) -> None:
    if likelihood == "times-area" and not sources.samples:
        raise SensmapError("likelihood times-area is for samples from spectral fits")
    for text, region in regions.items():
        if region.log_nh != EVERYTHING and not sources.nh_measured:
            raise SensmapError(f"count {text!r}: no source has a column density")
    narrow = domain.redshift[0] > 0.05 or domain.redshift[1] < 4
    if sources.lack_redshift.any() and (narrow or domain.log_l[0] > 42 or domain.log_l[1] < 46):
        raise SensmapError(
            f"{sources.lack_redshift.sum()} sources have no redshift and may lie outside so narrow "
            "a range; fit the whole range, and read off the part that you need"
        )
    if sources.nh_measured and not isinstance(spectrum, RateTable):
        report.cautions.append(
            "a power law ignores absorption, so obscured sources count as easy to detect; "
            "give --rate-table for their intrinsic numbers"
        )
    if isinstance(spectrum, RateTable) and not sources.nh_measured:
        report.cautions.append("no source has a column density, so Φ rests on a flat log N_H")
