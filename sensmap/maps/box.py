"""The 3 × 3 Poisson recipe of the esensmap manual, for comparison with old maps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate
from scipy.special import gdtrib

from sensmap.maps.field import Field

#: The share of the PSF that the recipe takes the cell to hold.
CELL_FRACTION = 0.3

_CELL = np.ones((3, 3))
_NODES_PER_DECADE = 100
_PIXELS_AT_A_TIME = 2**18


@dataclass(frozen=True, eq=False)
class BoxLimits:
    """Images of the limit in counts and in counts per unit of exposure, NaN outside."""

    counts: NDArray[np.float32]
    rate: NDArray[np.float32]
    n_images: NDArray[np.uint8]


def box_limits(
    field: Field, likelihood: float, reported: NDArray[np.bool_] | None = None
) -> BoxLimits:
    """Solve −ln P(c, B) = likelihood in the cell around each usable pixel.

    B is the background of the cell's usable pixels in all images, and P is the regularised lower
    incomplete gamma function. Each pixel of a cell is taken to catch a ninth of `CELL_FRACTION`
    of the source, so a cell that is cut by a gap is shallower.
    """
    shape = field.shape
    limits = BoxLimits(
        np.full(shape, np.nan, np.float32),
        np.full(shape, np.nan, np.float32),
        np.zeros(shape, np.uint8),
    )
    step = max(1, _PIXELS_AT_A_TIME // shape[1])
    for start in range(0, shape[0], step):
        rows = slice(start, min(start + step, shape[0]))
        background, caught, exposure, n_images = _cell_totals(field, rows)
        if reported is not None:
            n_images[~reported[rows]] = 0
        inside = n_images > 0
        if inside.any():
            rate = _net_counts(background[inside], likelihood) / caught[inside]
            limits.rate[rows][inside] = rate
            limits.counts[rows][inside] = rate * exposure[inside]
        limits.n_images[rows] = n_images
    return limits


def _cell_totals(field: Field, rows: slice) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Per cell: background, counts caught per unit rate, mean exposure, and covering images."""
    window = (slice(max(rows.start - 1, 0), rows.stop + 1), slice(None))
    first = rows.start - window[0].start
    own_rows = slice(first, first + rows.stop - rows.start)
    background, caught, exposure = np.zeros((3, rows.stop - rows.start, field.shape[1]))
    n_images = np.zeros(background.shape, np.uint8)
    for image in field.images:
        usable = image.usable(window)
        covers = usable[own_rows]
        seconds = 1.0 if image.exposure is None else image.exposure[window]
        cell_background, cell_seconds, cell_pixels = (
            correlate(np.where(usable, values, 0.0), _CELL, float, "constant")[own_rows] * covers
            for values in (image.background[window], seconds, 1.0)
        )
        background += cell_background
        caught += image.share * cell_seconds * CELL_FRACTION / _CELL.size
        exposure += image.share * cell_seconds / np.maximum(cell_pixels, 1)
        n_images += covers
    return background, caught, exposure, n_images


def _net_counts(background: NDArray[np.float64], likelihood: float) -> NDArray[np.float64]:
    """c − B. It is a smooth function of B alone, so it is solved at nodes and interpolated."""
    position = np.log10(background) * _NODES_PER_DECADE
    node_positions = np.arange(np.floor(position.min()), np.ceil(position.max()) + 1)
    nodes = 10 ** (node_positions / _NODES_PER_DECADE)
    # gdtrib inverts P in its first argument.
    return np.interp(position, node_positions, gdtrib(1, np.exp(-likelihood), nodes) - nodes)
