"""Luminosity functions, drawn from their tables."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.tables import numbers
from sensmap.plotting.captions import shared_and_own
from sensmap.plotting.intervals import draw_band, draw_points, interval
from sensmap.plotting.style import COLOURS, ONE_COLUMN, paper_figure, plain_text

_NH_CLASSES = {"PHI_NH20_22": "< 22", "PHI_NH22_24": "22–24", "PHI_NH24_26": "> 24"}
_PANELS_ACROSS = 4
# A bin with less of a source than this gets no point.
_LEAST_SOURCES = 0.5
_EXTRAPOLATED: dict[str, Any] = {"linestyle": "--", "linewidth": 0.8}


def draw_luminosity_function(table: Table, *, panel: str | None = None) -> Figure:
    """A panel for each redshift with sources: the model's band, and binned points."""
    return overlay_luminosity_functions({"": table}, panel=panel)


def overlay_luminosity_functions(
    tables: Mapping[str, Table], *, panel: str | None = None
) -> Figure:
    """`draw_luminosity_function` for several tables by label, each in its own colour."""
    every = list(tables.values())
    title, labels = shared_and_own(tables, [each.meta for each in every])
    shown = sorted({z for each in every for z in _redshifts(each, panel)})
    across = min(len(shown), _PANELS_ACROSS)
    down = -(-len(shown) // across)
    size = (max(1.8 * across + 0.5, 4), 1.8 * down + 1.1) if panel is None else (ONE_COLUMN, 3.5)
    with paper_figure(*size) as figure:
        panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
        legend: dict[str, Any] = {}
        for axes, z in zip(panels, shown, strict=False):
            parts = [each[numbers(each, "Z") == z] for each in every]
            for label, rows, colour in zip(labels, parts, cycle(COLOURS)):
                legend |= _draw_one(axes, rows, colour, plain_text(label)) if len(rows) else {}
            words = _redshift_words(z, parts)
            axes.text(0.95, 0.94, words, transform=axes.transAxes, ha="right", va="top", size=8)
        for index in range(len(shown), len(panels)):
            panels[index].set_visible(False)
            panels[index - across].tick_params(labelbottom=True)
        _follow_data(panels[0], [each[np.isin(numbers(each, "Z"), shown)] for each in every])
        legend["extrapolated"] = Line2D([], [], color="0.3", **_EXTRAPOLATED)
        figure.supxlabel("log$_{10}$ L (erg s$^{-1}$)", size="medium")
        figure.supylabel("Φ (Mpc$^{-3}$ dex$^{-1}$)", size="medium")
        figure.legend(
            legend.values(), list(legend), loc="outside upper center", ncols=across + 1, title=title
        )
    return figure


def _redshifts(table: Table, panel: str | None) -> list[float]:
    """Those of the bins that hold sources, or that of the bin which holds `panel`."""
    redshifts, seen = numbers(table, "Z"), numbers(table, "N_SOURCES")
    if panel is None:
        totals = {z: seen[redshifts == z].sum() for z in np.unique(redshifts)}
        return [z for z, total in totals.items() if total >= min(2, max(totals.values()))]
    low, high = numbers(table, "Z_LO"), numbers(table, "Z_HI")
    try:
        return [redshifts[(low <= float(panel)) & (float(panel) <= high)][0]]
    except (ValueError, IndexError):
        raise SensmapError(
            f"--panel must be a redshift from {low.min():g} to {high.max():g}; got {panel!r}"
        ) from None


def _redshift_words(z: float, parts: list[Table]) -> str:
    """The range of the binned points, and the redshift at which the model is drawn."""
    filled = [rows for rows in parts if len(rows)]
    low, high = min(rows["Z_LO"][0] for rows in filled), max(rows["Z_HI"][0] for rows in filled)
    return f"{round(low, 3):g} < z < {round(high, 3):g}\nmodel at {z:g}"


def _has_point(rows: Table) -> NDArray[np.bool_]:
    return numbers(rows, "N_SOURCES") >= _LEAST_SOURCES


def _draw_one(axes: Axes, rows: Table, colour: str, label: str) -> dict[str, Any]:
    """One table at one redshift. Returns its entries of the legend."""
    log_l, has_point = numbers(rows, "LOG_L"), _has_point(rows)
    spanned = np.maximum.accumulate(has_point) & np.maximum.accumulate(has_point[::-1])[::-1]

    def draw_model(name: str, colour: str, **line: Any) -> Any:
        ends = interval(rows, name)
        axes.fill_between(log_l, ends[0], ends[2], color=colour, alpha=0.08, linewidth=0)
        axes.plot(log_l, ends[1], color=colour, **_EXTRAPOLATED)
        return draw_band(axes, log_l[spanned], ends[:, spanned], colour, **line)

    drawn = {f"{plain_text(str(rows.meta.get('MODEL', 'model')))}, 68%": draw_model("PHI", colour)}
    for (name, words), other in zip(_NH_CLASSES.items(), COLOURS[1:], strict=False):
        if name in rows.colnames and not label:
            drawn[f"log N$_H$ {words}"] = draw_model(name, other, linewidth=0.9)
    binned = interval(rows, "PHI_BINNED")[:, has_point]
    drawn["binned"] = draw_points(axes, log_l[has_point], binned, colour if label else "black")
    return {label: tuple(drawn.values())} if label else drawn


def _follow_data(axes: Axes, tables: list[Table]) -> None:
    luminosities, points = (
        np.concatenate([numbers(each, name)[_has_point(each)] for each in tables])
        for name in ("LOG_L", "PHI_BINNED")
    )
    axes.set_yscale("log")
    if len(points):
        axes.set_ylim(np.nanmin(points) / 20, np.nanmax(points) * 50)
        axes.set_xlim(luminosities.min() - 0.6, luminosities.max() + 0.6)
