"""Residual grids, and promised against measured pass rates."""

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from sensmap.plotting.captions import caption
from sensmap.plotting.style import COLOURS, ONE_COLUMN, TWO_COLUMNS, paper_figure, plain_text

_PANELS = {
    "P": "Percentile curves: sources fitted at the limit",
    "C": "Completeness: sources of that true flux",
}


def draw_grid(table: Table) -> Figure:
    with paper_figure(1.2 * ONE_COLUMN, 0.85 * ONE_COLUMN) as figure:
        axes = figure.add_subplot(xlabel="Off-axis angle (arcmin)", ylabel=r"$R_\mathrm{eml}$")
        for sector in np.unique(table["sector_phi"]):
            rows = table[table["sector_phi"] == sector]
            x, y, error = (rows[name] for name in ("offaxis_arcmin", "r_eml", "r_eml_error"))
            axes.errorbar(x, y, error, fmt="o-", markersize=3, label=f"sector {sector:g}")
        axes.set_title(plain_text(f"DET_ML {table.meta['DETML']:g}, {table.meta['FITTER']}"))
        axes.legend(ncols=2)
    return figure


def draw_validation(table: Table) -> Figure:
    """Measured minus promised, which shows errors that a diagonal would hide."""
    kinds = [kind for kind in _PANELS if any(name[0] == kind for name in table["CURVE"])]
    with paper_figure(TWO_COLUMNS / 2 * max(len(kinds), 1.3), 0.85 * ONE_COLUMN) as figure:
        for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
            axes.axhline(0, color="0.6", linewidth=0.8)
            for index, group in enumerate(dict.fromkeys(table["PIXELS"])):
                own = table[table["PIXELS"] == group]
                rows = own[[name[0] == kind for name in own["CURVE"]]]
                promised, excess = (
                    100 * rows["PROMISED"],
                    100 * (rows["MEASURED"] - rows["PROMISED"]),
                )
                style = {"fmt": "os"[index], "markersize": 4, "color": COLOURS[index]}
                beside = promised + 0.3 * index  # One group would hide the other.
                axes.errorbar(beside, excess, 100 * rows["ERROR"], label=group, **style)
            reach = max(3.5, *np.abs(axes.get_ylim()))
            left, right = axes.get_xlim()
            axes.set(title=_PANELS[kind], xlim=(left - 3, right + 3), ylim=(-reach, reach))
            axes.set(xlabel="Promised to pass (%)", ylabel="Measured − promised (points)")
            axes.legend()
        means = table[table["CURVE"] == "MEAN"]
        ratios = ", ".join(f"{row['MEASURED']:.3f} {row['PIXELS']}" for row in means)
        figure.suptitle(f"{caption(table.meta)}\nMEAN / simulated: {ratios}".strip(), fontsize=9)
    return figure
