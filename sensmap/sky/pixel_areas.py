"""The true area of each pixel on the sky."""

from typing import Protocol

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.sky.frames import plane_matrix, unit_vectors

# Areas vary as the square of the angle, so linear steps of this size are good to 1e-5.
_NODE_SPACING_DEG = 0.1
_MAX_NODES = 513


class PixelArea(Protocol):
    """The areas in deg² of some rows of an image, or of a window. Threads may share it."""

    def __call__(self, rows: slice, columns: slice = ..., /) -> NDArray[np.float64]: ...


def pixel_areas(wcs: WCS, shape: tuple[int, int]) -> PixelArea:
    """Solid angles of an image's pixels, served a part at a time.

    Parameters
    ----------
    wcs
        Any projection of the sky, or a detector frame, whose pixels all have one area.
    shape
        Rows and columns of the image.
    """
    matrix = plane_matrix(wcs) / 3600
    nominal = abs(float(np.linalg.det(matrix)))
    node_y, node_x = (_nodes(size, np.sqrt(nominal)) for size in shape)
    at_nodes = np.full((node_y.size, node_x.size), nominal)
    if wcs.has_celestial:
        measured = _solid_angles(wcs, *np.meshgrid(node_x, node_y))
        # Nodes beyond the limb of an all-sky map have no area of their own.
        at_nodes = np.where(np.isfinite(measured), measured, nominal)

    node_rows = np.array([np.interp(np.arange(shape[1]), node_x, row) for row in at_nodes])
    slopes = np.diff(node_rows, axis=0, append=node_rows[-1:])
    position = np.interp(np.arange(shape[0]), node_y, np.arange(node_y.size))
    below = position.astype(int)
    fraction = (position - below)[:, None]

    def areas(rows: slice, columns: slice = slice(None)) -> NDArray[np.float64]:
        band = slopes[below[rows], columns]
        band *= fraction[rows]
        band += node_rows[below[rows], columns]
        return band

    return areas


def _nodes(size: int, pixel_deg: float) -> NDArray[np.float64]:
    wanted = 3 + int(size * pixel_deg / _NODE_SPACING_DEG)
    return np.linspace(0, size - 1, min(wanted, size, _MAX_NODES))


def _solid_angles(wcs: WCS, x: NDArray, y: NDArray) -> NDArray[np.float64]:
    """Areas in deg², from the chords that cross each pixel."""
    step = 0.25  # Short of the pixel's edge, which may be a pole or the limb.
    world = wcs.all_pix2world(
        np.stack([x + step, x - step, x, x]), np.stack([y, y, y + step, y - step]), 0
    )
    right, left, up, down = unit_vectors(world[wcs.wcs.lng], world[wcs.wcs.lat])
    steradians = np.linalg.norm(np.cross(right - left, up - down), axis=-1) / (2 * step) ** 2
    return steradians * np.degrees(1.0) ** 2
