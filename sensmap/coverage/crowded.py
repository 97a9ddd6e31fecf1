"""Area curves and responses on a crowded sky, and the extension that records it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from astropy.io import fits

from sensmap.coverage.hdus import Columns, response_hdu
from sensmap.coverage.response import ResponseMatrix
from sensmap.crowding.beam import Beam
from sensmap.crowding.effects import Crowding, Depths
from sensmap.crowding.surroundings import SourceCounts

EXTENSION = "CROWDING"
# The area curves are crowded at this step in ln S, and depths are summed at the next.
_LOG_STEP, _DEPTH_STEP = 0.04, 0.2


def depths_of(columns: Columns) -> Depths:
    """From a coverage table's AREA_MEAN."""
    log_s, areas = np.log(columns["S"]), np.diff(columns["AREA_MEAN"], prepend=0)
    classes = ((log_s - log_s[0]) / _DEPTH_STEP).astype(int)
    summed, moments = np.bincount(classes, areas), np.bincount(classes, areas * log_s)
    return Depths(
        np.exp(moments[summed > 0] / summed[summed > 0]), summed[summed > 0].astype(float)
    )


def crowded_columns(columns: Columns, crowding: Crowding | None) -> Columns:
    """A coverage table with its AREA_TRUE on this sky, from that of isolated sources."""
    if crowding is None or crowding.counts is None:
        return columns
    rows, isolated, depths = columns["S"], columns["AREA_TRUE"], depths_of(columns)
    first = np.log(max(depths.limits[0] / 30, rows[0]))
    grid = np.exp(np.arange(first, np.log(rows[-1]) + _LOG_STEP, _LOG_STEP))
    crowded = crowding.detected(lambda s: np.interp(s, rows, isolated), grid, depths)
    area = np.interp(rows, np.r_[rows[0] / 2, grid], np.r_[isolated[0], crowded])
    return columns | {"AREA_TRUE": np.maximum.accumulate(area)}


@dataclass(frozen=True, eq=False)
class CrowdedSky:
    """A coverage's `crowding`, and what its response would be without, in one quantity."""

    crowding: Crowding
    find_isolated: Callable[[], ResponseMatrix]

    def response(self, columns: Columns) -> ResponseMatrix:
        """`columns` are the coverage table in the same quantity."""
        isolated = self.find_isolated()
        area = self.crowding.response(isolated.true, isolated.area, depths_of(columns))
        return replace(isolated, area=area)

    def to_hdu(self, quantity: str, unit: str | None) -> fits.BinTableHDU:
        """The isolated response with the sky's N(>S), and the beam in the header."""
        isolated, crowding = self.find_isolated(), self.crowding
        above = None if crowding.counts is None else crowding.counts.at(isolated.true)[0]
        hdu = response_hdu(isolated, quantity, unit, EXTENSION, above)
        hdu.header["MEANING"] = "the response before the statistical part of the crowding"
        hdu.header["OWNSRC"] = crowding.own_sources, "whether it allows for known sources"
        hdu.header.update({f"BEAM{n}": value for n, value in enumerate(crowding.beam.numbers, 1)})
        return hdu

    @classmethod
    def from_hdu(cls, hdu: fits.BinTableHDU, isolated: ResponseMatrix) -> "CrowdedSky":
        counts, beam = None, Beam.from_numbers(np.array(list(hdu.header["BEAM*"].values())))
        if "N_CUM" in hdu.columns.names:
            counts = SourceCounts.through(isolated.true, np.array(hdu.data["N_CUM"], float))
        return cls(Crowding(beam, counts, hdu.header["OWNSRC"]), lambda: isolated)
