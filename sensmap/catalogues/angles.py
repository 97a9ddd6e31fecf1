"""Right ascension and declination in degrees, however a table spells them."""

import re

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.names import DEC_PARTS, DEC_SIGN, RA_PARTS
from sensmap.io.tables import column, declared_unit, find_column, numbers

Floats = NDArray[np.float64]

# astropy's Angle reads the same, but takes minutes over a million rows.
_SEXAGESIMAL = re.compile(
    r"""\s*([-+−]?)\s*(\d+)([:hd° ])\s*(\d+\.?\d*)(?:[:m'′ ]\s*(\d+\.?\d*))?[ms"″'′]*\s*"""
)
_HOURS = re.compile(r"(?i)h|hr|hours?")


def degrees(table: Table, name: str, source: str, *, is_ra: bool) -> Floats:
    """A column of angles, NaN where a cell is none. A sexagesimal RA is in hours unless marked."""
    values = column(table, name, source=source)
    cells = np.ma.filled(values, "").tolist() if values.dtype.kind == "U" else []
    if any(map(_SEXAGESIMAL.fullmatch, cells[:100])):
        return np.array([_sexagesimal(cell, is_ra) for cell in cells])
    if _HOURS.fullmatch(declared_unit(values)):
        return 15 * numbers(table, name, source=source)
    return numbers(table, name, source=source, unit="deg")


def has_parts(table: Table) -> bool:
    """Whether positions are split into the columns RAh, RAm and so on."""
    return all(find_column(table, name) for name in (*RA_PARTS, *DEC_PARTS))


def from_parts(table: Table, source: str) -> tuple[Floats, Floats]:
    """RA and Dec in degrees from those columns."""
    ra, dec = (
        sum(abs(numbers(table, name, source=source)) / 60**n for n, name in enumerate(names))
        for names in (RA_PARTS, DEC_PARTS)
    )
    signs = np.ma.filled(column(table, DEC_SIGN, source=source).astype(str), "")
    return 15 * np.asarray(ra), np.where(np.char.strip(signs) == "-", -1, 1) * dec


def _sexagesimal(cell: str, is_ra: bool) -> float:
    match = _SEXAGESIMAL.fullmatch(cell)
    if match is None or max(minutes := float(match[4]), seconds := float(match[5] or 0)) > 60:
        return np.nan
    scale = 15 if match[3] == "h" or (is_ra and match[3] not in "d°") else 1
    sign = -1 if match[1] in ("-", "−") else 1
    return sign * scale * (int(match[2]) + minutes / 60 + seconds / 3600)
