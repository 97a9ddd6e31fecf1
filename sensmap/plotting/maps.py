"""Limit maps on sky axes, beside the area curves."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from sensmap.catalogues.reading import read_catalogue
from sensmap.coverage.hdus import QUANTITIES
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.io.tables import TableSource
from sensmap.plotting.captions import panel_title
from sensmap.plotting.coverage import curve_labels, draw_area_curves, draw_areas_alone, only_curve
from sensmap.plotting.extents import draw_extent_grid
from sensmap.plotting.style import (
    COLOURS,
    ONE_COLUMN,
    amplitude_label,
    choose_panel,
    paper_figure,
    plain_text,
)
from sensmap.sky.frames import radec_to_pixel, wcs_from_keywords, wcs_keywords

_MAX_PIXELS_ACROSS = 1200
_MAX_COLUMNS = 3
# In inches: the side of a panel, and the room for its labels.
_PANEL, _LEFT, _ABOVE, _BELOW = 2.65, 0.72, 0.42, 1.0
_TITLE_LINE, _LEGEND_LINE = 0.16, 0.15


def draw_map_file(
    path: Path,
    *,
    panel: str | None = None,
    curve: str | None = None,
    log_area: bool = False,
    catalogue: TableSource | None = None,
) -> Figure:
    """`draw_maps`, for a file."""
    with open_fits(path) as hdus:
        if not any(f"COVERAGE_{quantity}" in hdus for quantity in QUANTITIES):
            raise SensmapError(f"{path}: has no coverage table; it may be truncated")
        return draw_maps(hdus, panel=panel, curve=curve, log_area=log_area, catalogue=catalogue)


def draw_maps(
    hdus: fits.HDUList,
    *,
    panel: str | None = None,
    curve: str | None = None,
    log_area: bool = False,
    catalogue: TableSource | None = None,
    subject: str | None = None,
) -> Figure:
    """A panel for each curve's map, in the most physical quantity, and one for the areas.

    `subject` names the field in the title, in place of the header's OBJECT.
    """
    if "EXTENT_GRID" in hdus and not (panel or curve or log_area or catalogue is not None):
        return draw_extent_grid(hdus)
    header = hdus[0].header
    quantity = next(name for name in reversed(QUANTITIES) if f"COVERAGE_{name}" in hdus)
    images = {name: hdus[f"{quantity}_{name}"] for name in header["CURVES"].split()}
    meanings = {f"AREA_{name}": hdu.header["MEANING"] for name, hdu in images.items()}
    chosen = choose_panel(panel and panel.replace(".", "_"), [*images, "area"])
    if chosen == "area" and catalogue is not None:
        raise SensmapError("--catalogue marks a map, and --panel area has none")
    if chosen in images and (log_area or curve):
        raise SensmapError(f"--panel {chosen} has no area curves for --log-area or --curve")
    areas = area_curves(hdus[f"COVERAGE_{quantity}"], curve)
    subject = subject or plain_text(str(header.get("OBJECT", "")))
    title = panel_title(subject if chosen in (None, "area") else f"{chosen} limit", header)
    if chosen == "area":
        return draw_areas_alone(areas, title, meanings, log_area)

    images = {chosen: images[chosen]} if chosen else images
    window = _window(next(iter(images.values())).data)
    norm = _scale(images.values(), window)
    wcs = wcs_from_keywords(wcs_keywords(next(iter(images.values())).header))
    marks = None if catalogue is None else _pixels_of(catalogue, wcs)
    lines = len("\n".join(curve_labels(areas, meanings).values()).splitlines())
    size, cells = _layout(0, title) if chosen else _layout(len(images), title, lines)
    with paper_figure(*size) as figure:
        figure.set_layout_engine("none")
        for cell, (name, hdu) in zip(cells, images.items(), strict=False):
            axes = _draw_map(figure, cell, hdu, wcs, window, norm)
            axes.set_title(title if chosen else f"{name} limit")
            if marks is not None:
                axes.plot(*marks, "o", ms=3, mfc="none", mec=COLOURS[1], mew=0.6)
        if not chosen:
            axes = figure.add_axes(cells[-1], title=title)
            draw_area_curves(axes, areas, areas["S"].unit, meanings, log_area=log_area)
    return figure


def draw_one_map(hdu: Any, title: str) -> Figure:
    """One image of limits on sky axes."""
    window = _window(hdu.data)
    wcs = wcs_from_keywords(wcs_keywords(hdu.header))
    size, cells = _layout(0, title)
    with paper_figure(*size) as figure:
        figure.set_layout_engine("none")
        _draw_map(figure, cells[0], hdu, wcs, window, _scale([hdu], window)).set_title(title)
    return figure


def _scale(hdus: Iterable[Any], window: tuple[slice, slice]) -> LogNorm:
    """One for all the maps, so that they can be compared by eye."""
    ranges = np.array([np.nanpercentile(hdu.data[window], [0, 98]) for hdu in hdus])
    return LogNorm(ranges.min(), max(ranges.max(), 1.02 * ranges.min()))


def area_curves(hdu: fits.BinTableHDU, curve: str | None) -> Table:
    """A coverage extension's curves, or one of them."""
    columns = {name: hdu.data[name] for name in hdu.columns.names}
    return only_curve(Table(columns, units={"S": hdu.columns["S"].unit}), curve)


