"""Source counts, drawn from their tables."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sensmap.coverage.hdus import amplitude_unit
from sensmap.coverage.reading import recorded_band
from sensmap.errors import SensmapError
from sensmap.io.tables import numbers
from sensmap.plotting.captions import shared_and_own
from sensmap.plotting.intervals import draw_band, draw_points, interval
from sensmap.plotting.style import (
    COLOURS,
    ONE_COLUMN,
    TWO_COLUMNS,
    amplitude_label,
    choose_panel,
    paper_figure,
    plain_text,
)

#: Each panel's column, the power of S that it is drawn with, and its label.
_PANELS = {"cumulative": ("N_CUM", 0, "N(≥S)"), "differential": ("DN_DS", 1, "S dN/dS")}
_FLUX_UNIT = amplitude_unit("FLUX")
_BELOW: Any = "outside lower center"


def draw_counts(table: Table, *, panel: str | None = None, standard_counts: bool = False) -> Figure:
    """Cumulative and differential counts, Euclidean-normalised if the table's meta asks."""
    return overlay_counts({"": table}, panel=panel, standard_counts=standard_counts)


def overlay_counts(
    tables: Mapping[str, Table], *, panel: str | None = None, standard_counts: bool = False
) -> Figure:
    """`draw_counts` for several tables by label, each in its own colour."""
    every, chosen = list(tables.values()), choose_panel(panel, list(_PANELS))
    units = {amplitude_label(each["S"].unit) for each in every if each["S"].unit is not None}
    if len(units) > 1:
        raise SensmapError(f"the counts go by different amplitudes: {', '.join(sorted(units))}")
    title, labels = shared_and_own(tables, [each.meta for each in every])
    flux = np.concatenate([numbers(each, "S") for each in every])
    decade = np.round(np.log10(np.median(flux)))
    tilt = 1.5 if every[0].meta.get("EUCLID") else 0
    scaled = f"(S / 10$^{{{decade:.0f}}}$)$^{{1.5}}$ " if tilt else ""
    shown = [_PANELS[chosen]] if chosen else list(_PANELS.values())

    standard = _standard_counts(every, flux) if standard_counts else None

    with paper_figure(ONE_COLUMN if chosen else TWO_COLUMNS, 3.4) as figure:
        panels = figure.subplots(1, len(shown), squeeze=False)[0]
        legend: dict[str, Any] = {}
        for axes, (name, power, words) in zip(panels, shown, strict=True):
            axes.set(xscale="log", yscale="log", ylabel=f"{scaled}{words} (deg$^{{-2}}$)")
            axes.set_xlabel(next(iter(units), "S"))
            points = []
            for label, table, colour in zip(labels, every, cycle(COLOURS)):
                x = numbers(table, "S")
                factor = x**power * (x / 10**decade) ** tilt
                legend |= _draw_one(axes, table, name, factor, colour, plain_text(label))
                points.append(interval(table, name) * factor)
            if standard is not None:
                x = standard["S"].data
                y = standard[name].data * x**power * (x / 10**decade) ** tilt
                legend[standard.meta["NAME"]] = axes.plot(x, y, ":", color="0.3")[0]
            _follow_data(axes, flux, np.hstack(points))
        figure.suptitle(title, size="medium")
        across = 1 if chosen else min(len(legend), 3)
        figure.legend(legend.values(), list(legend), loc=_BELOW, ncols=across)
    return figure


def _standard_counts(tables: list[Table], flux: NDArray) -> Table:
    """Those that crowding takes for a typical sky, in the tables' band."""
    from sensmap.crowding.typical_sky import typical_counts

    bands = set(filter(None, (recorded_band(each.meta) for each in tables)))
    if len(bands) != 1 or any(each["S"].unit not in (None, _FLUX_UNIT) for each in tables):
        raise SensmapError("--standard-counts needs counts by flux, in one band that they record")
    (band,) = bands
    counts = typical_counts(band)
    s = np.exp(counts.log_s)
    columns = {"S": s, "N_CUM": counts.above, "DN_DS": -np.gradient(counts.above, counts.log_s) / s}
    scaled = "" if band in (((0.5, 2),), ((2, 8),)) else ", scaled to the band"
    table = Table(columns, meta={"NAME": f"Lehmer et al. 2012{scaled}"})
    return table[(flux.min() / 2 < s) & (s < 2 * flux.max())]


def _draw_one(
    axes: Axes, table: Table, name: str, factor: NDArray, colour: str, label: str
) -> dict[str, Any]:
    """One table's fit and direct sum. Returns its entries of the legend."""
    flux, meta, drawn = numbers(table, "S"), table.meta, {}
    if f"FIT_{name}" in table.colnames:
        fluxes = "true" if meta.get("SELECTN") == "RESPONSE" else "measured"
        words = f"{meta['MODEL']} power law, {fluxes} fluxes" if "MODEL" in meta else "fit"
        drawn[words] = draw_band(axes, flux, interval(table, f"FIT_{name}") * factor, colour)
    sums = interval(table, name) * factor
    counted, colour = sums[1] > 0, colour if label else "black"
    drawn["direct sum, measured fluxes"] = draw_points(
        axes, flux[counted], sums[:, counted], colour
    )
    return {label: tuple(drawn.values())} if label else drawn


def _follow_data(axes: Axes, flux: NDArray, points: NDArray) -> None:
    """A fit's band, or one long error bar, would otherwise squeeze the points into a corner."""
    counted = points[1] > 0
    if counted.any():
        low, high = flux[counted].min(), flux[counted].max()
        values = points[1, counted]
        axes.set(xlim=(low / 1.4, high * 1.4), ylim=(values.min() / 5, values.max() * 4))
