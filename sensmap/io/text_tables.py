"""Separated text as people type it: finds the separator, the header and the numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import StringIO
from itertools import islice

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.errors import SensmapError

#: What people write for "no value", in lower case.
MISSING = frozenset({"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"})

_SAMPLE_LINES = 200
_BLANKS = " "
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eEdD][-+−]?\d+)?")
# A lone # in the first cell is the name of a column, and #N/A or #DIV/0! is a spreadsheet's cell.
_COMMENT = re.compile(r'[ \t"]*#(?!"?[,;]|(N/A|[A-Z/0]+[!?])"?[,;|\s])')
_NO_CONTENT = re.compile(r"""[\s,;|"]*$|[\s|+:]*[-=]{3}[-=\s|+:]*$|sep=.$|```""")
# These two search a column's cells, joined by line breaks. 1,234 alone may be a thousand.
_LEADING_ZERO = re.compile(r"\n0\d+\n")
_DECIMAL_COMMA = re.compile(
    r"^(?![-+−]?[1-9]\d{0,2},\d{3}$)[-+−]?\d*,\d+([eE][-+−]?\d+)?$", re.MULTILINE
)
_MAYBE_THOUSANDS = re.compile(r"[-+]?([1-9]\d{0,2}\.\d{3}|\d{0,3})(,\d+)?")
_TO_PYTHON = str.maketrans({"−": "-", "D": "e", "d": "e", "_": "?"})

Row = list[str]


