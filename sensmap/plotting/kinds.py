"""Which picture each kind of file gets. A drawing module, and matplotlib, load when first used."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from astropy.table import Table

from sensmap.coverage import two_columns
from sensmap.errors import SensmapError
from sensmap.io.outputs import read_kind
from sensmap.io.tables import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: For each `SMKIND` that is one table, the function from that table to a figure.
TABLE_DRAWERS = {
    "COVERAGE": "coverage:draw_coverage",
    "GRID": "calibration:draw_grid",
    "LOGNLOGS": "populations:draw_counts",
    "POINTINGS": "surveys:draw_pointings",
    "PROBE": "probe:draw_probe",
    "SOURCES": "synthetic:draw_sources",
    "VALIDATE": "calibration:draw_validation",
    "XLF": "populations:draw_luminosity_function",
}
#: For the other kinds, the function from the file's path to a figure.
FILE_DRAWERS = {
    "EXAMPLE": "synthetic:draw_image_file",
    "INJECTION": "synthetic:draw_injection_file",
    "MAP": "maps:draw_map_file",
    "MOSAIC": "maps:draw_map_file",
    "SURVEY": "surveys:draw_survey_file",
}


def draw_table(kind: str, table: Table) -> "Figure":
    return resolve_name(f"sensmap.plotting.{TABLE_DRAWERS[kind]}")(table)


def draw_file(path: Path) -> "Figure":
    if path.suffix.lower() in two_columns.SUFFIXES:
        return draw_table("COVERAGE", two_columns.read_two_columns(path))
    kind = read_kind(path)
    if kind in TABLE_DRAWERS:
        return draw_table(kind, read_table(path))
    if kind not in FILE_DRAWERS:
        raise SensmapError(f"{path}: there is no picture for a file of kind {kind}")
    return resolve_name(f"sensmap.plotting.{FILE_DRAWERS[kind]}")(path)
