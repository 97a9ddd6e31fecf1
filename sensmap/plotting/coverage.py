"""Area curves without their maps."""

from pathlib import Path

from astropy.table import Table
from matplotlib.figure import Figure

from sensmap.io.tables import read_table
from sensmap.plotting.maps import draw_area_curves
from sensmap.plotting.populations import fits_spelling
from sensmap.plotting.style import ONE_COLUMN, paper_figure


def draw_coverage_file(path: Path) -> Figure:
    return draw_coverage(read_table(path))


def draw_coverage(table: Table) -> Figure:
    """Every curve of a coverage table."""
    # Another tool's limit need not mean what our MEAN does.
    meanings = {"AREA_MEAN": table.meta["MEANING"]} if "MEANING" in table.meta else {}
    with paper_figure(1.2 * ONE_COLUMN, 1.1 * ONE_COLUMN) as figure:
        draw_area_curves(figure.add_subplot(), table, fits_spelling(table["S"].unit), meanings)
    return figure
