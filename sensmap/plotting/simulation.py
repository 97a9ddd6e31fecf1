"""What simulated skies measured, beside what the map promised."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from matplotlib.figure import Figure

from sensmap.io.fitsfiles import open_fits
from sensmap.plotting.captions import caption
from sensmap.plotting.style import COLOURS, ONE_COLUMN, amplitude_label, paper_figure


def draw_simulation_file(path: Path) -> Figure:
    with open_fits(path) as hdus:
        return draw_simulation(hdus)


def draw_simulation(hdus: fits.HDUList) -> Figure:
    """Completeness and flux bias by true amplitude, and purity by fitted amplitude."""
    points, purity = hdus["COMPLETENESS"].data, hdus["PURITY"].data
    label = amplitude_label(hdus[1].header["BUNIT"])
    label, dots = label[0].lower() + label[1:], {"fmt": "o", "markersize": 3, "linewidth": 0.8}
    points = points[(points["PROMISED"] > 0.01) & (points["N_TRUE"] >= 10)]
    true = _middles(points)
    with paper_figure(3 * ONE_COLUMN, 3.1) as figure:
        first, second, third = figure.subplots(1, 3)
        first.errorbar(
            true, points["COMPLETENESS"], points["COMPLETENESS_ERR"], label="Measured", **dots
        )
        first.plot(true, points["PROMISED"], color="black", label="Promised")
        first.plot(true, points["ISOLATED"], ":", color="0.5", label="If isolated")
        if "CLUSTERS" in hdus:
            own = hdus["CLUSTERS"].data
            first.plot(
                _middles(own), own["COMPLETENESS"], "s", ms=3, color=COLOURS[1], label="Clusters"
            )
            first.plot(_middles(own), own["EXTENDED"], "--", color=COLOURS[1], label="Classed so")
        first.set(xlabel=f"True {label}", ylabel="Completeness", ylim=(0, 1.03))
        first.set_title(f"{hdus[0].header['SKIES']} skies, {caption(hdus[0].header)}")
        first.legend(loc="lower right")

        second.errorbar(true, points["FLUX_BIAS"], **dots)
        second.plot(true, points["PROMISED_BIAS"], color="black")
        second.axhline(1, color="0.7", linewidth=0.6)
        second.set(xlabel=f"True {label}", ylabel="Fitted over true", title="Flux bias")
        purity = purity[purity["N_ENTRIES"] >= 50]
        third.errorbar(_middles(purity), purity["PURITY"], purity["PURITY_ERR"], **dots)
        third.set(xlabel=f"Fitted {label}", ylabel="Share with a true source", title="Purity")
        third.set_ylim(top=1.01)
        for axes in (first, second, third):
            axes.set_xscale("log")
        third.set_xlim(min(first.get_xlim()[0], third.get_xlim()[0]), first.get_xlim()[1])
    return figure


def _middles(table: fits.FITS_rec) -> np.ndarray:
    return np.sqrt(table["S_LO"] * table["S_HI"])
