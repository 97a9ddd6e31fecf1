"""A finished survey, and the coverage file that it becomes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from sensmap.coverage.coverage import Coverage
from sensmap.coverage.footprint import footprint_hdu
from sensmap.coverage.response import ResponseMatrix
from sensmap.crowding.effects import sky_summary
from sensmap.io.outputs import stamped_primary, table_hdu
from sensmap.io.summaries import labelled_lines
from sensmap.maps.curves import Curve
from sensmap.maps.methods.base import Method
from sensmap.observation.map_options import NO_SOURCES
from sensmap.survey.patches import ANY, DEEPEST, JOINT

OVERLAP_MEANINGS = {
    DEEPEST: "each position has the limits of the pointing with the lowest MEAN limit there",
    ANY: "AREA_TRUE and the C curves count a detection in any pointing; the fitted-amplitude "
    "curves (MEAN, P, AREA_PROB) are those of the deepest pointing",
    JOINT: "all images that cover a position are fitted together",
}


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """The sky coverage of a survey, in which each patch of sky counts once.

    Attributes
    ----------
    folder, mosaics
        Where it was written, and the mosaic files there.
    area_deg2, overlap_area_deg2
        The union of the pointings within the regions, and the part that several of them cover.
    coverage
        Its tables by COUNTS, RATE and FLUX, as far as the survey has them, and its footprint.
    pointings
        A row for each pointing that was listed, with those that were skipped.
    n_sources
        The rows of the folder's ``sources.fits``, which a survey of `detect` folders has.
    meanings
        Words for each curve's limit, by name.
    cards, overview
        The settings as header cards, and coarse images of a survey that fits in one.
    """

    folder: Path
    mosaics: tuple[Path, ...]
    method: Method
    meanings: dict[str, str]
    overlap: str
    curves: tuple[Curve, ...]
    area_deg2: float
    overlap_area_deg2: float
    coverage: Coverage
    pointings: Table
    n_sources: int | None
    cards: dict[str, Any]
    overview: Sequence[fits.ImageHDU]

    def __repr__(self) -> str:
        return f"<SurveyCoverage: {len(self.pointings)} pointings over {self.area_deg2:.4g} deg2>"

    @property
    def response(self) -> ResponseMatrix | None:
        """Area by true and fitted amplitude, in the most physical quantity."""
        return self.coverage.response

    @property
    def skipped(self) -> Table:
        """The name of each bad pointing that was left out, and what is wrong with it."""
        return self.pointings["POINTING", "PROBLEMS"][self.pointings["STATUS"] == "skipped"]

    def to_hdulist(self) -> fits.HDUList:
        """`coverage.fits` in memory."""
        cards = self.cards | {
            "AREA": (self.area_deg2, "[deg2] sky that has a limit"),
            "OVERAREA": (self.overlap_area_deg2, "[deg2] the part in several pointings"),
            "NPOINT": (len(self.pointings) - len(self.skipped), "pointings"),
            "NSKIPPED": (len(self.skipped), "bad pointings left out; see SKIPPED"),
        }
        tables = self.coverage.table_hdus()
        for table in tables:
            table.header["OVERLAP"] = self.overlap
            table.header["COMMENT"] = OVERLAP_MEANINGS[self.overlap]
        tables.append(table_hdu(self.pointings, "POINTINGS"))
        if len(self.skipped):
            tables.append(table_hdu(self.skipped, "SKIPPED"))
        assert self.coverage.footprint is not None
        footprint = footprint_hdu(self.coverage.footprint)
        return fits.HDUList([stamped_primary("SURVEY", cards), *tables, *self.overview, footprint])

    def summary(self) -> str:
        """What `sensmap survey` prints."""
        unit, status = str(self.coverage.unit), self.pointings["STATUS"]
        columns = self.coverage.columns[str(self.coverage.quantity)]
        counts = ", ".join(f"{np.sum(status == word)} {word}" for word in sorted(set(status))[::-1])
        shared = self.overlap_area_deg2 / self.area_deg2
        header = stamped_primary("SURVEY", self.cards).header
        lines = [
            ("Pointings", f"{counts}; {self.cards['ENERGIES']}"),
            ("Overlaps", f"{self.overlap}: {OVERLAP_MEANINGS[self.overlap]}"),
            ("Threshold", self.method.title(header)),
            ("Area", f"{self.area_deg2:.5g} deg2, {shared:.0%} of it in several pointings"),
            ("Median (best)", unit),
        ]
        for curve in self.curves:
            area = columns[f"AREA_{curve.name}"]
            median, best = (columns["S"][np.argmax(area > part * area[-1])] for part in (0.5, 0))
            lines.append(
                (f"  {curve.name}", f"{median:.2e} ({best:.2e}); {self.meanings[curve.name]}")
            )
        is_empty = json.loads(header["OPTIONS"]).get("sources") == NO_SOURCES
        crowding = self.coverage.sky.crowding if self.coverage.sky else None
        lines.append(("Crowding", sky_summary(crowding, is_empty)))
        if "CALIB" in header:
            lines.append(("Calibration", f"{header['CALIB']}: {header['CALERROR']}"))
        if self.n_sources is not None:
            lines.append(("Sources", f"{self.n_sources} in sources.fits, each listed once"))
        if noted := np.sum((self.pointings["PROBLEMS"] != "") & (status == "used")):
            lines.append(("Note", f"pointings.csv lists problems or assumptions for {noted}"))
        lines += [("Skipped", f"{name}: {cause}") for name, cause in self.skipped.iterrows()]
        return labelled_lines(lines)
