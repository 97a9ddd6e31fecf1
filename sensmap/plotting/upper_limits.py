"""Upper limits: a map of them, a table's, and a light curve."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sensmap.coverage.hdus import QUANTITIES
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.photometry.summary import SEEN_DETML, own_quantities
from sensmap.plotting.captions import band_words
from sensmap.plotting.maps import draw_one_map
from sensmap.plotting.style import COLOURS, ONE_COLUMN, amplitude_label, paper_figure, plain_text

_MOST_TARGETS = 6
_MOST_BARS = 300
_LINEAR_RANGE = 10


def draw_upper_map_file(path: Path) -> Figure:
    """`draw_upper_map`, for a file."""
    with open_fits(path) as hdus:
        if "COUNTS_UPPER" not in hdus:
            raise SensmapError(f"{path}: has no map of limits; it may be truncated")
        return draw_upper_map(hdus)


def draw_upper_map(hdus: fits.HDUList) -> Figure:
    """The limits in the most physical quantity, on sky axes."""
    name = next(f"{q}_UPPER" for q in reversed(QUANTITIES) if f"{q}_UPPER" in hdus)
    return draw_one_map(hdus[name], _title(hdus[0].header))


def draw_upper_table(table: Table) -> Figure:
    """Each row's limit or, where there is a source, its forced fit."""
    quantity = own_quantities(table)[-1]
    with paper_figure(1.4 * ONE_COLUMN, 3) as figure:
        axes = figure.add_subplot(xlabel="Row of the table", title=_title(table.meta))
        _draw_points(axes, np.arange(1, len(table) + 1), table, quantity)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def draw_light_curves(table: Table) -> Figure:
    """A panel for each of the first targets that a pointing covers."""
    quantity, combined = own_quantities(table)[-1], _flags(table["COMBINED"])
    covered = np.unique(table["TARGET"][~combined])
    shown = covered[:_MOST_TARGETS] if len(covered) else table["TARGET"][:1]
    days = np.array(np.ma.filled(table["MJD"], np.nan), float)
    is_dated = np.isfinite(days[~combined]).all()
    names = np.array(table["POINTING"], str)
    order = list(dict.fromkeys(names[~combined]))
    with paper_figure(1.4 * ONE_COLUMN, 1.2 + 1.8 * len(shown)) as figure:
        panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, target in zip(panels, shown, strict=True):
            own = np.asarray(table["TARGET"] == target)
            each, (whole,) = own & ~combined, table[own & combined]
            when = days[each] if is_dated else [order.index(name) for name in names[each]]
            _draw_points(axes, np.asarray(when), table[each], quantity)
            if each.any():
                ending = "" if whole["DET_ML"] >= SEEN_DETML else "_UPPER"
                label = f"all together: {'limit' if ending else 'forced fit'}"
                colour = COLOURS[0 if ending else 1]
                axes.axhline(whole[quantity + ending], color=colour, ls="--", lw=1, label=label)
            axes.set_title(f"Target {target}", loc="right", size=8)
        if is_dated:
            panels[-1].set_xlabel("MJD")
            panels[-1].ticklabel_format(axis="x", useOffset=False)
            panels[-1].locator_params(axis="x", nbins=5)
        else:
            panels[-1].set_xticks(
                range(len(order)), map(plain_text, order), rotation=30, ha="right"
            )
        left_out = f"; the first {len(shown)} of {len(covered)}" * (len(covered) > len(shown))
        figure.suptitle(_title(table.meta) + left_out, size=9)
        keys = {
            label: handle
            for axes in panels
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=2)
    return figure


def _draw_points(axes: Axes, x: Any, table: Table, quantity: str) -> None:
    upper, best, low, high, detml = (
        np.array(np.ma.filled(table[name], np.nan), float)
        for name in (*(quantity + end for end in ("_UPPER", "", "_LO", "_HI")), "DET_ML")
    )
    seen, is_few = detml >= SEEN_DETML, len(x) <= _MOST_BARS
    size = 5 if is_few else 1.5
    axes.plot(x[~seen], upper[~seen], "v", ms=size, color=COLOURS[0], label="upper limit")
    errors = np.fmax([best - low, high - best], 0)[:, seen] if is_few else None
    label = rf"forced fit, where DET_ML $\geq$ {SEEN_DETML:g}"
    axes.errorbar(x[seen], best[seen], errors, fmt="o", ms=0.8 * size, c=COLOURS[1], label=label)
    axes.set_ylabel(amplitude_label(table[quantity].unit))
    shown = np.where(seen, high, upper)[np.isfinite(upper)]
    if len(shown) == 0:
        axes.text(0.5, 0.5, "off the field", ha="center", transform=axes.transAxes)
    elif shown.max() > _LINEAR_RANGE * shown.min():
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.15 * shown.max())
        axes.ticklabel_format(axis="y", useMathText=True, scilimits=(-2, 4))


def _flags(column: Any) -> np.ndarray:
    """A CSV file has them as text."""
    return np.isin(np.array(column, str), ("True", "true", "1"))


def _title(meta: Mapping[str, Any]) -> str:
    if "CONFLEV" not in meta:  # A CSV file has lost it.
        return "Upper limits"
    return (
        f"{100 * meta['CONFLEV']:.8g}% upper limits, {meta['METHOD']}\n{band_words(meta)}".strip()
    )
