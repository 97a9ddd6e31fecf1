"""Placing a file's grid of PSF radii on a map."""

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.psf.geometry import Geometry
from sensmap.sky.frames import pixel_to_pixel, plane_matrix

_MAX_OUTSIDE_ARCSEC = 3600.0


def node_matrix(
    name: str,
    own: WCS,
    extent: NDArray,
    spacing: NDArray,
    wcs: WCS | None,
    geometry: Geometry | None,
) -> NDArray[np.float64]:
    """`RadiusMap.to_nodes`, for nodes every `spacing` pixels of an image of `extent` (x, y)."""
    if wcs is None or geometry is None or not (own.has_celestial and wcs.has_celestial):
        raise SensmapError(f"{name}: a PSF map needs sky coordinates, in it and in the background")
    corners = extent[:, None] * np.array([[0.0, 1, 0, 1], [0, 0, 1, 1]])
    with np.errstate(invalid="ignore"):
        axis = np.array(pixel_to_pixel(wcs, own, *geometry.axis))
    outside = plane_matrix(own) @ (axis - np.clip(axis, 0, extent))
    if not np.linalg.norm(outside) < _MAX_OUTSIDE_ARCSEC:
        raise SensmapError(f"{name}: is a PSF map of other sky than the background's")
    offsets = geometry.detector_offsets(np.transpose(pixel_to_pixel(own, wcs, *corners)))
    design = np.column_stack([offsets, np.ones(len(offsets))])
    return np.linalg.lstsq(design, corners.T / spacing)[0].T


def pixel_arcsec(wcs: WCS) -> float:
    """The side of a square with the area of one pixel."""
    return float(np.sqrt(abs(np.linalg.det(plane_matrix(wcs)))))
