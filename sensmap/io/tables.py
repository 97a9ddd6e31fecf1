"""The one reader of tables, and access to their columns by loose names and in known units."""

import re
import warnings
import zlib
from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike
from typing import TypeAlias

import numpy as np
from astropy.table import Column, Table
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.cells import name_key, text_to_numbers
from sensmap.io.fitsfiles import split_extension
from sensmap.io.table_formats import parse_table
from sensmap.io.units import amplitude_kind, parse_unit, scale_to, standard_amplitudes

TableSource: TypeAlias = str | PathLike[str] | Table

_COLUMNS_LISTED = 12
_UNIT_IN_NAME = re.compile(r"\s*[(\[](.*)[)\]]\s*$")
_FUNCTION = re.compile(
    r"(?i)(log|log10|lg|N|P)\s*\([^/]*\)"
)  # log(S) has no unit, siemens or other.
_LOGARITHM_NAME = re.compile(r"(?i)(log|lg)")
_NAME_SIGNS = {"FLUX": "flux|(?<![a-z])erg|cgs", "RATE": "(?<![aeiou])rate|/s"}
_NAME_SIGNS["COUNTS"] = "(?<![aeiou])cts|counts?(?![a-z])"  # Not objects, nor counterpart.
# No amplitude is so faint: such a logarithm stands for none, as -99 often does.
_LOWEST_LOG = -30


def read_table(
    source: TableSource,
    *,
    expect: Iterable[str] = (),
    text: Iterable[str] = (),
    hdu: str | None = None,
) -> Table:
    """Read FITS, ECSV, VOTable, CDS, AAS, IPAC or separated text, going by the file's content.

    Text may be separated by commas, semicolons, tabs, bars or blanks, and may have a title,
    comments, empty rows, a commented header, or no header (``col1``, ``col2``, ...). An empty
    cell is masked among numbers and ``""`` among text. Digits with a leading zero stay text.

    Parameters
    ----------
    source
        A path, gzipped or not; ``file[NAME]`` picks one of its tables. A table is returned as is.
    expect
        Column names, the likeliest first. They pick one of several tables, and mark the header
        of text whose rows may hold no numbers, since such a row looks like a title or a header.
    text
        Columns of a text file that stay text whatever they hold.
    hdu
        The FITS extension to prefer. Without it, or if it is absent, the first table is read.
        The meta of a FITS table includes the primary header's keywords.
    """
    if isinstance(source, Table):
        return source
    path, wanted = split_extension(source)
    try:
        with warnings.catch_warnings():
            # Mission files are full of units and cards that astropy frowns upon.
            warnings.simplefilter("ignore", AstropyWarning)
            return parse_table(path, list(expect), list(text), wanted, hdu)
    except UnicodeDecodeError:
        raise SensmapError(f"{path}: not FITS or UTF-8 text; save it as UTF-8") from None
    except SensmapError as error:
        raise SensmapError(f"{path}: {error}") from None
    except (OSError, EOFError, ValueError, TypeError, KeyError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise SensmapError(f"{path}: cannot read a table: {cause}") from None


def source_name(source: object, fallback: str = "table") -> str:
    """What messages call an input: its path, or `fallback` for something in memory."""
    return str(source) if isinstance(source, str | PathLike) else fallback


def find_column(table: Table, *names: str) -> str | None:
    """The table's own spelling of the first of `names` that it has, or None.

    Letter case, blanks for underscores, and a unit in brackets after the name are overlooked.
    """
    for name in names:
        if name in table.colnames:
            return name
        for spell in (name_key, lambda own: name_key(_UNIT_IN_NAME.sub("", own))):
            matches = [own for own in table.colnames if spell(own) == name_key(name)]
            if len(matches) > 1:
                raise SensmapError(f"column {name!r} could be any of {', '.join(matches)}")
            if matches:
                return matches[0]
    return None


def column(table: Table, *names: str, source: object = "table") -> Column:
    """The first of the columns `names` that the table has. `source` names it in the error."""
    found = find_column(table, *names)
    if found is None:
        listed = ", ".join(table.colnames)
        if len(table.colnames) > _COLUMNS_LISTED:
            # Mission catalogues have hundreds, and the one that was meant is seldom early.
            by_key = {name_key(own): own for own in table.colnames}
            near = get_close_matches(name_key(names[0]), by_key, _COLUMNS_LISTED, cutoff=0)
            listed = ", ".join(by_key[key] for key in near) + ", ..."
        raise SensmapError(f"{source}: no column {' or '.join(names)}; it has {listed}")
    return table[found]


def numbers(
    table: Table, *names: str, source: object = "table", unit: str | None = None
) -> NDArray[np.float64]:
    """A `column` as floats, with NaN where a cell is empty; in `unit`, if it declares another."""
    values = column(table, *names, source=source)
    where = f"{source}: column {values.info.name}"
    if values.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):  # The XMM pipeline writes signalling NaNs.
            floats = np.ma.filled(np.ma.array(values, subok=False).astype(float), np.nan)
            floats = np.where(np.isnan(floats), np.nan, floats)
    else:
        floats = text_to_numbers(np.ma.filled(values.astype(str), ""), where)
    if unit is None:
        return floats
    if parse_unit(declared_unit(values))[1]:
        floats = 10**floats
    return floats * scale_to(declared_unit(values), unit, where)


def declared_unit(values: Column) -> str:
    """A column's unit as text: its own, or else what its name has in brackets."""
    if values.unit is not None and str(values.unit):
        return str(values.unit)
    in_name = _UNIT_IN_NAME.search(values.info.name)
    return in_name[1] if in_name and not _FUNCTION.fullmatch(values.info.name) else ""


def quantity_shown(values: Column) -> str | None:
    """``FLUX``, ``RATE`` or ``COUNTS``, as a column's unit shows, or else its name."""
    if kind := amplitude_kind(declared_unit(values)):
        return kind[0]
    name = values.info.name.lower()
    return next((kind for kind, signs in _NAME_SIGNS.items() if re.search(signs, name)), None)


def amplitude_column(
    table: Table, name: str, quantity: str | None = None, *, source: object = "table"
) -> NDArray[np.float64]:
    """Fluxes, rates or counts, linear and in sensmap's unit. Negative values are left as they are.

    A column holds logarithms if its unit or its name says so, or if it is negative throughout.
    """
    own = column(table, name, source=source)
    values, unit = numbers(table, name, source=source), declared_unit(own)
    is_negative = np.any((values < 0) & (values > _LOWEST_LOG)) and not np.any(values >= 0)
    if (is_declared := parse_unit(unit)[1]) or is_negative or _LOGARITHM_NAME.match(own.info.name):
        values = np.where(values > _LOWEST_LOG, np.minimum(values, 300), np.nan)
        values = values if is_declared else 10**values
    where = f"{source}: column {own.info.name}"
    return standard_amplitudes(values, unit, where, quantity or quantity_shown(own))[0]
