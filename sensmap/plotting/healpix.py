"""A survey's HEALPix limits and its MOC: close up if it is compact, else on the whole sky."""

from pathlib import Path

import numpy as np
from astropy.units import deg
from astropy.visualization.wcsaxes.frame import EllipticalFrame, RectangularFrame
from astropy.wcs import WCS
from astropy_healpix import healpix_to_lonlat, lonlat_to_healpix, uniq_to_level_ipix
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter

from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.plotting.captions import caption
from sensmap.plotting.maps import label_frame
from sensmap.plotting.style import COLOURS, ONE_COLUMN, amplitude_label, paper_figure
from sensmap.sky.caps import Cap

_FINEST = 29
_PIXELS_HIGH = 600
_MAX_CLOSE_UP_DEG = 30
# Where less of the picture than this is covered, fields are enlarged to dots.
_SPARSE, _DOT_PIXELS = 0.005, 7


def draw_healpix_file(path: Path) -> Figure:
    """The `MEAN` limits."""
    with open_fits(path) as hdus:
        table, title = hdus[1], f"MEAN limit\n{caption(hdus[0].header)}"
        cells, limits, unit = table.data["PIXEL"], table.data.field(1), table.columns[1].unit
    orders = np.full(len(cells), int(np.log2(table.header["NSIDE"])))
    return _draw(orders, cells, limits, title, unit)


def draw_moc_file(path: Path) -> Figure:
    """The footprint."""
    with open_fits(path) as hdus:
        orders, cells = uniq_to_level_ipix(hdus[1].data["UNIQ"].astype(np.int64))
    area_deg2 = np.sum(0.25**orders) * np.pi / 3 * np.degrees(1) ** 2
    return _draw(orders, cells, np.ones(len(cells)), f"Footprint, {area_deg2:.4g} deg$^2$", None)


def _draw(orders: NDArray, cells: NDArray, values: NDArray, title: str, unit: str | None) -> Figure:
    if len(cells) == 0:
        raise SensmapError("the file has no cell to draw: the survey is smaller than one")
    ra, dec = (a.deg for a in healpix_to_lonlat(cells.astype(int), 2**orders, order="nested"))
    cap = Cap.around(np.column_stack([ra, dec, 60 * 0.5**orders]))
    is_close_up = cap.radius < _MAX_CLOSE_UP_DEG
    wcs, image = WCS(naxis=2), np.full((_PIXELS_HIGH, _PIXELS_HIGH * (2 - is_close_up)), np.nan)
    wcs.wcs.ctype = [axis + ("ARC" if is_close_up else "MOL") for axis in ("RA---", "DEC--")]
    wcs.wcs.crval = cap[:2] if is_close_up else (180, 0)
    wcs.wcs.crpix = np.add(image.shape[::-1], 1) / 2
    height_deg = 2 * cap.radius if is_close_up else np.degrees(np.sqrt(8))
    wcs.wcs.cdelt = np.array([-1, 1]) * height_deg / _PIXELS_HIGH

    # Cells below the size of a pixel are drawn where they fall, so that no small field is lost.
    small = 60 * 0.5**orders < wcs.wcs.cdelt[1]
    if small.any():
        x, y = np.rint(wcs.wcs_world2pix(ra[small], dec[small], 0)).astype(int)
        image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)] = values[small]
    found = _look_up(orders, cells, *wcs.wcs_pix2world(*np.indices(image.shape)[::-1], 0))
    image[found >= 0] = values[found[found >= 0]]
    if np.isfinite(image).mean() < _SPARSE:
        image = minimum_filter(np.nan_to_num(image, nan=np.inf), _DOT_PIXELS)

    with paper_figure(ONE_COLUMN * (1.25 if is_close_up else 2), 1.25 * ONE_COLUMN) as figure:
        frame = RectangularFrame if is_close_up else EllipticalFrame
        axes = figure.add_subplot(projection=wcs, frame_class=frame, title=title)
        if unit is None:
            axes.imshow(image, cmap=ListedColormap(COLOURS[:1]))
        else:
            low, high = np.percentile(values, [0, 98])
            drawn = axes.imshow(image, cmap="viridis_r", norm=LogNorm(low, max(high, 1.02 * low)))
            figure.colorbar(drawn, shrink=0.7, label=amplitude_label(unit))
        if is_close_up:
            label_frame(axes, wcs)
        else:
            axes.coords.grid(color="0.85", linewidth=0.5)
            axes.coords[0].set_major_formatter("d")
            axes.coords[0].set_ticks(np.arange(60, 360, 60) * deg)
    return figure


def _look_up(orders: NDArray, cells: NDArray, ra: NDArray, dec: NDArray) -> NDArray[np.int64]:
    """The row of the cell that holds each position, or −1."""
    real, rows = np.isfinite(ra + dec), np.full(ra.shape, -1)
    finest = lonlat_to_healpix(ra[real] * deg, dec[real] * deg, 2**_FINEST, order="nested")
    shifts = 2 * (_FINEST - orders.astype(np.int64))
    ranked = np.argsort(cells << shifts)
    before = ranked[np.searchsorted((cells << shifts)[ranked], finest, "right") - 1]
    rows[real] = np.where(finest >> shifts[before] == cells[before], before, -1)
    return rows
