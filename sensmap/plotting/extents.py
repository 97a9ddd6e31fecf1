"""The selection function of extended sources."""

import numpy as np
from astropy.io import fits
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from sensmap.coverage.extent_grid import EXTENSION, ExtentGrid
from sensmap.plotting.captions import caption
from sensmap.plotting.style import ONE_COLUMN, TWO_COLUMNS, amplitude_label, paper_figure

_CONTOURS = (0.1, 0.5, 0.9)
_MOST_LABELS = 8


def draw_extent_grid(hdus: fits.HDUList) -> Figure:
    """The chance of a detection against amplitude and core radius, and each radius's area."""
    grid, header = ExtentGrid.from_hdu(hdus[EXTENSION]), dict(hdus[0].header)
    del header["EXTENT"]
    shares = grid.areas["TRUE"] / grid.area_deg2
    rising = np.flatnonzero((shares > shares[:, :1] + 0.01).any(0) & (shares < 0.98).any(0))
    amplitudes = np.geomspace(grid.amplitudes[rising[0]], grid.amplitudes[rising[-1]], 200)
    cores = np.geomspace(grid.cores[0], grid.cores[-1], 100)
    probability = grid.probability(amplitudes, cores[:, None])
    labelled = grid.cores[:: -(-len(grid.cores) // _MOST_LABELS)]
    with paper_figure(TWO_COLUMNS, 0.95 * ONE_COLUMN) as figure:
        plane, curves = figure.subplots(1, 2, sharex=True, width_ratios=(1.1, 1))
        mesh = plane.pcolormesh(amplitudes, cores, probability, vmin=0, vmax=1, rasterized=True)
        plane.set(xscale="log", yscale="log", ylabel="Core radius (arcsec)", ylim=cores[[0, -1]])
        lines = plane.contour(amplitudes, cores, probability, _CONTOURS, colors=("w", "w", "k"))
        plane.clabel(lines, fmt=lambda level: f"{level:.0%}", fontsize=7)
        plane.set_yticks(labelled, [f"{core:.3g}" for core in labelled])
        plane.yaxis.set_minor_formatter(NullFormatter())
        figure.colorbar(mesh, label="Detection probability")
        colours = colormaps["plasma"](np.linspace(0, 0.85, len(labelled)))
        for core, colour in zip(labelled, colours, strict=True):
            curves.plot(amplitudes, grid.area(amplitudes, core), c=colour, label=f"{core:.3g}″")
        curves.set(xlim=amplitudes[[0, -1]], ylim=(0, 1.04 * grid.area_deg2))
        curves.set_ylabel("Sky area (deg$^2$)")
        curves.legend(loc="lower right")
        for axes in (plane, curves):
            axes.set_xlabel(f"{amplitude_label(grid.unit)}, true total")
        figure.suptitle(f"β models, {caption(header)}", size=9)
    return figure
