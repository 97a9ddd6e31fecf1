"""Area curves in plain tables: ours, ersensmap's, or any two columns."""

import re
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.coverage.coverage import PLAIN
from sensmap.coverage.hdus import Columns
from sensmap.errors import SensmapError
from sensmap.io.tables import find_column, numbers

# ersensmap lists the area for a flux one row above the LIMFLUX beside it.
_ERSENSMAP_SHIFT_DEX = 0.05
_SKY_DEG2 = 41253
_AREA_NAME = re.compile(r"area|omega|coverage|deg", re.IGNORECASE)


def table_quantity(table: Table) -> str | None:
    """What a table says that its areas go by."""
    return table.meta.get("QUANTITY") or ("FLUX" if find_column(table, "LIMFLUX") else None)


def area_columns(table: Table, name: str) -> Columns:
    """`S` in order, and the areas in deg²."""
    ours = [column for column in table.colnames if re.fullmatch(r"AREA_\w+", column.upper())]
    if ours and find_column(table, "S") and not find_column(table, "AREA_DEG2"):
        return _columns(table, "S", {area.upper(): area for area in ours}, name)
    if find_column(table, "LIMFLUX") and find_column(table, "SKY_AREA"):
        columns = _columns(table, "LIMFLUX", {PLAIN: "SKY_AREA"}, name)
        return columns | {"S": columns["S"] * 10**_ERSENSMAP_SHIFT_DEX}
    areas = [column for column in table.colnames if _AREA_NAME.search(column)]
    fluxes = [c for c in table.colnames if re.search(r"(?i)flux|rate|^(log\w*)?s$", c)]
    if len(table.colnames) == 2:
        areas = areas[-1:] or table.colnames[1:]
        fluxes = [column for column in table.colnames if column not in areas]
    if len(areas) != 1 or len(fluxes) != 1:
        raise SensmapError(
            f"{name}: not an area curve; it needs two columns, flux (or its log) and area in deg2"
        )
    return _columns(table, fluxes[0], {PLAIN: areas[0]}, name)


def _columns(table: Table, flux_column: str, wanted: dict[str, str], name: str) -> Columns:
    flux, *areas = (numbers(table, each, source=name) for each in (flux_column, *wanted.values()))
    factors = [_to_deg2(table[find_column(table, each)], name) for each in wanted.values()]
    area = np.transpose(areas) * factors
    is_log = flux_column.lower().startswith(("log", "lg")) or (flux < 0).any()
    is_area = np.all((area >= 0) & (area <= _SKY_DEG2 * 1.001), axis=1)
    if len(bad := np.flatnonzero(~(is_area & (abs(flux) < (300 if is_log else np.inf))))):
        raise SensmapError(f"{name}: row {bad[0] + 1} is not a flux with an area in deg2")
    flux = 10**flux if is_log else flux
    rows = np.lexsort([area[:, 0], flux])[np.sum(flux == 0) :]
    flux, area = flux[rows], area[rows]
    if len(area) < 2 or not area.any(axis=0).all():
        raise SensmapError(f"{name}: an area curve needs two rows or more, and some area")
    if np.any(area[-1] < area.max(axis=0) / 2):
        raise SensmapError(f"{name}: the area falls towards bright fluxes; it must be cumulative")
    return {"S": flux} | dict(zip(wanted, area.T, strict=True))


def _to_deg2(area: Any, name: str) -> float:
    if area.unit is not None and area.unit.is_equivalent("deg2"):
        return float(area.unit.to("deg2"))
    label = f"{area.name} {area.unit or ''}".lower()
    if re.search(r"log|frac|%|percent", label):
        raise SensmapError(f"{name}: column {area.name} must be an area in deg2")
    factors = {"arcmin": 60.0**-2, "arcsec": 3600.0**-2, r"\bsr\b|_sr\b|sterad": np.degrees(1) ** 2}
    return next((factor for unit, factor in factors.items() if re.search(unit, label)), 1.0)
