"""Where a camera looks, in the pixel frame of an image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Geometry:
    """The optical axis and the orientation of one image.

    Pixel positions are ``(x, y)``, zero-based, with integers at pixel centres.

    Attributes
    ----------
    axis
        Pixel position of the optical axis.
    to_sky
        2 × 2 matrix that turns a pixel offset into (east, north), in arcsec.
    to_detector
        2 × 2 matrix that turns a pixel offset into arcsec along (DETX, DETY).
    """

    axis: tuple[float, float]
    to_sky: NDArray[np.float64]
    to_detector: NDArray[np.float64]

    @classmethod
    def square(cls, pixel_arcsec: float, axis: tuple[float, float] = (0.0, 0.0)) -> "Geometry":
        """Square pixels with north up, east left, and the detector's axes along the image's."""
        return cls(axis, np.diag([-pixel_arcsec, pixel_arcsec]), np.eye(2) * pixel_arcsec)

    @cached_property
    def pixel_arcsec(self) -> float:
        """The side of a square with the area of one pixel."""
        return float(np.sqrt(abs(np.linalg.det(self.to_sky))))

    def detector_offsets(self, positions: NDArray) -> NDArray[np.float64]:
        """Arcsec from the optical axis along (DETX, DETY), for positions of shape (..., 2)."""
        return (np.asarray(positions, float) - self.axis) @ self.to_detector.T
