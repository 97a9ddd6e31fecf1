"""Coverage as the population fits need it: from our files, ersensmap's, or two columns of text."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.curves import AreaCurve
from sensmap.coverage.hdus import QUANTITIES
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.io.outputs import read_kind
from sensmap.io.tables import find_column, numbers, read_table, source_name
from sensmap.population.flux_response import FluxResponse

#: A path, a survey's folder, a table, an HDUList, or a result that has ``to_hdulist``.
CoverageSource: TypeAlias = Any
#: The name of the only curve in a file that is not ours.
PLAIN = "AREA"

# ersensmap lists the area for a flux one row above the LIMFLUX beside it.
_ERSENSMAP_SHIFT_DEX = 0.05
_SKY_DEG2 = 41253
_AREA_NAME = re.compile(r"area|omega|coverage|deg", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Coverage:
    """A survey's area curves in one quantity.

    Attributes
    ----------
    curves
        By name: ``MEAN``, ``PROB``, ``TRUE`` and the like, or `PLAIN`.
    quantity, unit
        ``FLUX``, ``RATE`` or ``COUNTS``, and its FITS unit. None where the file does not say.
    maps
        The file or HDUList that holds the limit maps, if there are any.
    """

    name: str
    curves: dict[str, AreaCurve]
    quantity: str | None = None
    unit: str | None = None
    response: FluxResponse | None = None
    detml: float | None = None
    maps: Path | fits.HDUList | None = None
    inputs: list[Path] = field(default_factory=list)

    def limits_at(self, curve: str, ra: NDArray, dec: NDArray) -> NDArray[np.float64] | None:
        """A map's limits at ICRS positions, NaN outside; None if it has no place on the sky."""
        from astropy.coordinates import SkyCoord

        from sensmap.io.images import read_image

        extension = f"{self.quantity}_{curve}"
        in_memory = isinstance(self.maps, fits.HDUList)
        image = read_image(self.maps[extension] if in_memory else f"{self.maps}[{extension}]")  # type: ignore[index]
        if not image.wcs.has_celestial:
            return None
        x, y = np.floor(np.add(image.wcs.world_to_pixel(SkyCoord(ra, dec, unit="deg")), 0.5))
        inside = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
        limits = np.full(len(ra), np.nan)
        limits[inside] = image.data[y[inside].astype(int), x[inside].astype(int)]
        return limits


def read_coverage(
    source: CoverageSource, quantity: str | None = None, likely: str | None = None
) -> Coverage:
    """Read area curves in `quantity`; else in `likely`, if there; else in the most physical."""
    quantity = checked_quantity(quantity)
    source = source.to_hdulist() if hasattr(source, "to_hdulist") else source
    if isinstance(source, fits.HDUList):
        return _from_hdus(source, source, quantity, likely, "the coverage")
    if isinstance(source, str | PathLike):
        source = Path(source, "coverage.fits") if Path(source).is_dir() else Path(source)
        if is_ours(source):
            read_kind(source)
            with open_fits(source) as hdus:
                return _from_hdus(hdus, source, quantity, likely, str(source))
    table, name = read_table(source), source_name(source, "the coverage")
    inputs = [source] if isinstance(source, Path) else []
    found = table.meta.get("QUANTITY") or ("FLUX" if find_column(table, "LIMFLUX") else None)
    if quantity and found and found != quantity:
        raise SensmapError(f"{name}: its areas go by {found}, not by {quantity}")
    amplitude = find_column(table, "S")
    unit = table[amplitude].unit if amplitude else None
    unit = unit if unit is None else str(unit)
    detml = table.meta.get("DETML")
    return Coverage(name, _curves(table, name), found or quantity, unit, detml=detml, inputs=inputs)


def curve_among(wanted: str, names: Collection[str], owner: str) -> str:
    """The one of `names` that a user means by, say, ``area_p2.3``."""
    name = wanted.upper().removeprefix("AREA_").replace(".", "_")
    if name not in names:
        raise SensmapError(f"{owner}: no curve {wanted}; it has {', '.join(names)}")
    return name


def checked_quantity(quantity: str | None) -> str | None:
    """``FLUX``, ``RATE``, ``COUNTS`` or None, from a user's spelling."""
    if quantity is not None and quantity.upper() not in QUANTITIES:
        raise SensmapError(f"quantity must be flux, rate or counts; got {quantity!r}")
    return quantity and quantity.upper()


def is_ours(path: Path) -> bool:
    """Whether a file is FITS with sensmap's stamp."""
    try:
        with open_fits(path) as hdus:
            return "SMKIND" in hdus[0].header
    except SensmapError:
        return False


