"""Area curves without their maps."""

from astropy.table import Table
from matplotlib.figure import Figure

from sensmap.plotting.maps import draw_area_curves
from sensmap.plotting.style import ONE_COLUMN, paper_figure


def draw_coverage(table: Table) -> Figure:
    """Every curve of a coverage table."""
    # Another tool's limit need not mean what our MEAN does.
    meanings = {"AREA_MEAN": table.meta["MEANING"]} if "MEANING" in table.meta else {}
    with paper_figure(1.2 * ONE_COLUMN, 1.1 * ONE_COLUMN) as figure:
        draw_area_curves(figure.add_subplot(), table, table["S"].unit, meanings)
    return figure
