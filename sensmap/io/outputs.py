"""What all the files that sensmap writes share: a stamp, safe text and an atomic write."""

import gzip
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, atomic_write
from sensmap.io.fitsfiles import open_fits
from sensmap.version import __version__

if TYPE_CHECKING:
    from astropy.table import Table

FORMAT_VERSION = 1
LONG_STRINGS = ("LONGSTRN", "OGIP 1.0", "long strings run on in CONTINUE cards")

_GZIP_SUFFIXES = (".gz", ".ftz")
_FITS_SUFFIXES = (".fits", ".fit", ".fts", ".ds", ".ftz", ".fits.gz", ".fit.gz")
_SPELLED_OUT = str.maketrans(
    {"Δ": "Delta ", "σ": "sigma", "ν": "nu", "±": "+/-", "×": "x", "²": "2", "≤": "<=", "≥": ">="}
    | {"–": "-", "−": "-", "″": " arcsec", "′": " arcmin", "°": " deg"}
)
# What a spreadsheet would run as a formula. Signed numbers and sexagesimal angles are harmless.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.:\s]*$)")


def stamp(kind: str) -> dict[str, Any]:
    """The keywords that say what kind of file this is, and what wrote it."""
    return {"SMFORMAT": FORMAT_VERSION, "SMKIND": kind, "CREATOR": f"sensmap {__version__}"}


def header_text(text: str) -> str:
    """Prose as the printable ASCII that FITS allows: symbols spelled out, the rest escaped."""
    return escape(text.translate(_SPELLED_OUT))


def escape(text: str) -> str:
    """Any text as printable ASCII, with Python's backslash escapes. `unescape` undoes it."""
    return text.encode("unicode_escape").decode("ascii")


def unescape(text: str) -> str:
    """The text that `escape` was given."""
    return text.encode("ascii").decode("unicode_escape")


def stamped_primary(kind: str, keywords: Mapping[str, Any] | None = None) -> fits.PrimaryHDU:
    """An empty primary HDU with the stamp, then `keywords` (values or (value, comment) pairs)."""
    primary = fits.PrimaryHDU()
    primary.header.update(stamp(kind))
    primary.header.append(LONG_STRINGS)
    primary.header.update(keywords or {})
    return primary


def write_hdulist(hdus: fits.HDUList, path: PathLike) -> None:
    """`write_fits`, atomically."""
    with atomic_write(path) as temporary:
        write_fits(hdus, temporary)


def write_fits(hdus: fits.HDUList, path: Path) -> None:
    """Write a new FITS file; gzipped if the name ends in ``.gz`` or ``.FTZ``."""
    if path.suffix.lower() in _GZIP_SUFFIXES:
        # Without a time stamp, the same content gives the same bytes.
        with gzip.GzipFile(path, "wb", compresslevel=4, mtime=0) as stream:
            hdus.writeto(stream)
    else:
        hdus.writeto(path)


def table_format(path: PathLike) -> str:
    """``"fits"``, ``"ecsv"`` or ``"csv"``, by the suffix. Call it before the work starts."""
    name = Path(path).name.lower()
    if name.endswith(_FITS_SUFFIXES):
        return "fits"
    if name.endswith((".ecsv", ".csv")):
        return name.rpartition(".")[2]
    raise SensmapError(f"{path}: the name of a table must end in .fits, .ecsv or .csv")


def write_table(table: "Table", path: PathLike, kind: str) -> None:
    """Write a stamped table atomically, as FITS, ECSV or CSV by the suffix.

    CSV has no place for metadata, so it gets the stamp as two last columns and loses the rest.
    """
    form = table_format(path)
    table = table.copy(copy_data=False)
    table.meta = {**table.meta, **stamp(kind)}
    if form == "fits":
        write_hdulist(fits.HDUList([stamped_primary(kind), table_hdu(table)]), path)
        return
    if form == "csv":
        _check_flat(table, path)
        _rewrite_text(table, lambda text: "'" + text if _FORMULA.match(text) else text)
        table["SMKIND"], table["SMFORMAT"] = [kind] * len(table), [FORMAT_VERSION] * len(table)
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        table.write(file, format=f"ascii.{form}")


def table_hdu(table: "Table", name: str | None = None) -> fits.BinTableHDU:
    """A table as an HDU, with whatever FITS cannot hold of its text escaped."""
    table = table.copy(copy_data=False)
    _rewrite_text(table, escape)
    table.meta = {
        key: header_text(value) if isinstance(value, str) else value
        for key, value in table.meta.items()
    }
    hdu = fits.table_to_hdu(table)
    hdu.header.set(*LONG_STRINGS)
    if name is not None:
        hdu.name = name
    return hdu


def read_kind(path: PathLike) -> str:
    """The `SMKIND` of a file that sensmap wrote."""
    if not Path(path).is_file():
        raise SensmapError(f"{path}: no such file")
    keywords = _read_stamp(Path(path))
    if "SMKIND" not in keywords or "SMFORMAT" not in keywords:
        raise SensmapError(f"{path}: not a file that sensmap wrote (it has no SMKIND)")
    if keywords["SMFORMAT"] != FORMAT_VERSION:
        raise SensmapError(
            f"{path}: has format {keywords['SMFORMAT']}, but sensmap {__version__} "
            f"reads format {FORMAT_VERSION}"
        )
    return str(keywords["SMKIND"])


def _read_stamp(path: Path) -> Mapping[str, Any]:
    suffix = path.suffix.lower()
    if suffix not in (".ecsv", ".csv"):
        with open_fits(path) as hdus:
            return hdus[0].header
    from astropy.table import Table

    try:
        table = Table.read(path, format=f"ascii{suffix}", encoding="utf-8")
    except ValueError as error:
        raise SensmapError(f"{path}: not a table that sensmap wrote") from error
    return dict(table[0]) if suffix == ".csv" and len(table) else table.meta


def _check_flat(table: "Table", path: PathLike) -> None:
    for name in table.colnames:
        if table[name].ndim > 1:
            raise SensmapError(f"{path}: CSV cannot hold the vector column {name}; use .fits")


def _rewrite_text(table: "Table", rewrite: Callable[[str], str]) -> None:
    """Pass the column names and the text cells through `rewrite`."""
    for name in table.colnames:
        column = table[name]
        if column.info.dtype.kind in "SU" and len(column):
            text = np.asarray(column)
            if text.dtype.kind == "S":
                text = np.char.decode(text, "utf-8", "backslashreplace")
            cells = np.reshape([rewrite(cell) for cell in text.ravel().tolist()], text.shape)
            if np.ma.is_masked(column):
                cells = np.ma.array(cells, mask=column.mask)
            table[name] = cells
        if rewrite(name) != name:
            table.rename_column(name, rewrite(name))