def _pixels_of(catalogue: TableSource, wcs: WCS | None) -> tuple[NDArray, NDArray]:
    sources = read_catalogue(catalogue)
    if wcs is None or not wcs.has_celestial:
        raise SensmapError(f"the map has no sky coordinates to mark {sources.name} by")
    return radec_to_pixel(wcs, *sources.positions())


def _layout(
    curves: int, title: str, legend_lines: int = 0
) -> tuple[tuple[float, float], list[Any]]:
    """The figure's size, and a square for each map and for the areas.

    Automatic layout clips the labels of axes whose aspect is fixed.
    """
    columns = 2 if curves == 3 else min(curves + 1, _MAX_COLUMNS)
    above = _ABOVE + _TITLE_LINE * max(title.count("\n") - 1, 0)
    rows, step = curves // columns + 1, above + _PANEL + _BELOW
    width, height = ONE_COLUMN * columns, step * rows + _LEGEND_LINE * max(legend_lines - 3, 0)
    corners = [
        (ONE_COLUMN * column + _LEFT, height - step * (row + 1) + _BELOW)
        for row, column in (divmod(index, columns) for index in range(curves + 1))
    ]
    cells = [(x / width, y / height, _PANEL / width, _PANEL / height) for x, y in corners]
    return (width, height), cells


def _draw_map(
    figure: Figure, cell: Any, hdu: Any, wcs: WCS | None, window: tuple[slice, slice], norm: LogNorm
) -> Axes:
    axes = figure.add_axes(cell, projection=wcs)
    rows, columns = window
    data = hdu.data[window]
    (left, right), (bottom, top) = (
        (span.start - span.step / 2, span.start + span.step * (size - 0.5))
        for span, size in ((columns, data.shape[1]), (rows, data.shape[0]))
    )
    image = axes.imshow(data, cmap="viridis_r", norm=norm, extent=(left, right, bottom, top))
    # Square panels line up, whatever the shape of the field.
    reach = np.array([-0.5, 0.5]) * max(right - left, top - bottom)
    axes.set(xlim=(left + right) / 2 + reach, ylim=(bottom + top) / 2 + reach)
    label_frame(axes, wcs)

    assert norm.vmin is not None and norm.vmax is not None
    power = 0 if 0.1 <= norm.vmin < 1000 else int(np.floor(np.log10(norm.vmin)))
    below = axes.inset_axes((0, -0.21, 1, 0.04))
    bar = figure.colorbar(image, cax=below, orientation="horizontal", extend="max")
    span = norm.vmax / norm.vmin
    wide = LogLocator(subs=(1, 2, 5) if span < 300 else (1,))
    bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10]) if span < 8 else wide
    bar.formatter = FuncFormatter(lambda value, _: f"{value / 10.0**power:.4g}")
    bar.ax.xaxis.set_minor_locator(NullLocator())
    bar.set_label(amplitude_label(hdu.header["BUNIT"], power))
    return axes


def label_frame(axes: Any, wcs: WCS | None) -> None:
    if wcs is None:
        return
    names = {"RA": "Right ascension", "DEC": "Declination"}
    names |= {"GLON": "Galactic longitude", "GLAT": "Galactic latitude"}
    for coordinate, axis_type in zip(axes.coords, wcs.wcs.ctype, strict=True):
        name = axis_type.split("-")[0]
        if wcs.has_celestial:
            coordinate.set_format_unit("deg", decimal=True)
        coordinate.set_axislabel(names.get(name, plain_text(name)), minpad=0.6)
        coordinate.set_ticks(number=5)
        coordinate.set_ticklabel(exclude_overlapping=True, size=8)


def _window(limits: NDArray[np.floating]) -> tuple[slice, slice]:
    """The part of the image that has limits, thinned to what a page can show."""
    inside = np.isfinite(limits)
    rows, columns = (np.flatnonzero(inside.any(axis=axis)) for axis in (1, 0))
    across = int(max(np.ptp(rows), np.ptp(columns)))
    step, margin = 1 + across // _MAX_PIXELS_ACROSS, 1 + across // 40
    # Whole steps back from a pixel with a limit, so that thinning cannot miss them all.
    anchor = rows[0], np.flatnonzero(inside[rows[0]])[0]
    starts = [max(found[0] - margin, 0) for found in (rows, columns)]
    row, column = (start + (at - start) % step for start, at in zip(starts, anchor, strict=True))
    return slice(row, rows[-1] + margin + 1, step), slice(column, columns[-1] + margin + 1, step)
