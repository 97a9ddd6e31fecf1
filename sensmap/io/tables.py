"""The one reader of tables that people type or save, and case-blind access to their columns."""

import gzip
import re
import warnings
import zlib
from collections.abc import Iterable
from difflib import get_close_matches
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from astropy.io import fits
from astropy.table import Column, Table
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.text_tables import MISSING, name_key, parse_text_table

TableSource: TypeAlias = str | PathLike[str] | Table

_FORMAT_BY_START = {b"# %ECSV": "ascii.ecsv", b"<?xml": "votable", b"<VOTABLE": "votable"}
_FORMAT_BY_SUFFIX = {".html": "ascii.html", ".ipac": "ascii.ipac", ".mrt": "ascii.mrt"}
_FORMAT_BY_SUFFIX |= {".rdb": "ascii.rdb", ".tex": "ascii.latex"}
_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COLUMNS_LISTED = 12
_UNIT_IN_NAME = re.compile(r"\s*[(\[].*[)\]]\s*$")
_STRUCTURAL_KEYWORDS = {"SIMPLE", "BITPIX", "EXTEND", "CHECKSUM", "DATASUM", "COMMENT", "HISTORY"}


def read_table(
    source: TableSource,
    *,
    expect: Iterable[str] = (),
    text: Iterable[str] = (),
    hdu: str | None = None,
) -> Table:
    """Read FITS, ECSV, VOTable or separated text, gzipped or not, going by the file's content.

    Text may be separated by commas, semicolons, tabs, bars or blanks, and may have a title,
    comments, empty rows, a commented header, or no header (``col1``, ``col2``, ...). An empty
    cell is NaN among numbers and ``""`` among text. Digits with a leading zero stay text.

    Parameters
    ----------
    source
        A path. A table is returned as it is.
    expect
        Column names, any of which marks the header row. Give them where the rows may hold no
        numbers, since such a row looks like a title or a header.
    text
        Columns of a text file that stay text whatever they hold.
    hdu
        The FITS extension to prefer. Without it, or if it is absent, the first table is read.
        The meta of a FITS table includes the primary header's keywords.
    """
    if isinstance(source, Table):
        return source
    path = Path(source)
    try:
        with warnings.catch_warnings():
            # Mission files are full of units and cards that astropy frowns upon.
            warnings.simplefilter("ignore", AstropyWarning)
            return _parse(_contents(path), path, expect, text, hdu)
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


def numbers(table: Table, *names: str, source: object = "table") -> NDArray[np.float64]:
    """A `column` as floats, with NaN where a cell is empty or masked."""
    values = column(table, *names, source=source)
    if values.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):  # The XMM pipeline writes signalling NaNs.
            floats = np.ma.filled(np.ma.array(values, subok=False).astype(float), np.nan)
            return np.where(np.isnan(floats), np.nan, floats)
    cells = [str(cell).strip() for cell in np.ma.filled(values.astype(str), "")]
    bad = [cell for cell in cells if cell.lower() not in MISSING and not _is_float(cell)]
    if bad:
        # One odd cell keeps a column of decimal commas as text, and it is the one to name.
        cell = next((cell for cell in bad if not _is_float(cell.replace(",", "."))), bad[0])
        advice = "; write numbers as 1234.5" if re.match(r"[-+]?[.,]?\d", cell) else ""
        where = f"column {values.name}, row {cells.index(cell) + 1}"
        raise SensmapError(f"{source}: {where}: {cell!r} is not a number{advice}")
    return np.array([np.nan if cell.lower() in MISSING else float(cell) for cell in cells])


def _is_float(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _contents(path: Path) -> bytes:
    contents = path.read_bytes()
    return gzip.decompress(contents) if contents.startswith(b"\x1f\x8b") else contents


def _parse(
    contents: bytes, path: Path, expect: Iterable[str], text: Iterable[str], hdu: str | None
) -> Table:
    if contents.startswith(b"SIMPLE  ="):
        return _fits_table(contents, hdu)
    if contents.startswith(_SPREADSHEET_STARTS):
        raise SensmapError("a spreadsheet or an archive; save the table as CSV")
    decoded = contents.decode("utf-8-sig")
    start = decoded.lstrip()[:8].encode()
    known = next((name for key, name in _FORMAT_BY_START.items() if start.startswith(key)), None)
    known = known or _FORMAT_BY_SUFFIX.get(path.suffix.lower())
    if known is None and re.match(
        r"(\\.*\n)*\|.*\|\s*\n\|\s*(double|float|long|int|char)", decoded
    ):
        known = "ascii.ipac"
    if known == "votable":
        return Table.read(BytesIO(contents), format=known)
    if known:
        return Table.read(decoded.splitlines(), format=known)
    return parse_text_table(decoded, expect=expect, text=text)


def _fits_table(contents: bytes, preferred: str | None) -> Table:
    with fits.open(BytesIO(contents)) as hdus:
        tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
        if not tables:
            raise SensmapError("the FITS file holds no table")
        chosen = next((hdu for hdu in tables if hdu.name == preferred), tables[0])
        table = Table.read(chosen, unit_parse_strict="silent", mask_invalid=False)
        for key, value in hdus[0].header.items():
            if key and key not in _STRUCTURAL_KEYWORDS and not key.startswith("NAXIS"):
                table.meta.setdefault(key, value)
    table.convert_bytestring_to_unicode()
    return table
