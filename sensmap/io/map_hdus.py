"""The image and table HDUs of a map file, which a survey's files share."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.io.frames import wcs_keywords
from sensmap.io.images import OBSERVATION_KEYWORDS
from sensmap.maps.curves import Curve

if TYPE_CHECKING:
    from sensmap.maps.coverage import ResponseMatrix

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

_MORE_OBSERVATION_KEYWORDS = (
    *("DATAMODE", "SUBMODE", "OBS_MODE", "REVOLUT", "OBSERVER", "RA_OBJ", "DEC_OBJ"),
    *("EXPOSURE", "ONTIME", "LIVETIME", "TSTART", "TSTOP", "MJDREF", "MJD-OBS", "TIMESYS"),
)
# SAS's physical coordinates, in which many region files are written.
_PHYSICAL_FRAME = re.compile(r"(CTYPE|CRPIX|CRVAL|CDELT)[12]L|WCS(NAME|AXES)L|LTM[12]_[12]|LTV[12]")


def amplitude_unit(quantity: str, exposure_unit: str = "s") -> str:
    """The FITS unit of COUNTS, RATE or FLUX. An exposure in cm² s makes RATE a photon flux."""
    rate = "count s-1" if exposure_unit == "s" else "photon cm-2 s-1"
    return {"COUNTS": "count", "RATE": rate, "FLUX": "erg cm-2 s-1"}[quantity]


def frame_header(wcs: WCS, source: fits.Header | None = None) -> fits.Header:
    """The cards that place an image: those of `source` digit for digit, if it has any."""
    keywords = wcs_keywords(source) if source else {}
    if source is None or "CTYPE1" not in keywords:
        return wcs.to_header(relax=wcs.has_distortion)
    physical = {key: source[key] for key in source if _PHYSICAL_FRAME.fullmatch(key)}
    physical.pop("WCSAXESL", None)  # It would have to come first, and says nothing new.
    return fits.Header(keywords | physical)


def observation_cards(source: fits.Header) -> list[fits.Card]:
    """The cards of an input that describe the observation, rather than that input's own data."""
    cards = []
    for key in (*OBSERVATION_KEYWORDS, *_MORE_OBSERVATION_KEYWORDS):
        with suppress(fits.VerifyError):  # A card that cannot be parsed is left behind.
            if source.get(key) not in (None, ""):
                cards.append(fits.Card(key, source[key]))
    return cards


def image_hdu(
    data: NDArray, name: str, frame: fits.Header, unit: str | None, meaning: str
) -> fits.ImageHDU:
    """An image extension. It shares `data` with the caller."""
    hdu = fits.ImageHDU(data, frame, name)
    if unit is not None:
        hdu.header["BUNIT"] = unit
    hdu.header["MEANING"] = meaning
    return hdu


def area_table(columns: Mapping[str, NDArray], unit: str) -> Table:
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


def coverage_hdu(columns: Mapping[str, NDArray], quantity: str, unit: str) -> fits.BinTableHDU:
    """`COVERAGE_<quantity>`, from the columns that `coverage_table` gives."""
    units = [unit if name == "S" else AREA_UNIT for name in columns]
    return _table_hdu(columns, units, f"COVERAGE_{quantity}", quantity)


def response_hdu(response: "ResponseMatrix", quantity: str, unit: str) -> fits.BinTableHDU:
    """`RESPONSE`: a row for each true amplitude, with the area in each bin of fitted amplitude."""
    columns = {
        "S_TRUE": response.true,
        "S_FIT_LO": np.broadcast_to(response.fitted_edges[:-1], response.area.shape),
        "S_FIT_HI": np.broadcast_to(response.fitted_edges[1:], response.area.shape),
        "AREA": response.area,
    }
    return _table_hdu(columns, [unit, unit, unit, AREA_UNIT], "RESPONSE", quantity)


def _table_hdu(
    columns: Mapping[str, NDArray], units: list[str], name: str, quantity: str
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
