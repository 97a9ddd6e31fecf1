"""A survey on the sky, beside its area curves."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from sensmap.coverage.reading import quantity_in
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.io.tables import TableSource, numbers
from sensmap.plotting.captions import panel_title
from sensmap.plotting.coverage import draw_area_curves, draw_areas_alone
from sensmap.plotting.extents import draw_extent_grid
from sensmap.plotting.maps import area_curves, draw_maps
from sensmap.plotting.style import (
    ONE_COLUMN,
    TWO_COLUMNS,
    amplitude_label,
    choose_panel,
    paper_figure,
)


def draw_survey_file(
    path: Path,
    *,
    panel: str | None = None,
    curve: str | None = None,
    log_area: bool = False,
    catalogue: TableSource | None = None,
) -> Figure:
    """`draw_survey`, for a survey's coverage file."""
    with open_fits(path) as hdus:
        return draw_survey(hdus, panel=panel, curve=curve, log_area=log_area, catalogue=catalogue)


def draw_pointings(table: Table) -> Figure:
    """A survey's table of pointings, on the whole sky."""
    columns = {name: numbers(table, name) for name in ("RA", "DEC", "MEDIAN_LIMIT")}
    with paper_figure(1.5 * ONE_COLUMN, ONE_COLUMN) as figure:
        _draw_sky(figure, 111, columns, "")
    return figure


def draw_survey(
    hdus: fits.HDUList,
    *,
    panel: str | None = None,
    curve: str | None = None,
    log_area: bool = False,
    catalogue: TableSource | None = None,
) -> Figure:
    """The limits of a compact survey, or the pointings of a scattered one, and the areas."""
    if "EXTENT_GRID" in hdus and not (panel or curve or log_area or catalogue is not None):
        return draw_extent_grid(hdus)
    header, quantity = hdus[0].header, quantity_in(hdus, None, "the survey")
    table = hdus[f"COVERAGE_{quantity}"]
    skipped = f" ({header['NSKIPPED']} skipped)" if header["NSKIPPED"] else ""
    count = f"{header['NPOINT']} pointing{'s' * (header['NPOINT'] != 1)}{skipped}"
    subject = f"{count}, overlaps: {header['OVERLAP']}"
    if "OVERVIEW_MEAN" in hdus:
        overviews = {name: hdus[f"OVERVIEW_{name}"] for name in header["CURVES"].split()}
        maps = [
            fits.ImageHDU(hdu.data, hdu.header, f"{quantity}_{c}") for c, hdu in overviews.items()
        ]
        return draw_maps(
            fits.HDUList([hdus[0], table, *maps]),
            panel=panel,
            curve=curve,
            log_area=log_area,
            catalogue=catalogue,
            subject=subject,
        )
    if catalogue is not None:
        raise SensmapError("the survey is too scattered for one map: mark one of its mosaics")
    areas, title = area_curves(table, curve), panel_title(subject, header)
    chosen, unit = choose_panel(panel, ["sky", "area"]), areas["S"].unit
    if chosen == "area":
        return draw_areas_alone(areas, title, {}, log_area)
    with paper_figure(TWO_COLUMNS * (0.75 if chosen else 1.2), 1.15 * ONE_COLUMN) as figure:
        cells = figure.add_gridspec(1, 2, width_ratios=(1.6, 1))
        _draw_sky(figure, 111 if chosen else cells[0], hdus["POINTINGS"].data, unit)
        if chosen:
            figure.axes[0].set_title(panel_title("Median limits", header))
        else:
            axes = figure.add_subplot(cells[1], title=title)
            draw_area_curves(axes, areas, unit, log_area=log_area)
    return figure


def _draw_sky(figure: Figure, cell: Any, pointings: Any, unit: str) -> None:
    """A dot for each pointing, with RA rising to the left and the deepest on top."""
    ra, dec, limits = (np.asarray(pointings[name]) for name in ("RA", "DEC", "MEDIAN_LIMIT"))
    order = np.argsort(-limits)[: np.isfinite(limits).sum()]
    axes = figure.add_subplot(cell, projection="mollweide")
    dots = axes.scatter(
        np.radians(180 - ra[order] % 360),
        np.radians(dec[order]),
        c=limits[order],
        s=np.clip(3000 / len(order), 2, 30),
        cmap="viridis_r",
        norm=LogNorm(limits[order].min() / 1.2, limits[order].max() * 1.2),
        linewidths=0,
        clip_on=False,
        zorder=3,
    )
    ticks = np.arange(60, 360, 60)
    axes.set_xticks(np.radians(180 - ticks), [f"{tick}°" for tick in ticks], color="0.4")
    axes.set_yticks(np.radians(np.arange(-60, 61, 30)))
    axes.grid(color="0.85", linewidth=0.5)
    axes.set(xlabel="Right ascension", ylabel="Declination", title="Each pointing's median limit")
    bar = figure.colorbar(dots, cax=axes.inset_axes((0.1, -0.2, 0.8, 0.05)), location="bottom")
    bar.set_label(amplitude_label(unit))
