"""Separated text as people type it: finds the separator and the header for astropy's reader."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import mode

from astropy.io import ascii
from astropy.table import Table

from sensmap.errors import SensmapError
from sensmap.io.cells import IDENTIFIER, NUMBER, decimal_mark, name_key, typed
from sensmap.io.units import parse_unit

_SAMPLE_LINES = 1000
# A lone # in the first cell is the name of a column, and #N/A or #DIV/0! is a spreadsheet's cell.
_COMMENT = re.compile(r'[ \t"]*#(?!"?[,;]|(N/A|[A-Z/0]+[!?])"?[,;|\s])')
_NO_CONTENT = re.compile(r"""[-=+:\s,;|"\x1a]*$|sep=.$|```""")
_NUMBERS = re.compile(rf"(^|\t) *{NUMBER.pattern}( +{NUMBER.pattern})+ *(\t|$)")  # In one cell.
Row = list[str]


def parse_text_table(lines: list[str], *, expect: set[str], text: set[str]) -> Table:
    """The table in `lines`. `expect` and `text` are `name_key`s; see `read_table`."""
    top = dict(islice(_content(lines), _SAMPLE_LINES))
    if not top:
        raise SensmapError("the file holds no table")
    mark = _separator(list(top.values()))
    rows = {n: _cells(line, mark) for n, line in top.items()}
    above = enumerate(lines[: max(top)])
    comments = {n: _cells(line.lstrip("# \t"), mark) for n, line in above if _COMMENT.match(line)}
    start, names = _header(rows, comments, mark, expect)
    is_text = [name_key(name.partition("(")[0]) in text for name in names]
    body = {n: row + [""] * len(names) for n, row in rows.items() if n >= start}
    has_units = _starts_with_units(list(body.values()), is_text)
    units = body.pop(min(body)) if has_units else [""] * len(names)
    samples = [[row[index] for row in body.values()] for index in range(len(names))]
    is_text = [is_text[n] or any(map(IDENTIFIER.fullmatch, own)) for n, own in enumerate(samples)]
    read = _read(lines, min(body, default=len(lines)), mark, is_text)
    table, decimal = Table(), decimal_mark(names, samples)
    for name, unit, column, words in zip(names, units, read.itercols(), is_text, strict=False):
        if name or not all(getattr(column, "mask", [False])):
            if (name := " ".join(name.split()) or f"col{len(table.columns) + 1}") in table.colnames:
                raise SensmapError(f"two columns are named {name!r}")
            table.add_column(typed(column, unit, None if words else decimal), name=name, copy=False)
    return table


def _content(lines: list[str], start: int = 0) -> Iterator[tuple[int, str]]:
    numbered = islice(enumerate(lines), start, None)
    return ((n, s) for n, s in numbered if not (_COMMENT.match(s) or _NO_CONTENT.match(s)))


def _separator(lines: list[str]) -> str:
    """A blank stands for any run of blanks and tabs. Titles come first, so the last lines count."""
    last = [re.sub(r'"[^"]*"|\s#\s.*', "_", line) for line in lines[len(lines) // 2 :]]
    usual = [mark for mark in ";|\t," if 2 * sum(mark in line for line in last) > len(last)]
    tabs = {line.count("\t") for line in lines if "\t" in line or _NUMBERS.search(line)}
    lined_up = len(tabs) > 1 and any("\t\t" in line or _NUMBERS.search(line) for line in lines)
    with_comma = [word for line in last for word in line.split() if "," in word]
    decimal = all(map(NUMBER.fullmatch, with_comma)) and all(len(s.split()) > 1 for s in last)
    return next((mark for mark in usual if not {"\t": lined_up, ",": decimal}.get(mark)), " ")


def _plain(line: str, mark: str) -> str:
    if mark == " " and ("#" in line or "'" in line):
        line = re.sub(r"""(?<!\S)'([^']*)'(?!\S)""", r'"\1"', re.sub(r"""\s#[^"']*$""", "", line))
    return line.replace("\t", " ").strip() if mark == " " else line.rstrip(mark + " ")


def _cells(line: str, mark: str) -> Row:
    cells = next(csv.reader([_plain(line, mark)], delimiter=mark, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(rows: dict, comments: dict, mark: str, expected: set[str]) -> tuple[int, Row]:
    """The first line that may hold data, and the columns' names. A title has too few cells."""
    filled = {n: sum(map(bool, row)) for n, row in (comments | rows).items()}
    width = mode(filled[n] for n in list(rows)[::-1][: (len(rows) + 1) // 2])
    fits = {
        n for n in filled if (filled[n] == width if mark == " " else filled[n] >= min(width, 2))
    }
    numbers = {n: sum(map(bool, map(NUMBER.fullmatch, r))) for n, r in (comments | rows).items()}
    first = next((n for n in rows if numbers[n] and (n in fits or numbers[n] == filled[n])), None)
    ranked = []
    for n, row in (comments | rows).items():
        is_known, is_plain = bool(expected & set(map(name_key, row))), n in rows
        is_above = (first is None or n < first) and (is_plain or filled[n] >= width)
        if n in fits and not numbers[n] and (is_known or is_above):
            # Among blanks or comments, a title is easily as wide as the header below it.
            lowest = first is not None and not is_known and (mark == " " or not is_plain)
            ranked.append((is_known, is_plain, is_known or filled[n], n if lowest else -n, n, row))
    *_, line, names = max(ranked, default=((first or 0) - 1, [""] * max(map(len, rows.values()))))
    return line + 1, names


def _starts_with_units(body: list[Row], is_text: list[bool]) -> bool:
    """Whether the first row has no number, and a unit above a number of the second."""
    if len(body) < 2 or any(map(NUMBER.fullmatch, body[0])):
        return False
    columns = zip(body[0], body[1], is_text, strict=False)
    tops = [top for top, low, words in columns if not words and re.match(r"[-+−.]?\d", low)]
    return any(re.match(r"[(\[]|[hd]:m:s", top) or parse_unit(top)[0] for top in tops)


def _read(lines: list[str], start: int, mark: str, is_text: list[bool]) -> Table:
    # A last row of our own keeps text columns text, and is lost only to an open quote.
    names, end = [f"c{n}" for n in range(len(is_text))], ["x" if t else "0" for t in is_text]
    body = (_plain(line, mark) for _, line in _content(lines, start))
    own = mark.replace("\t", "\1")  # astropy would strip tabs, and empty cells with them.
    contents = "\n".join([mark.join(names), *body, mark.join(end), ""]).replace(mark, own)
    with suppress(ValueError, csv.Error):
        form = "basic" if mark == " " else "csv"  # Only there may empty last cells be absent.
        table = ascii.read(contents, guess=False, format=form, delimiter=own, comment=None)
        if len(table) and set(map(str, table[-1])) <= {"x", "0", "0.0"}:
            return table[:-1]
    for n, line in _content(lines, start):
        if line.count('"') % 2:
            raise SensmapError(f"line {n + 1}: a quote is never closed")
        if (count := len(_cells(line, mark))) > len(end) or (mark == " " and count < len(end)):
            raise SensmapError(f"line {n + 1} has {count} cells, but the table has {len(end)}")
    raise SensmapError("its rows cannot be split into columns; is it text, without NUL bytes?")
