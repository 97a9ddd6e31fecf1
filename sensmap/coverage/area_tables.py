"""Area curves in plain tables: ours, ersensmap's, or any two columns."""

import re

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.coverage import PLAIN
from sensmap.coverage.hdus import Columns
from sensmap.errors import SensmapError
from sensmap.io.tables import column, declared_unit, find_column, numbers
from sensmap.io.units import amplitude_kind, parse_unit, scale_to, standard_amplitudes

# ersensmap lists the area for a flux one row above the LIMFLUX beside it.
_ERSENSMAP_SHIFT_DEX = 0.05
_SKY_DEG2 = 41253
_AREA_NAME = re.compile(r"area|omega|coverage|deg", re.IGNORECASE)
_FLUX_NAME = re.compile(r"flux|rate|^(log\w*)?s\b", re.IGNORECASE)
_UNIT_IN_WORDS = {"arcmin": "arcmin2", "arcsec": "arcsec2", r"(\b|_)sr\b|sterad": "sr"}


def table_quantity(table: Table) -> str | None:
    """What a table says that its areas go by."""
    kind = _declared_kind(table)
    named = "FLUX" if find_column(table, "LIMFLUX") else None
    return table.meta.get("QUANTITY") or (kind[0] if kind else named)


def table_unit(table: Table) -> str | None:
    """The unit of the `S` that `area_columns` gives, if the table declares one."""
    kind = _declared_kind(table)
    return kind[1] if kind else None


def area_columns(table: Table, name: str) -> Columns:
    """`S` in order and in sensmap's unit, and the areas in deg²."""
    if (found := _roles(table)) is None:
        raise SensmapError(
            f"{name}: not an area curve; it needs two columns, flux (or its log) and area in deg2"
        )
    columns = _columns(table, *found, name)
    shift = (
        _ERSENSMAP_SHIFT_DEX if found[1].get(PLAIN) == "SKY_AREA" and found[0] == "LIMFLUX" else 0
    )
    return columns | {"S": columns["S"] * 10**shift}


def _declared_kind(table: Table) -> tuple[str, str] | None:
    found = _roles(table)
    return amplitude_kind(declared_unit(column(table, found[0]))) if found else None


def _roles(table: Table) -> tuple[str, dict[str, str]] | None:
    """The column of amplitudes, and those of areas by the name of their curve."""
    ours = [
        own
        for own in table.colnames
        if re.fullmatch(r"AREA_(MEAN|PROB|TRUE|[PC]\d\w*)", own.upper())
    ]
    if ours and find_column(table, "S"):
        return "S", {area.upper(): area for area in ours}
    if find_column(table, "LIMFLUX") and find_column(table, "SKY_AREA"):
        return "LIMFLUX", {PLAIN: "SKY_AREA"}
    areas = [own for own in table.colnames if _AREA_NAME.search(own)]
    fluxes = [own for own in table.colnames if _FLUX_NAME.search(own)]
    if len(table.colnames) == 2:
        areas = areas[-1:] or table.colnames[1:]
        fluxes = [own for own in table.colnames if own not in areas]
    return (fluxes[0], {PLAIN: areas[0]}) if len(areas) == len(fluxes) == 1 else None


def _columns(table: Table, flux_column: str, wanted: dict[str, str], name: str) -> Columns:
    flux, unit = numbers(table, flux_column, source=name), declared_unit(column(table, flux_column))
    area = np.transpose([_in_deg2(table, each, name) for each in wanted.values()])
    is_declared = parse_unit(unit)[1]
    is_log = is_declared or flux_column.lower().startswith(("log", "lg")) or (flux < 0).any()
    is_area = np.all((area >= 0) & (area <= _SKY_DEG2 * 1.001), axis=1)
    if len(bad := np.flatnonzero(~(is_area & (abs(flux) < (300 if is_log else np.inf))))):
        raise SensmapError(f"{name}: row {bad[0] + 1} is not a flux with an area in deg2")
    flux = 10**flux if is_log and not is_declared else flux
    flux = standard_amplitudes(flux, unit, f"{name}: column {flux_column}")[0]
    rows = np.lexsort([area[:, 0], flux])[np.sum(flux == 0) :]
    flux, area = flux[rows], area[rows]
    if len(area) < 2 or not area.any(axis=0).all():
        raise SensmapError(f"{name}: an area curve needs two rows or more, and some area")
    if np.any(area[-1] < area.max(axis=0) / 2):
        raise SensmapError(f"{name}: the area falls towards bright fluxes; it must be cumulative")
    return {"S": flux} | dict(zip(wanted, area.T, strict=True))


def _in_deg2(table: Table, area: str, name: str) -> NDArray[np.float64]:
    own = column(table, area)
    declared = declared_unit(own)
    label = f"{own.name} {declared}".lower()
    if re.search(r"log|frac|%|percent", label):
        raise SensmapError(f"{name}: column {own.name} must be an area in deg2")
    if parse_unit(declared)[0] is not None:
        return numbers(table, area, source=name, unit="deg2")
    # A name such as area_arcmin2 declares its unit too.
    unit = next(
        (unit for words, unit in _UNIT_IN_WORDS.items() if re.search(words, label)), declared
    )
    return numbers(table, area, source=name) * scale_to(unit, "deg2", name)
