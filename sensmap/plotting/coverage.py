"""Area curves: all those of one result, or the same curve of several."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sensmap.coverage.coverage import Coverage, curve_among
from sensmap.coverage.hdus import AREA_MEANINGS, QUANTITIES, area_meaning
from sensmap.errors import SensmapError
from sensmap.plotting.captions import panel_title, shared_and_own
from sensmap.plotting.style import ONE_COLUMN, amplitude_label, paper_figure, plain_text

_SUMMED_STYLES: dict[str, dict[str, Any]] = {
    "AREA_PROB": {"color": "0.5", "linestyle": ":"},
    "AREA_TRUE": {"color": "black", "linestyle": "--"},
}
# A log axis goes down to this share of the smallest total area.
_LEAST_SHARE = 1e-3


def draw_coverage(table: Table, *, curve: str | None = None, log_area: bool = False) -> Figure:
    """Every curve of a coverage table, or one."""
    # Another tool's limit need not mean what our MEAN does.
    meanings = {"AREA_MEAN": table.meta["MEANING"]} if "MEANING" in table.meta else {}
    return draw_areas_alone(
        only_curve(table, curve), panel_title("", table.meta), meanings, log_area
    )


def only_curve(table: Table, curve: str | None) -> Table:
    columns = {name.removeprefix("AREA_"): name for name in table.colnames if name[:4] == "AREA"}
    return table if curve is None else table["S", columns[curve_among(curve, columns, "--curve")]]


def draw_areas_alone(table: Table, title: str, meanings: dict[str, str], log_area: bool) -> Figure:
    with paper_figure(ONE_COLUMN, 0.85 * ONE_COLUMN + 0.13 * len(table.colnames)) as figure:
        axes = figure.add_subplot(title=title)
        draw_area_curves(axes, table, table["S"].unit, meanings, log_area=log_area)
    return figure


def draw_coverages(
    coverages: Mapping[str, Coverage], *, curve: str | None = None, log_area: bool = False
) -> Figure:
    """One curve of each coverage, by label: `AREA_PROB` if it has one, unless told."""
    every = list(coverages.values())
    named = [each for each in every if each.quantity is not None]
    common = [name for name in QUANTITIES if all(name in each for each in named)]
    # A curve that does not name its quantity is in flux, as those of the literature are.
    if not common or (len(named) < len(every) and common[-1] != "FLUX"):
        raise SensmapError("the coverages do not all go by flux, by rate or by counts")
    chosen = [each.by(each.quantity and common[-1]) for each in every]
    units = {each.unit for each in chosen if each.unit is not None}
    if len({amplitude_label(unit) for unit in units}) > 1:
        raise SensmapError(f"the coverages differ in their units: {', '.join(sorted(units))}")
    names = [_curve_of(each, curve) for each in chosen]
    title, labels = shared_and_own(
        coverages,
        [each.keywords() for each in chosen],
        [f"AREA_{name}" if name != "AREA" else "" for name in names],
    )
    curves = [each.curves[name] for each, name in zip(chosen, names, strict=True)]
    with paper_figure(ONE_COLUMN, 0.85 * ONE_COLUMN + 0.13 * len(curves)) as figure:
        axes = figure.add_subplot(title=fill(title, 38))
        for label, area in zip(labels, curves, strict=True):
            axes.plot(10**area.log_flux, area.areas, label=fill(plain_text(label), 56))
        _frame(axes, next(iter(units), None), log_area)
    return figure


def _curve_of(coverage: Coverage, wanted: str | None) -> str:
    names = list(coverage.curves)
    if len(names) == 1 and (wanted is None or names == ["AREA"]):
        return names[0]
    return curve_among(wanted or "PROB", names, coverage.name)


def draw_area_curves(
    axes: Axes,
    table: Any,
    unit: Any,
    meanings: dict[str, str] | None = None,
    *,
    log_area: bool = False,
) -> None:
    """Every `AREA_` column of a coverage table against `S`, with a legend below the axes."""
    for name, label in curve_labels(table, meanings or {}).items():
        style = _SUMMED_STYLES.get(name, {})
        axes.plot(np.asarray(table["S"]), np.asarray(table[name]), label=label, **style)
    _frame(axes, unit, log_area)


def curve_labels(table: Any, meanings: dict[str, str]) -> dict[str, str]:
    """The legend's entry for each `AREA_` column, wrapped to a panel's width."""
    names, labels = [name for name in table.dtype.names if name.startswith("AREA")], {}
    for name in sorted(names, key=lambda name: name in AREA_MEANINGS):
        meaning = meanings.get(name) or area_meaning(name)
        labels[name] = fill(name.removeprefix("AREA_") + (meaning and f": {meaning}"), 56)
    return labels


def _frame(axes: Axes, unit: Any, log_area: bool) -> None:
    """Scales, limits, labels and legend for the area curves that the axes hold."""
    curves = [np.asarray(line.get_xydata()).T for line in axes.lines]
    totals = [area.max() for _, area in curves]
    least = _LEAST_SHARE if log_area else 0.005
    ends = np.concatenate([_rising_part(amplitude, area, least) for amplitude, area in curves])
    low, high = ends.min(), ends.max()
    margin = max(1.3, np.sqrt(5 * low / high))  # Wide enough for two labelled ticks.
    axes.set(xscale="log", xlim=(low / margin, high * margin), ylim=(0, 1.04 * max(totals)))
    if log_area:
        axes.set(ylim=(_LEAST_SHARE * min(totals), 1.5 * max(totals)), yscale="log")
    axes.set(xlabel=amplitude_label(unit), ylabel="Sky area (deg$^2$)")
    # Given outright, since matplotlib would drop a user's label that starts with an underscore.
    axes.legend(
        axes.lines,
        [str(line.get_label()) for line in axes.lines],
        loc="upper center",
        bbox_to_anchor=(0.42, -0.17),
        fontsize=7,
        handlelength=1.8,
    )


def _rising_part(amplitude: NDArray, area: NDArray, least: float) -> NDArray:
    """Its ends. Those of a table are flat for decades, where there is nothing to see."""
    above = np.flatnonzero(area > area[0] + least * area.max())
    if not above.size:
        return amplitude[[0, -1]]
    return amplitude[[above[0], np.argmax(area >= 0.99 * area.max())]]