def quantity_in(hdus: fits.HDUList, wanted: str | None, name: str) -> str:
    """The quantity asked for, or else the most physical, among a file's coverage tables."""
    present = [quantity for quantity in QUANTITIES if f"COVERAGE_{quantity}" in hdus]
    if not present:
        raise SensmapError(f"{name}: has no coverage table")
    if wanted not in (None, *present):
        raise SensmapError(f"{name}: has no areas by {wanted}, only by {', '.join(present)}")
    return wanted or present[-1]


def _from_hdus(
    hdus: fits.HDUList,
    origin: Path | fits.HDUList,
    wanted: str | None,
    likely: str | None,
    name: str,
) -> Coverage:
    quantity = quantity_in(hdus, wanted or (likely if f"COVERAGE_{likely}" in hdus else None), name)
    table = hdus[f"COVERAGE_{quantity}"]
    return Coverage(
        name,
        _curves(Table(table.data), name),
        quantity,
        table.columns["S"].unit,
        _response(hdus, quantity),
        hdus[0].header.get("DETML"),
        origin if f"{quantity}_MEAN" in hdus else None,
        [origin] if isinstance(origin, Path) else [],
    )


def _response(hdus: fits.HDUList, quantity: str) -> FluxResponse | None:
    if "RESPONSE" not in hdus:
        return None
    own, data = hdus["RESPONSE"].header["QUANTITY"], hdus["RESPONSE"].data
    shift = 0.0
    if own != quantity:
        # A flux is a rate times a constant, and their tables share rows. Counts are neither.
        ours, theirs = (hdus[f"COVERAGE_{name}"].data["S"] for name in (quantity, own))
        if "COUNTS" in (own, quantity) or not _proportional(ours, theirs):
            return None
        shift = np.log10(ours[0] / theirs[0])
    edges = np.append(data["S_FIT_LO"][0], data["S_FIT_HI"][0, -1])
    areas = np.array(data["AREA"], float)
    return FluxResponse(np.log10(data["S_TRUE"]) + shift, np.log10(edges) + shift, areas)


def _proportional(first: NDArray, second: NDArray) -> bool:
    return len(first) == len(second) and np.ptp(np.log(first / second)) < 1e-5


def _curves(table: Table, name: str) -> dict[str, AreaCurve]:
    ours = [column for column in table.colnames if re.fullmatch(r"AREA_\w+", column.upper())]
    if ours and find_column(table, "S") and not find_column(table, "AREA_DEG2"):
        return {area.upper()[5:]: _curve(table, "S", area, name) for area in ours}
    if find_column(table, "LIMFLUX") and find_column(table, "SKY_AREA"):
        curve = _curve(table, "LIMFLUX", "SKY_AREA", name)
        return {PLAIN: AreaCurve(curve.log_flux + _ERSENSMAP_SHIFT_DEX, curve.areas)}
    areas = [column for column in table.colnames if _AREA_NAME.search(column)]
    fluxes = [c for c in table.colnames if re.search(r"(?i)flux|rate|^(log\w*)?s$", c)]
    if len(table.colnames) == 2:
        areas = areas[-1:] or table.colnames[1:]
        fluxes = [column for column in table.colnames if column not in areas]
    if len(areas) != 1 or len(fluxes) != 1:
        raise SensmapError(
            f"{name}: not an area curve; it needs two columns, flux (or its log) and area in deg2"
        )
    return {PLAIN: _curve(table, fluxes[0], areas[0], name)}


def _curve(table: Table, flux_column: str, area_column: str, name: str) -> AreaCurve:
    flux, area = (numbers(table, column, source=name) for column in (flux_column, area_column))
    area = area * _to_deg2(table[find_column(table, area_column)], name)
    bad = np.flatnonzero(~(np.isfinite(flux) & (area >= 0) & (area <= _SKY_DEG2 * 1.001)))
    if len(bad):
        raise SensmapError(f"{name}: row {bad[0] + 1} is not a flux with an area in deg2")
    if not (flux_column.lower().startswith(("log", "lg")) or (flux < 0).any()):
        flux, area = np.log10(flux[flux > 0]), area[flux > 0]
    order = np.lexsort([area, flux])
    if len(area) < 2 or not area.any():
        raise SensmapError(f"{name}: an area curve needs two rows or more, and some area")
    if area[order][-1] < area.max() / 2:
        raise SensmapError(f"{name}: the area falls towards bright fluxes; it must be cumulative")
    return AreaCurve(flux[order], area[order])


def _to_deg2(area: Any, name: str) -> float:
    if area.unit is not None and area.unit.is_equivalent("deg2"):
        return float(area.unit.to("deg2"))
    label = f"{area.name} {area.unit or ''}".lower()
    if re.search(r"log|frac|%|percent", label):
        raise SensmapError(f"{name}: column {area.name} must be an area in deg2")
    factors = {"arcmin": 60.0**-2, "arcsec": 3600.0**-2, r"\bsr\b|_sr\b|sterad": np.degrees(1) ** 2}
    return next((factor for unit, factor in factors.items() if re.search(unit, label)), 1.0)
