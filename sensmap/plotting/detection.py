"""A search's counts and sources, its background, and what is left."""

from pathlib import Path

import numpy as np
from astropy.table import Table
from astropy.wcs import WCS
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from sensmap.io.images import read_image
from sensmap.io.tables import read_table
from sensmap.observation.detection_folders import SOURCES, image_name, read_detection_folder
from sensmap.plotting.captions import caption
from sensmap.plotting.maps import label_frame
from sensmap.plotting.style import COLOURS, paper_figure
from sensmap.sky.pixels import Box

_SMOOTHING = 2.0


def draw_detection_file(path: Path) -> Figure:
    """`draw_detection`, for any file of a folder that `detect` wrote."""
    numbers = range(1, len(read_detection_folder(path.parent)[0]) + 1)
    images = [
        [read_image(path.with_name(image_name(role, number))) for number in numbers]
        for role in ("counts", "background", "model")
    ]
    sums = (np.sum([image.data for image in each], axis=0) for each in images)
    return draw_detection(read_table(path.with_name(SOURCES)), images[0][0].wcs, *sums)


def draw_detection(
    sources: Table, wcs: WCS, counts: NDArray, background: NDArray, model: NDArray
) -> Figure:
    """The images are sums over those of the fit."""
    box = Box.around(background > 0).grown(5)
    counts, background, model = (box.cut(a).astype("f4") for a in (counts, background, model))
    usable = background > 0
    seen, expected = (gaussian_filter(a * usable, _SMOOTHING) for a in (counts, background + model))
    # The Gaussian's weights stand for this many pixels, and a Poisson root has σ = ½.
    pixels = 4 * np.pi * _SMOOTHING**2
    residual = 2 * (np.sqrt(pixels * seen + 0.25) - np.sqrt(pixels * expected + 0.25))
    level = float(np.median(background[usable]))
    low, high = np.percentile(background[usable], [1, 99.9])
    panels = [
        (
            f"Sources at {caption(sources.meta)}",
            seen,
            "gray_r",
            LogNorm(level / 2, 30 * level + 1, clip=True),
        ),
        ("Background", background, "viridis", LogNorm(low / 1.2, 1.2 * high)),
        ("Residual", residual, "RdBu_r", Normalize(-5, 5)),
    ]
    extent = (box.left - 0.5, box.right - 0.5, box.bottom - 0.5, box.top - 0.5)
    with paper_figure(11.5, 4.3) as figure:
        figure.set_layout_engine("none")
        for index, (title, image, colours, norm) in enumerate(panels):
            axes = figure.add_axes((0.065 + index / 3, 0.24, 0.255, 0.68), projection=wcs)
            shown = axes.imshow(
                np.where(usable, image, np.nan), cmap=colours, norm=norm, extent=extent
            )
            axes.set(title=title, xlim=extent[:2], ylim=extent[2:])
            label_frame(axes, wcs)
            bar = figure.colorbar(shown, axes.inset_axes((0, -0.19, 1, 0.04)), location="bottom")
            if isinstance(norm, LogNorm):
                bar.locator, bar.formatter = LogLocator(subs=(1, 2, 5)), StrMethodFormatter("{x:g}")
                bar.minorticks_off()
            bar.set_label("$\\sigma$" if title == "Residual" else "Counts per pixel")
        first, is_extended = figure.axes[0], np.asarray(sources["EXT"]) > 0
        for name, rows, colour in (("Point", ~is_extended, 1), ("Extended", is_extended, 0)):
            x, y = (np.asarray(sources[column])[rows] - 1 for column in ("X_IMA", "Y_IMA"))
            size = 30 * min(1, (500 / max(box.shape)) ** 2) * (1 if colour else 3)
            first.scatter(x, y, size, fc="none", ec=COLOURS[colour], lw=0.6, label=name)
        first.legend(loc="upper left", handletextpad=0, borderaxespad=0.1)
    return figure
