"""A catalogue's sources against their local limits, and their Eddington corrections."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from sensmap.io.tables import numbers
from sensmap.maps.curves import Curve
from sensmap.plotting.captions import caption
from sensmap.plotting.style import (
    COLOURS,
    ONE_COLUMN,
    TWO_COLUMNS,
    amplitude_label,
    paper_figure,
    plain_text,
)
from sensmap.probing.ratios import ratios_by_angle

_MOST_POINTS, _MOST_BARS = 5000, 300


def draw_probe(table: Table) -> Figure:
    """With fitted amplitudes, panels of sources. Without, the distribution of the limits."""
    # A CSV file has no meta.
    quantity = next(name for name in ("FLUX", "RATE", "COUNTS") if f"{name}_MEAN" in table.colnames)
    limits = numbers(table, f"{quantity}_MEAN")
    unit = table[f"{quantity}_MEAN"].unit
    has_sources = "S_FIT" in table.colnames and np.any(numbers(table, "S_FIT") > 0)
    has_ratios = "S_RATIO" in table.colnames and np.any(numbers(table, "S_RATIO") > 0)
    width = TWO_COLUMNS if has_sources else 1.3 * ONE_COLUMN
    with paper_figure(width, ONE_COLUMN * (1.6 if has_ratios else 1)) as figure:
        if has_sources:
            layout, heights = ("ab;cc", [3, 2]) if has_ratios else ("ab", None)
            panels = figure.subplot_mosaic(layout, height_ratios=heights)
            _draw_sources(panels["a"], table, limits, unit)
            _draw_corrections(panels["b"], table, limits)
            if has_ratios:
                _draw_ratios(panels["c"], table)
        else:
            _draw_limits(figure.add_subplot(), table, quantity, unit)
        on_field = np.isfinite(limits).sum()
        words = [f"{on_field} of {len(table)} positions on the field", caption(table.meta)]
        figure.suptitle("; ".join(filter(None, words)), fontsize=9)
    return figure


def _thinned(rows: Any, most: int) -> Any:
    rows = np.flatnonzero(rows)
    return rows[:: -(-len(rows) // most) or 1]


def _draw_sources(axes: Any, table: Table, limits: Any, unit: Any) -> None:
    fitted = numbers(table, "S_FIT")
    below = np.isin(table["BELOW_LIMIT"].astype(str), "True")
    for rows, marker, colour, name in [
        (~below & (fitted > 0), ".", COLOURS[0], "sources"),
        (below & (fitted > 0), "x", COLOURS[1], "well below their limit"),
    ]:
        shown = _thinned(rows, _MOST_POINTS)
        style = {"color": colour, "markersize": 3, "label": f"{rows.sum()} {name}"}
        axes.loglog(limits[shown], fitted[shown], marker, **style)
    ends = np.nanmin(limits) / 1.1, np.nanmax(limits) * 1.1
    axes.plot(ends, ends, color="0.2", linewidth=0.8, label="MEAN limit")
    axes.set(title="Sources against their local MEAN limit", ylabel="Fitted amplitude")
    _label_limits(axes, limits, unit)
    axes.set_xlabel(f"MEAN limit: {axes.get_xlabel().lower()}")
    axes.figure.legend(loc="outside lower left", ncols=3)


def _draw_corrections(axes: Any, table: Table, limits: Any) -> None:
    fitted = numbers(table, "S_FIT")
    shown = _thinned(numbers(table, "S_TRUE") > 0, _MOST_BARS)
    low, true, high = (
        numbers(table, f"S_TRUE{end}")[shown] / fitted[shown] for end in ("_LO", "", "_HI")
    )
    axes.axhline(1, color="0.2", linewidth=0.8)
    axes.vlines(fitted[shown] / limits[shown], low, high, color=COLOURS[5], linewidth=0.5)
    axes.plot(fitted[shown] / limits[shown], true, ".", color=COLOURS[0], markersize=3)
    axes.set(xlabel="Fitted amplitude / MEAN limit", ylabel="True / fitted (median and 68%)")
    axes.set(xscale="log", ylim=(0, None))
    if "PRIOR" in table.meta:
        prior = f"{table.meta['PRIOR'][-24:]} from {table.meta['FAINT']:.2g}"
        axes.set_title(plain_text(f"Prior: {prior}"))


def _draw_ratios(axes: Any, table: Table) -> None:
    offaxis, ratios = numbers(table, "OFFAXIS"), numbers(table, "S_RATIO")
    shown = _thinned(ratios > 0, _MOST_POINTS)
    axes.axhline(1, color="0.2", linewidth=0.8)
    axes.plot(offaxis[shown], ratios[shown], ".", color=COLOURS[5], markersize=2)
    for ring in ratios_by_angle(offaxis, ratios):
        middle, reach = (ring.high + ring.low) / 2, (ring.high - ring.low) / 2
        axes.errorbar(middle, ring.median, ring.error, reach, color=COLOURS[1], linewidth=1.2)
    low, high = np.quantile(ratios[shown], [0.02, 0.98])
    axes.set(xlim=(0, None), ylim=(min(0.95 * low, 0.8), max(1.05 * high, 1.2)))
    axes.set(xlabel="Off-axis angle (arcmin)", ylabel="Fitted / implied")
    axes.set_title("Amplitudes against DET_ML, with the rings' medians")


def _draw_limits(axes: Any, table: Table, quantity: str, unit: Any) -> None:
    ours = table.colnames[table.colnames.index("ON_FIELD") :]
    for name in (name for name in ours if name.startswith(f"{quantity}_")):
        limits, curve = numbers(table, name), Curve.from_name(name.removeprefix(f"{quantity}_"))
        if np.isfinite(limits).any():
            shares = np.linspace(0, 1, 201)
            values = np.nanquantile(limits, shares, method="inverted_cdf")
            axes.semilogx(values, shares, label=f"{curve.name}: {curve.meaning}")
    axes.set(ylabel="Share of positions this deep", ylim=(0, 1))
    if axes.lines:
        _label_limits(axes, numbers(table, f"{quantity}_MEAN"), unit)
        axes.figure.legend(loc="outside lower center")


def _label_limits(axes: Any, limits: Any, unit: Any) -> None:
    """Limits often span under a decade, where powers of ten would leave the axis bare."""
    low, high = np.log10([np.nanmin(limits), np.nanmax(limits)])
    power = int(np.floor((low + high) / 2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if high - low < 2 else (1,)))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value / 10.0**power:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(amplitude_label(unit, power))
