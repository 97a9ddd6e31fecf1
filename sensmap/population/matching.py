"""Cutting a catalogue to the sources that a coverage describes."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.reading import Catalogue
from sensmap.coverage.coverage import PLAIN, Coverage, curve_among
from sensmap.coverage.curves import AreaCurve
from sensmap.errors import SensmapError
from sensmap.io.tables import column
from sensmap.population.report import Report


def choose_sources(
    catalogue: Catalogue,
    coverage: Coverage,
    report: Report,
    where: str | Iterable[str],
    detml_column: str | None,
) -> Catalogue:
    """The sources that the user wants and that the coverage describes."""
    if not len(catalogue):
        raise SensmapError(f"{catalogue.name}: has no sources")
    conditions = [where] if isinstance(where, str) else list(where)
    report.meta |= {"CATALOG": catalogue.name, "COVERAGE": coverage.name, "NROWS": len(catalogue)}
    report.meta |= {"WHERE": " and ".join(conditions)} if conditions else {}
    catalogue = catalogue.where(conditions)
    report.meta |= coverage.keywords()
    report.cautions += coverage.cautions()
    if coverage.footprint is not None and catalogue.has_positions:
        inside = coverage.footprint.holds(*catalogue.positions())
        report.leave_out(catalogue, ~inside, "where the map has no limit")
        catalogue = catalogue.subset(inside)
    if not len(catalogue):
        raise SensmapError(f"{catalogue.name}: no source lies on the map in {coverage.name}")
    detml = catalogue.detml(detml_column)
    if detml is None or coverage.detml is None:
        return catalogue
    return _at_threshold(catalogue, detml, coverage.detml, report)


def _at_threshold(
    catalogue: Catalogue, detml: NDArray[np.float64], threshold: float, report: Report
) -> Catalogue:
    below = detml < threshold * (1 - 1e-6)
    if below.all():
        raise SensmapError(
            f"{catalogue.name}: no source reaches the coverage's DET_ML {threshold:g}"
        )
    report.leave_out(catalogue, below, f"below the coverage's DET_ML of {threshold:g}")
    # Sources crowd towards a threshold. The gap to the first is small beside that to the 20th.
    above = np.log(np.sort(detml[np.isfinite(detml)])[:20] / threshold)
    if len(above) == 20 and above[0] > max(above[-1] / 2, 0.05):
        report.cautions.append(
            f"the catalogue starts at DET_ML {np.nanmin(detml):.3g}, but the coverage is for "
            f"{threshold:g}: unless --min-flux is well above both limits, the counts are too low"
        )
    return catalogue.subset(~below)


def quantity_of(catalogue: Catalogue, flux_column: str | None) -> str | None:
    """The quantity that the flux column's unit or name shows, if any."""
    if flux_column is None:
        return None
    values = column(catalogue.table, flux_column, source=catalogue.name)
    words = f"{values.name} {values.unit or ''}".lower().replace(" ", "")
    signs = {"FLUX": ("erg", "cgs", "flux"), "RATE": ("rate", "/s"), "COUNTS": ("cts", "count")}
    return next((name for name, parts in signs.items() if any(p in words for p in parts)), None)


def log_fluxes(
    catalogue: Catalogue, name: str, *, allow_empty: bool = False
) -> NDArray[np.float64]:
    """log₁₀ of a column of fluxes. A column that is negative throughout is that already."""
    flux = catalogue.numbers(name)
    empty = np.isnan(flux) & allow_empty
    is_log = np.all((flux < 0) | np.isnan(flux))
    valid = np.isfinite(flux) & ((flux > -30) if is_log else (flux > 0))
    catalogue.require(valid | empty, f"has no positive flux in column {name}; see --where")
    return flux if is_log else np.log10(flux)


def log_min_flux(min_flux: float | None) -> float:
    if min_flux is not None and not 0 < min_flux < np.inf:
        raise SensmapError(f"min-flux must be a positive flux; got {min_flux:g}")
    return -np.inf if min_flux is None else float(np.log10(min_flux))


def fitted_flux_curve(coverage: Coverage, wanted: str | None) -> str:
    """The name of the area curve that goes with measured fluxes."""
    usual = [name for name in ("PROB", PLAIN, "MEAN", *coverage.curves) if name in coverage.curves]
    name = usual[0] if wanted is None else curve_among(wanted, coverage.curves, coverage.name)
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
