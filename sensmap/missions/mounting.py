"""Where a camera's optical axis lies, given the spacecraft's pointing and roll."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.sky.frames import DETECTOR_UNIT_ARCSEC


@dataclass(frozen=True)
class Mounting:
    """How a camera sits in the spacecraft frame (u, v) of `spacecraft_frame`.

    Attributes
    ----------
    axis
        The optical axis, in arcsec from the pointing.
    rotation
        Turns (u, v) into arcsec along (DETX, DETY).
    pointing
        DETX and DETY of the pointing.
    """

    axis: tuple[float, float]
    rotation: tuple[tuple[int, int], tuple[int, int]]
    pointing: tuple[float, float]

    def detector_position(self, uv: NDArray | tuple[float, float]) -> NDArray[np.float64]:
        """DETX and DETY of a position in the spacecraft frame."""
        return np.array(self.rotation) @ uv / DETECTOR_UNIT_ARCSEC + self.pointing


def spacecraft_frame(roll_deg: float) -> NDArray[np.float64]:
    """The matrix from (east, north) to (u, v) at a roll of PA_PNT. It is its own inverse."""
    sin, cos = np.sin(np.radians(roll_deg)), np.cos(np.radians(roll_deg))
    return np.array([[sin, cos], [cos, -sin]])
