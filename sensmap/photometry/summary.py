"""What `sensmap upper-limits` prints of a table."""

from itertools import count, takewhile
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.coverage.hdus import QUANTITIES
from sensmap.io.summaries import labelled_lines
from sensmap.maps.flags import LOW_ON_CHIP_FRACTION
from sensmap.photometry.loading import Question

#: From this DET_ML, about 3σ at a known position, a forced fit is shown as a measurement.
SEEN_DETML = 6.0
_MOST_EPOCHS = 40


def summarise(table: Table, question: Question, quantities: list[str]) -> str:
    """One position in full, or how many there are and how deep. The `quantities` are its own."""
    meta = table.meta
    whole = table[table["COMBINED"]] if "NPOINT" in meta else table
    on_field = whole[whole["ON_FIELD"]]
    lines = [("Limit", question.words)]
    lines += [("Background", meta["BACKGRND"])] if "BACKGRND" in meta else []
    if "NPOINT" in meta:
        lines.append(("Pointings", f"{meta['NPOINT']}; {meta['ENERGIES']}"))
    if len(whole) > 1:
        lines += _many(whole, on_field, quantities[-1])
    elif len(on_field):
        lines += _epochs(table[:-1][:_MOST_EPOCHS], quantities[-1]) + _one(whole, quantities)
    else:
        lines.append(("Position", "off the field, or in a gap: there is no limit"))
    notes = takewhile(lambda key: key in meta, (f"NOTE{number}" for number in count(1)))
    return labelled_lines(lines + [("Note", meta[key]) for key in notes])


def own_quantities(table: Table) -> list[str]:
    """Those that a table has limits in. The targets' columns of such names come before them."""
    new = table.colnames[table.colnames.index("ON_FIELD") :]
    return [name for name in QUANTITIES if f"{name}_UPPER" in new]


def _many(whole: Table, on_field: Table, quantity: str) -> list[tuple[str, str]]:
    lines = [("Positions", f"{len(on_field)} on the field, {len(whole) - len(on_field)} off it")]
    if len(on_field):
        limits, seen = on_field[f"{quantity}_UPPER"], np.sum(on_field["DET_ML"] >= SEEN_DETML)
        lines.append(
            ("Median", f"{quantity}_UPPER {np.median(limits.data):.3g} {limits.unit:fits}")
        )
        lines.append(("Seen", f"{seen} with a forced DET_ML of {SEEN_DETML:g} or more"))
    return lines


def _forced(row: Any, quantity: str) -> str:
    best, low, high = (row[quantity + ending] for ending in ("", "_LO", "_HI"))
    return f"{best:.3g} ({low:.3g} to {high:.3g})"


def _epochs(table: Table, quantity: str) -> list[tuple[str, str]]:
    return [
        (
            f"  {row['POINTING']}",
            f"{row['DATE_OBS'][:10] or 'no date'}  < {row[f'{quantity}_UPPER']:.3g}; forced "
            f"{_forced(row, quantity)}, DET_ML {row['DET_ML']:.1f}",
        )
        for row in table
    ]


def _one(table: Table, quantities: list[str]) -> list[tuple[str, str]]:
    row, lines = table[0], []
    for quantity in quantities:
        upper = table[f"{quantity}_UPPER"]
        if np.isfinite(upper[0]):
            text = f"{upper[0]:.4g} {upper.unit:fits}; forced {_forced(row, quantity)}"
            lines.append((upper.name, text))
    verdict = ": there is a source" if row["DET_ML"] >= SEEN_DETML else ""
    lines.append(("DET_ML", f"{row['DET_ML']:.2f} at this position{verdict}"))
    if "EEF" in table.meta:
        text = f"{row['APE_CTS']:.0f} counts, background {row['APE_BKG']:.3g}"
        lines.append(("Aperture", f"{text}, radius {row['APE_RADIUS']:.3g} pixels"))
    if np.isfinite(row["SOURCE_DISTANCE"]):
        role = "counts as the target" if row["AT_SOURCE"] else "is in the background"
        lines.append(("Source", f"one {row['SOURCE_DISTANCE']:.1f} arcsec away {role}"))
    if row["ON_CHIP"] < LOW_ON_CHIP_FRACTION:
        lines.append(("On chip", f"only {row['ON_CHIP']:.0%} of the PSF"))
    return lines
