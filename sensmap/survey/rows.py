"""The table with a row for each pointing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.coverage.coverage import NOTABLE_SHARE
from sensmap.coverage.hdus import AREA_UNIT
from sensmap.survey.pointings import Fault, Pointing

_BLANK: dict[str, Any] = {
    **{"POINTING": "", "STATUS": "skipped", "RA": np.nan, "DEC": np.nan, "N_IMAGES": 0},
    **{"EXPOSURE": np.nan, "BACKGROUND": np.nan, "AREA": 0.0, "MEDIAN_LIMIT": np.nan},
    **{"MOSAIC": 0, "PROBLEMS": ""},
}


def pointing_table(
    checked: Sequence[Pointing | Fault],
    mosaics: dict[str, int],
    summaries: dict[str, tuple[float, float]],
    unit: str,
) -> Table:
    """`mosaics` has the number of each used pointing's mosaics, `summaries` its `depth_summary`."""
    rows = [
        {"PROBLEMS": each.cause}
        if isinstance(each, Fault)
        else _row(each, summaries.get(each.name))
        for each in checked
    ]
    for row, each in zip(rows, checked, strict=True):
        row |= {"POINTING": each.name, "MOSAIC": mosaics.get(each.name, 0)}
    table = Table({key: [row.get(key, blank) for row in rows] for key, blank in _BLANK.items()})
    exposure_units = {each.exposure_unit for each in checked if isinstance(each, Pointing)}
    units = {"RA": "deg", "DEC": "deg", "BACKGROUND": "count arcmin-2", "AREA": AREA_UNIT}
    units |= {"EXPOSURE": exposure_units.pop()} if len(exposure_units) == 1 else {}
    for name, column_unit in (units | {"MEDIAN_LIMIT": unit}).items():
        table[name].unit = column_unit
    return table


def _row(pointing: Pointing, summary: tuple[float, float] | None) -> dict[str, Any]:
    median, uncalibrated = summary or (np.nan, 0.0)
    problems = list(pointing.notes)
    if uncalibrated > NOTABLE_SHARE:
        problems.append(f"{uncalibrated:.0%} of its pixels are outside the calibrated range")
    return {
        "STATUS": "used" if pointing.area else "outside",
        "RA": pointing.cap.ra,
        "DEC": pointing.cap.dec,
        "N_IMAGES": len(pointing.images),
        "EXPOSURE": pointing.exposure,
        "BACKGROUND": pointing.background,
        "AREA": pointing.area,
        "MEDIAN_LIMIT": median,
        "PROBLEMS": "; ".join(problems),
    }
