"""What sensmap makes up: the example's images and catalogue, and a calibration's injections."""

from pathlib import Path

from astropy.table import Table
from matplotlib.figure import Figure

from sensmap.catalogues.reading import read_catalogue
from sensmap.io.fitsfiles import open_fits
from sensmap.io.images import read_image
from sensmap.plotting.maps import label_frame
from sensmap.plotting.style import ONE_COLUMN, amplitude_label, paper_figure, plain_text


def draw_image_file(path: Path) -> Figure:
    image = read_image(path)
    with paper_figure(1.4 * ONE_COLUMN, 1.15 * ONE_COLUMN) as figure:
        axes = figure.add_subplot(projection=image.wcs)
        figure.colorbar(axes.imshow(image.data, cmap="magma"), ax=axes)
        axes.set_title(plain_text(image.header.get("CONTENT", "Simulated counts")))
        label_frame(axes, image.wcs)
    return figure


def draw_injection_file(path: Path) -> Figure:
    """A simulated image, or the list of the places where its sources lie."""
    with open_fits(path) as hdus:
        is_list = "SRCLIST" in hdus
    if not is_list:
        return draw_image_file(path)
    x, y, counts = map(read_catalogue(path).numbers, ("X_IMA", "Y_IMA", "SCTS"))
    with paper_figure(1.25 * ONE_COLUMN, ONE_COLUMN) as figure:
        axes = figure.add_subplot(xlabel="x (pixels)", ylabel="y (pixels)")
        axes.set_title(f"{len(x)} injected sources")
        figure.colorbar(axes.scatter(x, y, c=counts), ax=axes, label=amplitude_label("count"))
        axes.set_aspect("equal", adjustable="datalim")
    return figure


def draw_sources(table: Table) -> Figure:
    """The example's fitted fluxes, which show their Eddington bias; or a survey's sources."""
    if "FLUX_TRUE" not in table.colnames:
        return _draw_places(table)
    flux = amplitude_label(table["FLUX"].unit).lower()
    with paper_figure(1.1 * ONE_COLUMN, ONE_COLUMN) as figure:
        axes = figure.add_subplot(xlabel=f"True {flux}", ylabel=f"Fitted {flux}")
        axes.loglog(table["FLUX_TRUE"], table["FLUX"], ".", markersize=3)
        axes.plot(*[axes.get_ylim()] * 2, color="0.2", linewidth=0.8)
    return figure


def _draw_places(table: Table) -> Figure:
    with paper_figure(1.25 * ONE_COLUMN, ONE_COLUMN) as figure:
        axes = figure.add_subplot(xlabel="Right ascension (deg)", ylabel="Declination (deg)")
        dots = axes.scatter(table["RA"], table["DEC"], s=8, c=table["DET_ML"], norm="log")
        axes.set_title(f"{len(table)} sources")
        axes.invert_xaxis()
        if len(table):
            figure.colorbar(dots, ax=axes, label="DET_ML")
    return figure