def name_key(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def parse_text_table(contents: str, *, expect: Iterable[str], text: Iterable[str]) -> Table:
    """The table in `contents`. See `sensmap.io.tables.read_table`."""
    lines, comments = _lines_and_comments(contents)
    if not lines:
        raise SensmapError("the file holds no table")
    separator = _separator(list(islice(lines.values(), _SAMPLE_LINES)))
    rows = _split(lines, separator)
    remarks = {number: _split({number: line}, separator)[number] for number, line in comments}
    start, names = _header(rows, remarks, separator, {name_key(name) for name in expect})
    body = [_fitted(row, len(names), n, separator) for n, row in rows.items() if n >= start]
    if len(body) > 1 and _is_units(body[0], body[1]):
        units = [cell.strip("()[] ") for cell in body.pop(0)]
        names = [f"{n} ({unit})" if unit else n for n, unit in zip(names, units, strict=True)]
    cells = list(zip(*body, strict=True)) or [() for _ in names]
    columns = _named(names, [list(map(str.strip, column)) for column in cells])
    decimal_comma = any(_DECIMAL_COMMA.search("\n".join(c[:1000])) for c in columns.values())
    keep = {name_key(name) for name in text}
    return Table(
        {
            name: np.array(column, str)
            if name_key(name.partition(" (")[0]) in keep
            else _typed(name, column, decimal_comma)
            for name, column in columns.items()
        },
        copy=False,
    )


def _lines_and_comments(contents: str) -> tuple[dict[int, str], list[tuple[int, str]]]:
    """Lines by their number, and the comments near the top, any of which may be the header."""
    lines: dict[int, str] = {}
    comments = []
    for number, line in enumerate(StringIO(contents.rstrip("\x1a"), None).read().split("\n"), 1):
        if "#" in line and _COMMENT.match(line):
            if len(lines) < _SAMPLE_LINES:
                comments.append((number, line.lstrip("# \t")))
        elif not _NO_CONTENT.match(line):
            lines[number] = line
    return lines, comments


def _separator(lines: list[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"|\s#\s.*', "_", line) for line in lines]
    # Titles come first, so the last lines say most about the table.
    last = unquoted[len(unquoted) // 2 :]
    for separator in ";|":
        if 2 * sum(separator in line for line in last) > len(last):
            return separator
    if "\t" in last[-1] and _is_tab_separated(unquoted):
        return "\t"
    words = [word for line in last for word in line.split() if "," in word]
    only_decimals = all(map(_NUMBER.fullmatch, words)) and all(len(s.split()) > 1 for s in last)
    if 2 * sum("," in line for line in last) > len(last) and not only_decimals:
        return ","
    return _BLANKS


def _is_tab_separated(lines: list[str]) -> bool:
    """Whether tabs alone separate the cells, rather than line up columns along with blanks."""
    if any(_is_numbers(cell.split()) for line in lines for cell in line.split("\t")):
        return False
    counts = [line.count("\t") for line in lines if "\t" in line]
    return len(set(counts)) == 1 or not any("\t\t" in line for line in lines)


def _is_numbers(words: Row) -> bool:
    return len(words) > 1 and all(map(_NUMBER.fullmatch, words))


def _split(lines: dict[int, str], separator: str) -> dict[int, Row]:
    if separator == _BLANKS:
        return {number: _words(line) for number, line in lines.items()}
    ended = (f"{line}\n" for line in lines.values())
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    numbers, rows, start = list(lines), {}, 0
    try:
        for row in reader:
            rows[numbers[start]], start = row, reader.line_num
    except csv.Error as error:
        raise SensmapError(f"line {numbers[start]}: {error}") from None
    # An open quote swallows every later row, down to the last line break.
    number, last = next(reversed(rows.items()))
    if len(lines) > 1 and last[-1].endswith("\n"):
        raise SensmapError(f"line {number}: a quote is never closed")
    return rows


def _words(line: str) -> Row:
    if '"' not in line and "'" not in line and "#" not in line:
        return line.split()
    found = re.findall(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|#.*|(\S+)""", line)
    words = ["".join(groups) for groups in found]
    return words[:-1] if re.search(r"""\s#[^"']*$""", line) else words


def _header(
    rows: dict[int, Row], remarks: dict[int, Row], separator: str, expected: set[str]
) -> tuple[int, Row]:
    """The number of the first line that may hold data, and the names of the columns."""
    sample = dict(islice(rows.items(), _SAMPLE_LINES))
    widths = [_filled(row) for row in sample.values()]
    width = Counter(reversed(widths[len(widths) // 2 :])).most_common(1)[0][0]

    def could_name(row: Row) -> bool:
        fits = len(row) == width if separator == _BLANKS else _filled(row) >= min(width, 2)
        return fits and not _has_number(row)

    for candidates in (sample, remarks):
        for number, row in candidates.items():
            if could_name(row) and expected & set(map(name_key, row)):
                return number + 1, row
    # A title has fewer cells than the table, or no number: the data start after it.
    first = next((n for n, row in sample.items() if _is_data(row, width, separator)), None)
    above = {n: row for n, row in sample.items() if first is None or n < first}
    headers = [n for n, row in above.items() if could_name(row)]
    if headers:
        in_order = headers[::-1] if separator == _BLANKS and first else headers
        number = max(in_order, key=lambda n: _filled(above[n]))
        return number + 1, above[number]
    first = first or next(iter(sample))
    for number, row in reversed(remarks.items()):
        if number < first and could_name(row) and _filled(row) >= width:
            return first, row
    return first, [""] * len(sample[first])


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def _is_data(row: Row, width: int, separator: str) -> bool:
    if separator == _BLANKS:
        return _has_number(row) and (len(row) == width or all(map(_NUMBER.fullmatch, row)))
    return _has_number(row) and 2 * _filled(row) > min(width, 3)


def _is_units(row: Row, below: Row) -> bool:
    """Whether `row` holds units: words in brackets, or words above every number of `below`."""
    words = [cell.strip() for cell in row]
    if all(not word or word[0] + word[-1] in ("()", "[]") for word in words):
        return True
    above = [word for word, cell in zip(words, below, strict=True) if _has_number([cell])]
    known = re.compile(r"[(\[]?(deg|arc|erg|cgs|c(oun)?ts?\b|rad\b)")
    return not _has_number(row) and any(map(known.match, above))


def _fitted(row: Row, width: int, line: int, separator: str) -> Row:
    """`row` with `width` cells. Where separators mark the cells, empty last ones may be absent."""
    if len(row) == width:
        return row
    if separator == _BLANKS or _filled(row[width:]):
        raise SensmapError(f"line {line} has {len(row)} cells, but the table has {width} columns")
    return (row + [""] * width)[:width]


def _named(names: Row, columns: list[Row]) -> dict[str, Row]:
    named: dict[str, Row] = {}
    for name, cells in zip(names, columns, strict=True):
        if not name.strip() and not any(cells):
            continue
        name = " ".join(name.split()) or f"col{len(named) + 1}"
        if name in named:
            raise SensmapError(f"two columns are named {name!r}")
        named[name] = cells
    return named


def _typed(name: str, cells: Sequence[str], decimal_comma: bool) -> NDArray:
    """Integers or floats if every cell is one, else the text."""
    joined = "\n".join(cells)
    if (
        _LEADING_ZERO.search(f"\n{joined}\n")
        or joined.count("\n") != len(cells) - 1
        or not joined.strip()
    ):
        return np.array(cells, str)
    plain = joined.translate(_TO_PYTHON)
    spelled = (plain.replace(",", ".") if decimal_comma else plain).split("\n")
    values = _parsed(spelled)
    if values is None:
        return np.array(cells, str)
    if decimal_comma and "." in plain and all(map(_MAYBE_THOUSANDS.fullmatch, cells)):
        example = next(cell for cell in cells if "." in cell)
        raise SensmapError(
            f"column {name}: {example!r} is ambiguous beside decimal commas; "
            "use one decimal mark and no thousands separator"
        )
    return values


def _parsed(cells: list[str]) -> NDArray | None:
    try:
        return np.array(list(map(int, cells)), np.int64)
    except OverflowError:
        return None  # long identifiers, which floats would round
    except ValueError:
        pass
    with suppress(ValueError):
        return np.array(list(map(float, cells)))
    try:
        return np.array([np.nan if cell.lower() in MISSING else float(cell) for cell in cells])
    except ValueError:
        return None
