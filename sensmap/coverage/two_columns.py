"""An area curve as the text that LFTools reads: log₁₀ S and deg²."""

import re
from pathlib import Path

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.hdus import area_meaning, area_table
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, atomic_write
from sensmap.io.outputs import stamp
from sensmap.io.tables import numbers, read_table

SUFFIXES = (".txt", ".dat")
# LFTools has room for 150 rows, and adds one.
_LFTOOLS_ROWS = 149
_TITLE = re.compile(r"# (AREA_\w+): (.*); S in (.*); SMFORMAT = ")


def write_two_columns(table: Table, unit: str, path: PathLike) -> None:
    """Write the first curve of a coverage table, atomically."""
    name, meta = table.colnames[1], table.meta
    rows = _thinned(np.log10(np.asarray(table["S"])), np.asarray(table[name]))
    stamped = ", ".join(f"{key} = {value}" for key, value in stamp("COVERAGE").items())
    lines = [
        f"# {name}: {meta.get('MEANING') or area_meaning(name)}; S in {unit}; {stamped}",
        f"# log_{meta['QUANTITY'].lower()} area_deg2",
        *(f"{log_s:.6f} {area:.8g}" for log_s, area in rows),
    ]
    with atomic_write(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def read_two_columns(path: Path) -> Table:
    """The coverage table that `write_two_columns` wrote."""
    rows = read_table(path)
    if not (title := _TITLE.match(path.read_text(encoding="utf-8", errors="replace"))):
        raise SensmapError(f"{path}: not a file that sensmap wrote (it has no SMKIND)")
    name, meaning, unit = title.groups()
    log_s, area = (numbers(rows, column, source=path) for column in rows.colnames[:2])
    table = area_table({"S": 10**log_s, name: area}, unit)
    table.meta["MEANING"] = meaning
    return table


def _thinned(log_s: NDArray, area: NDArray) -> NDArray:
    """As many rows as LFTools holds, chosen so that interpolating them errs least."""
    # It extrapolates past the ends, so both must be level.
    log_s, area = np.r_[log_s[0] - 3, log_s, log_s[-1] + 5], np.pad(area, 1, "edge")
    kept = np.isin(np.arange(len(area)), [0, 1, len(area) - 2, len(area) - 1])
    # Small areas give sources large weights, so errors there count for more.
    weight = 1 / np.sqrt(area + 0.01 * area[-1])
    for _ in range(_LFTOOLS_ROWS - 4):
        kept[np.argmax(weight * np.abs(np.interp(log_s, log_s[kept], area[kept]) - area))] = True
    # The two rows of a step must stay apart in single precision.
    gaps = 4e-6 * np.arange(kept.sum())
    apart = np.minimum.accumulate((log_s[kept] - gaps)[::-1])[::-1] + gaps
    return np.column_stack([apart, area[kept]])
