"""Limit maps on sky axes, beside the area curves."""

from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from sensmap.coverage.hdus import AREA_MEANINGS, QUANTITIES, area_meaning
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.maps.methods.choice import threshold_title
from sensmap.plotting.style import ONE_COLUMN, amplitude_label, paper_figure, plain_text
from sensmap.sky.frames import wcs_from_keywords, wcs_keywords

_SUMMED_STYLES: dict[str, dict[str, Any]] = {
    "AREA_PROB": {"color": "0.5", "linestyle": ":"},
    "AREA_TRUE": {"color": "black", "linestyle": "--"},
}
_MAX_PIXELS_ACROSS = 1200
_MAX_COLUMNS = 3
# In inches: the side of a panel, and the room for its labels.
_PANEL, _LEFT, _ABOVE, _BELOW, _LEGEND_LINE = 2.65, 0.72, 0.42, 1.0, 0.15


def draw_map_file(path: Path) -> Figure:
    """`draw_maps`, for a file."""
    with open_fits(path) as hdus:
        if not any(f"COVERAGE_{quantity}" in hdus for quantity in QUANTITIES):
            raise SensmapError(f"{path}: has no coverage table; it may be truncated")
        return draw_maps(hdus)


def draw_maps(hdus: fits.HDUList) -> Figure:
    """A panel for each curve's map, in the most physical quantity, and one for the areas."""
    quantity = next(name for name in reversed(QUANTITIES) if f"COVERAGE_{name}" in hdus)
    images = {curve: hdus[f"{quantity}_{curve}"] for curve in hdus[0].header["CURVES"].split()}
    window = _window(images["MEAN"].data)
    # One colour scale, so that the curves can be compared by eye.
    ranges = np.array([np.nanpercentile(hdu.data[window], [0, 98]) for hdu in images.values()])
    norm = LogNorm(ranges.min(), max(ranges.max(), 1.02 * ranges.min()))

    size, cells = _layout(len(images))
    with paper_figure(*size) as figure:
        figure.set_layout_engine("none")
        for index, (curve, hdu) in enumerate(images.items()):
            _draw_map(figure, cells[index], curve, hdu, window, norm)
        table = hdus[f"COVERAGE_{quantity}"]
        meanings = {f"AREA_{curve}": hdu.header["MEANING"] for curve, hdu in images.items()}
        axes = figure.add_axes(cells[-1])
        draw_area_curves(axes, table.data, table.columns["S"].unit, meanings)
        axes.set_title(_title(hdus[0].header))
    return figure


def draw_area_curves(
    axes: Axes, table: Any, unit: Any, meanings: dict[str, str] | None = None
) -> None:
    """Every `AREA_` column of a coverage table against `S`, with a legend below the axes."""
    amplitude = np.asarray(table["S"])
    names = [name for name in table.dtype.names if name.startswith("AREA")]
    for name in sorted(names, key=lambda name: name in AREA_MEANINGS):
        meaning = (meanings or {}).get(name) or area_meaning(name)
        label = name.removeprefix("AREA_") + (meaning and f": {meaning}")
        axes.plot(amplitude, table[name], label=fill(label, 56), **_SUMMED_STYLES.get(name, {}))
    areas = np.array([table[name] for name in names])
    total = areas.max()
    # The ends of a table are flat for decades, where there is nothing to see.
    floor = areas[:, :1] + 0.005 * total
    rising = np.flatnonzero((areas > floor).any(axis=0) & (areas < 0.99 * total).any(axis=0))
    low, high = amplitude[rising[[0, -1]]] if rising.size else amplitude[[0, -1]]
    margin = max(1.3, np.sqrt(5 * low / high))  # Wide enough for two labelled ticks.
    axes.set(xscale="log", xlim=(low / margin, high * margin), ylim=(0, 1.04 * total))
    axes.set(xlabel=amplitude_label(unit), ylabel="Sky area (deg$^2$)")
    if high < 30 * low:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 8 * low else (1, 3)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _short(value)))
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.42, -0.17), fontsize=7, handlelength=1.8)


def _layout(curves: int) -> tuple[tuple[float, float], list[Any]]:
    """The figure's size, and a square for each map and for the areas.

    Automatic layout clips the labels of axes whose aspect is fixed.
    """
    columns = 2 if curves == 3 else min(curves + 1, _MAX_COLUMNS)
    rows, step = curves // columns + 1, _ABOVE + _PANEL + _BELOW
    width, height = ONE_COLUMN * columns, step * rows + _LEGEND_LINE * curves
    corners = [
        (ONE_COLUMN * column + _LEFT, height - step * (row + 1) + _BELOW)
        for row, column in (divmod(index, columns) for index in range(curves + 1))
    ]
    cells = [(x / width, y / height, _PANEL / width, _PANEL / height) for x, y in corners]
    return (width, height), cells


def _draw_map(
    figure: Figure, cell: Any, curve: str, hdu: Any, window: tuple[slice, slice], norm: LogNorm
) -> None:
    wcs = wcs_from_keywords(wcs_keywords(hdu.header))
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
    axes.set_title(fill(f"{curve}: {hdu.header['MEANING']}", 36))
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


def _title(header: fits.Header) -> str:
    target = f"{plain_text(str(header['OBJECT']))}, " if "OBJECT" in header else ""
    return f"{target}{threshold_title(header)}"


def _short(value: float) -> str:
    if 0.01 <= value < 1e4:
        return f"{value:g}"
    digit, power = f"{value:.0e}".split("e")
    return f"10$^{{{int(power)}}}$" if digit == "1" else f"{digit}×10$^{{{int(power)}}}$"
