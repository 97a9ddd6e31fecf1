"""The coverage tables and the response as FITS extensions."""

import re
from collections.abc import Mapping

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.coverage.response import ResponseMatrix
from sensmap.maps.curves import Curve

#: A coverage table as plain arrays, by column name.
Columns = dict[str, NDArray[np.float64]]
#: From the least physical to the most.
QUANTITIES = ("COUNTS", "RATE", "FLUX")
AREA_UNIT = "deg2"
#: What the area columns that belong to no curve add up.
AREA_MEANINGS = {
    "AREA_PROB": "pass probability at this fitted flux, summed",
    "AREA_TRUE": "detection probability at this true flux, summed",
}


def amplitude_unit(quantity: str, exposure_unit: str = "s") -> str:
    """The FITS unit of COUNTS, RATE or FLUX. An exposure in cm² s makes RATE a photon flux."""
    rate = "count s-1" if exposure_unit == "s" else "photon cm-2 s-1"
    return {"COUNTS": "count", "RATE": rate, "FLUX": "erg cm-2 s-1"}[quantity]


def area_table(columns: Mapping[str, NDArray], unit: str | None) -> Table:
    """The columns that `coverage_table` gives, with their units."""
    table = Table(dict(columns), copy=False)
    for name, column in table.columns.items():
        column.unit = unit if name == "S" else AREA_UNIT
    return table


def area_meaning(column: str) -> str:
    """Words for a coverage table's column, such as ``AREA_P10``."""
    if column in AREA_MEANINGS:
        return AREA_MEANINGS[column]
    name = column.removeprefix("AREA_")
    return Curve.from_name(name).meaning if re.fullmatch(r"MEAN|[PC]\d+(_\d+)?", name) else ""


def coverage_hdu(
    columns: Mapping[str, NDArray], quantity: str, unit: str | None
) -> fits.BinTableHDU:
    """`COVERAGE_<quantity>`, from the columns that `coverage_table` gives."""
    units = [unit if name == "S" else AREA_UNIT for name in columns]
    return _table_hdu(columns, units, f"COVERAGE_{quantity}", quantity)


def response_hdu(
    response: ResponseMatrix,
    quantity: str,
    unit: str | None,
    name: str = "RESPONSE",
    above: NDArray | None = None,
) -> fits.BinTableHDU:
    """A row for each true amplitude, with the area in each bin of fitted amplitude.

    `above` adds the column N_CUM, of the sources per deg² that are brighter.
    """
    columns = {
        "S_TRUE": response.true,
        "S_FIT_LO": np.broadcast_to(response.fitted_edges[:-1], response.area.shape),
        "S_FIT_HI": np.broadcast_to(response.fitted_edges[1:], response.area.shape),
        "AREA": response.area,
    }
    columns |= {} if above is None else {"N_CUM": above}
    return _table_hdu(
        columns, [unit, unit, unit, AREA_UNIT, "deg-2"][: len(columns)], name, quantity
    )


def _table_hdu(
    columns: Mapping[str, NDArray], units: list[str | None], name: str, quantity: str
) -> fits.BinTableHDU:
    hdu = fits.BinTableHDU.from_columns(
        [
            fits.Column(key, f"{values[0].size}D", unit, array=values)
            for (key, values), unit in zip(columns.items(), units, strict=True)
        ],
        name=name,
    )
    hdu.header["QUANTITY"] = quantity
    return hdu
