"""Names and numbers as people spell them in the cells of a table."""

import re
from contextlib import suppress

import numpy as np
from astropy.table import Column
from astropy.units import Unit
from numpy.typing import NDArray

from sensmap.errors import SensmapError

#: What people write for "no value", in lower case.
MISSING = frozenset({"", "-", "--", "---", "...", "na", "n/a", "#n/a", "nan", "null", "none"})
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eEdD][-+−]?\d+)?")
#: Digits that a number would lose.
IDENTIFIER = re.compile(r"0\d+|\d{19,}")

# 1,234 alone may be a thousand.
_DECIMAL_COMMA = re.compile(r"(?![-+−]?[1-9]\d{0,2},\d{3}$)[-+−]?\d*,\d+([eE][-+−]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?([1-9]\d{0,2}\.\d{3}|\d{0,3})(,\d+)?")
_TO_PYTHON = str.maketrans("−Dd_", "-ee?")


def name_key(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def text_to_numbers(cells: NDArray[np.str_], where: str, decimal: str = ".") -> NDArray[np.float64]:
    """Text as floats, with NaN for what is `MISSING`. `where` names the column in errors."""
    values = np.full(len(cells), np.nan)
    for row, cell in enumerate(map(str.strip, np.asarray(cells).tolist())):
        try:
            if cell.lower() not in MISSING:
                values[row] = float(cell.translate(_TO_PYTHON).replace(decimal, "."))
        except ValueError:
            if _DECIMAL_COMMA.fullmatch(cell) and decimal == ".":
                text_to_numbers(cells, where, ",")  # Names the odd cell that kept the column text.
            advice = "; write numbers as 1234.5" if re.match(r"[-+]?[.,]?\d", cell) else ""
            raise SensmapError(
                f"{where}, row {row + 1}: {cell!r} is not a number{advice}"
            ) from None
    return values


def decimal_mark(names: list[str], columns: list[list[str]]) -> str:
    """A comma or a point, going by the first cells of a table's `columns`."""
    if not any(_DECIMAL_COMMA.fullmatch(cell) for cells in columns for cell in cells):
        return "."
    for name, cells in zip(names, columns, strict=True):
        dotted = [cell for cell in cells if "." in cell]
        if dotted and all(map(_MAYBE_THOUSANDS.fullmatch, cells)):
            raise SensmapError(
                f"column {name}: {dotted[0]!r} is ambiguous beside decimal commas; "
                "use one decimal mark and no thousands separator"
            )
    return ","


def typed(column: Column, unit: str, decimal: str | None) -> Column:
    """A column that astropy read, with its `unit`. Text stays text if `decimal` is None.

    Otherwise it becomes numbers if only a decimal comma, a Fortran exponent or an NA kept it text.
    """
    if column.dtype.kind == "U":
        column = Column(np.ma.filled(column, ""), copy=False)
        with suppress(SensmapError):
            if decimal and np.isfinite(values := text_to_numbers(column, "", decimal)).any():
                column = Column(values, copy=False)
    unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", unit)
    column.unit = Unit(unit, parse_strict="silent") if unit else None
    return column
