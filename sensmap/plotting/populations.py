"""Source counts and luminosity functions, drawn from their tables."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import NDArray

from sensmap.io.tables import numbers
from sensmap.plotting.style import COLOURS, TWO_COLUMNS, amplitude_label, paper_figure, plain_text

_NH_CLASSES = {"PHI_NH20_22": "< 22", "PHI_NH22_24": "22–24", "PHI_NH24_26": "> 24"}
_PANELS_ACROSS = 4
# A bin with less of a source than this gets no point.
_LEAST_SOURCES = 0.5


def draw_counts(table: Table) -> Figure:
    """Cumulative and differential counts, Euclidean-normalised if the table's meta asks."""
    flux, meta = numbers(table, "S"), table.meta
    reference = 10 ** np.round(np.log10(np.median(flux)))
    scaled = f"(S / 10$^{{{np.log10(reference):.0f}}}$)$^{{1.5}}$ " if meta.get("EUCLID") else ""
    tilt = (flux / reference) ** (1.5 if scaled else 0)
    panels = [
        ("N_CUM", tilt, f"{scaled}N(≥S) (deg$^{{-2}}$)"),
        ("DN_DS", tilt * flux, f"{scaled}S dN/dS (deg$^{{-2}}$)"),
    ]
    fluxes = "true" if meta.get("SELECTN") == "RESPONSE" else "measured"
    fit_label = f"{meta['MODEL']} power law, {fluxes} fluxes" if "MODEL" in meta else "fit"
    unit = table["S"].unit
    with paper_figure(TWO_COLUMNS, 3.1) as figure:
        for axes, (name, factor, label) in zip(figure.subplots(1, 2), panels, strict=True):
            if f"FIT_{name}" in table.colnames:
                _band(axes, flux, _interval(table, f"FIT_{name}") * factor, COLOURS[0], fit_label)
            sums = _interval(table, name) * factor
            _points(axes, flux, sums, sums[1] > 0, "direct sum, measured fluxes")
            axes.set(xscale="log", yscale="log", ylabel=label)
            if flux[-1] < 100 * flux[0]:  # Minor ticks then get labels, which need room.
                axes.xaxis.set_minor_locator(LogLocator(subs=(2, 5)))
            axes.set_xlabel("S" if unit is None else amplitude_label(unit))
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2
        )
    return figure


def draw_luminosity_function(table: Table) -> Figure:
    """A panel for each redshift with sources: the model's band, and binned points."""
    redshifts, seen = numbers(table, "Z"), numbers(table, "N_SOURCES")
    totals = {z: seen[redshifts == z].sum() for z in np.unique(redshifts)}
    shown = [z for z, total in totals.items() if total >= min(2, max(totals.values()))]
    across = min(len(shown), _PANELS_ACROSS)
    down = -(-len(shown) // across)
    has_point = seen >= min(_LEAST_SOURCES, seen.max())
    points, luminosities = (numbers(table, name)[has_point] for name in ("PHI_BINNED", "LOG_L"))
    with paper_figure(max(1.8 * across + 0.5, 4), 1.8 * down + 0.8) as figure:
        panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
        for axes, z in zip(panels, shown, strict=False):
            _redshift_panel(axes, table[redshifts == z], has_point[redshifts == z])
        for index in range(len(shown), len(panels)):
            panels[index].set_visible(False)
            panels[index - across].tick_params(labelbottom=True)
        panels[0].set(yscale="log", ylim=(np.nanmin(points) / 20, np.nanmax(points) * 20))
        panels[0].set_xlim(luminosities.min() - 0.4, luminosities.max() + 0.4)
        figure.supxlabel("log$_{10}$ L (erg s$^{-1}$)", size="medium")
        figure.supylabel("Φ (Mpc$^{-3}$ dex$^{-1}$)", size="medium")
        legend = panels[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside upper center", ncols=across + 1)
    return figure


def _redshift_panel(axes: Axes, rows: Table, has_point: NDArray[np.bool_]) -> None:
    log_l = numbers(rows, "LOG_L")
    model = plain_text(str(rows.meta.get("MODEL", "model")))
    _band(axes, log_l, _interval(rows, "PHI"), COLOURS[0], f"{model}, 68%")
    for (name, words), colour in zip(_NH_CLASSES.items(), COLOURS[1:], strict=False):
        if name in rows.colnames:
            _band(axes, log_l, _interval(rows, name), colour, f"log N$_H$ {words}", linewidth=0.7)
    _points(axes, log_l, _interval(rows, "PHI_BINNED"), has_point, "binned")
    axes.text(0.94, 0.93, f"z = {rows['Z'][0]:g}", transform=axes.transAxes, ha="right", va="top")


def _interval(table: Table, name: str) -> NDArray[np.float64]:
    return np.array([numbers(table, name + suffix) for suffix in ("_LO", "", "_HI")])


def _band(axes: Axes, x: NDArray, interval: NDArray, colour: str, label: str, **line: Any) -> None:
    axes.fill_between(x, interval[0], interval[2], color=colour, alpha=0.25, linewidth=0)
    axes.plot(x, interval[1], color=colour, label=label, **line)


def _points(axes: Axes, x: NDArray, interval: NDArray, shown: NDArray, label: str) -> None:
    errors = np.abs(np.diff(interval[:, shown], axis=0))
    axes.errorbar(
        x[shown], interval[1, shown], errors, fmt="o", color="black", ms=2.5, lw=0.7, label=label
    )
