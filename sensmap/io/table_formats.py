"""Which of astropy's readers a file needs, and which of its tables is meant."""

import gzip
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from io import BytesIO, TextIOWrapper
from pathlib import Path

import numpy as np
from astropy.io import ascii, fits
from astropy.table import Column, Table

from sensmap.errors import SensmapError
from sensmap.io.cells import name_key
from sensmap.io.fitsfiles import find_extension
from sensmap.io.text_tables import parse_text_table

_FORMAT_BY_START = {
    r"\A\s*# %ECSV": "ecsv",
    r"(?i)^Byte-by-byte Description": "mrt",
    r"\A(\\.*\n)*\|.*\|\s*\n\|\s*(double|float|real|long|int|char)": "ipac",
}
_FORMAT_BY_SUFFIX = {".html": "html", ".ipac": "ipac", ".rdb": "rdb", ".tex": "latex"}
_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STRUCTURAL_KEYWORDS = {"SIMPLE", "BITPIX", "EXTEND", "CHECKSUM", "DATASUM", "COMMENT", "HISTORY"}
_UNSIZED_TEXT = re.compile(rb"""<FIELD\b(?=[^>]*["'](?:char|unicodeChar)["'])(?![^>]*arraysize)""")
_HEAD_LINES = 200


def parse_table(
    path: Path, expect: list[str], text: list[str], wanted: str | None, preferred: str | None
) -> Table:
    """The table named `wanted` in a file; else the one `preferred`, or with an expected column."""
    contents = path.read_bytes()
    contents = gzip.decompress(contents) if contents.startswith(b"\x1f\x8b") else contents
    if contents.startswith(b"SIMPLE  ="):
        return _fits_table(contents, expect, wanted, preferred)
    if contents.startswith(_SPREADSHEET_STARTS):
        raise SensmapError("a spreadsheet or an archive; save the table as CSV")
    if re.match(rb"(\xef\xbb\xbf)?\s*<(\?xml|VOTABLE)", contents):
        return _votable(contents, expect, wanted)
    if wanted is not None:
        raise SensmapError(f"only FITS files and VOTables have named tables, such as {wanted!r}")
    lines = TextIOWrapper(BytesIO(contents), encoding="utf-8-sig").read().split("\n")
    del contents
    head = "\n".join(lines[:_HEAD_LINES])
    known = (form for sign, form in _FORMAT_BY_START.items() if re.search(sign, head, re.MULTILINE))
    if form := next(known, _FORMAT_BY_SUFFIX.get(path.suffix.lower())):
        return ascii.read(list(filter(str.strip, lines)), format=form, guess=False)
    if (name := path.name.removesuffix(".gz")) and _is_described(name, path.with_name("ReadMe")):
        reader = ascii.Cds(readme=str(path.with_name("ReadMe")))
        reader.data.table_name = name
        return reader.read(list(filter(str.strip, lines)))
    keys = ({name_key(name) for name in names} for names in (expect, text))
    return parse_text_table(lines, expect=next(keys), text=next(keys))


def _is_described(name: str, readme: Path) -> bool:
    """Whether a CDS ReadMe gives the columns of the file `name`."""
    described = readme.read_text("latin-1") if readme.is_file() else ""
    lists = re.findall(r"(?im)^Byte-by-byte Description of file:(.*)", described)
    return any(fnmatchcase(name, pattern) for pattern in re.split(r"[,\s]+", " ".join(lists)))


def _having(columns: Sequence[Sequence[str]], expect: Sequence[str]) -> list[int]:
    """Which tables, given by their `columns`, have the first expected column that any has."""
    keys = [set(map(name_key, names)) for names in columns]
    found = ([n for n, own in enumerate(keys) if name_key(name) in own] for name in expect)
    return next(filter(None, found), list(range(len(columns))))


def _fits_table(
    contents: bytes, expect: list[str], wanted: str | None, preferred: str | None
) -> Table:
    with fits.open(BytesIO(contents)) as hdus:
        named = hdus if wanted is None else [hdus[find_extension(hdus, wanted, "FITS")]]
        tables = [hdu for hdu in named if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
        if not tables:
            raise SensmapError(f"{wanted or 'the FITS file'} holds no table")
        first = tables[_having([hdu.columns.names for hdu in tables], expect)[0]]
        chosen = next((hdu for hdu in tables if hdu.name == preferred), first)
        for own in chosen.columns:
            # catprep gives a column of unsigned bytes a negative null, which astropy cannot hold.
            if own.format == "B" and own.null is not None and not 0 <= own.null <= 255:
                own.null = None
        table = Table.read(chosen, unit_parse_strict="silent", mask_invalid=False)
        for number, own in enumerate(table.columns.values(), 1):
            if ucd := chosen.header.get(f"TUCD{number}"):
                own.meta["ucd"] = ucd
        for key, value in hdus[0].header.items():
            if key and key not in _STRUCTURAL_KEYWORDS and not key.startswith("NAXIS"):
                table.meta.setdefault(key, value)
    table.convert_bytestring_to_unicode()
    return table


def _votable(contents: bytes, expect: list[str], wanted: str | None) -> Table:
    from astropy.io import votable

    if b"<TABLEDATA" in contents:
        # The standard gives such a field one character, but its cells show what was meant.
        contents = _UNSIZED_TEXT.sub(b'<FIELD arraysize="*"', contents)
    tables = list(votable.parse(BytesIO(contents.lstrip()), verify="ignore").iter_tables())
    if not tables:
        raise SensmapError("the VOTable holds no table")
    names = [own.name or str(number) for number, own in enumerate(tables, 1)]
    found = _having([[field.name for field in own.fields] for own in tables], expect)
    if wanted is not None:
        found = [n for n, name in enumerate(names) if wanted.lower() in (name.lower(), str(n + 1))]
    if len(found) != 1:
        raise SensmapError(
            f"has the tables {', '.join(names)}; choose one, as in 'FILE[{names[0]}]' or 'FILE[1]'"
        )
    table = tables[found[0]].to_table(use_names_over_ids=True)
    for name, own in table.columns.items():
        if own.dtype.kind == "O" and all(isinstance(cell, str) for cell in own.data.data):
            table[name] = Column(
                np.ma.filled(own.data, "").astype(str), unit=own.unit, meta=own.meta
            )
    return table
