"""The table with a row for each pointing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.io.map_hdus import AREA_UNIT
from sensmap.survey.pointings import Fault, Pointing
from sensmap.survey.store import Store

_BLANK: dict[str, Any] = {
    **{"POINTING": "", "STATUS": "skipped", "RA": np.nan, "DEC": np.nan, "N_IMAGES": 0},
    **{"EXPOSURE": np.nan, "BACKGROUND": np.nan, "AREA": 0.0, "MEDIAN_LIMIT": np.nan},
    **{"MOSAIC": 0, "PROBLEMS": ""},
}
# The rim of most fields is outside the calibration, and not worth a word.
_NOTABLE_SHARE = 0.05


def pointing_table(
    checked: Sequence[Pointing | Fault], mosaics: dict[str, int], store: Store, unit: str
) -> Table:
    """Area and median limit are the pointing's own, within the regions, as if it were alone.

    `mosaics` gives the number that each pointing's mosaic files start with.
    """
    rows = [
        {"PROBLEMS": each.cause} if isinstance(each, Fault) else _row(each, store)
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


def _row(pointing: Pointing, store: Store) -> dict[str, Any]:
    row = {"STATUS": "outside", "RA": pointing.cap.ra, "DEC": pointing.cap.dec}
    row |= {"N_IMAGES": len(pointing.images), "EXPOSURE": pointing.exposure}
    row |= {"BACKGROUND": pointing.background}
    problems = list(pointing.notes)
    if pointing.is_in_regions:
        with store.open(pointing.key) as arrays:
            row |= {"STATUS": "used", "AREA": float(arrays["area"])}
            row |= {"MEDIAN_LIMIT": float(arrays["median"])}
            if (share := float(arrays["uncalibrated"])) > _NOTABLE_SHARE:
                problems.append(f"{share:.0%} of its pixels are outside the calibrated range")
    return row | {"PROBLEMS": "; ".join(problems)}
