"""The cameras that sensmap knows, and where the EPIC ones look."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.sky.frames import DETECTOR_UNIT_ARCSEC

EROSITA = "eROSITA"


@dataclass(frozen=True)
class Mounting:
    """How an EPIC camera sits in the spacecraft frame (u, v) of `spacecraft_frame`.

    Attributes
    ----------
    axis
        The optical axis, in arcsec from the pointing. Fitted to the off-axis angles in the source
        lists of 43 observations from 2021 on, with a scatter of 0.5″.
    rotation
        Turns (u, v) into arcsec along (DETX, DETY).
    pointing
        DETX and DETY of the pointing. Measured in one observation, to about 5″.
    """

    axis: tuple[float, float]
    rotation: tuple[tuple[int, int], tuple[int, int]]
    pointing: tuple[float, float]

    def detector_position(self, uv: NDArray | tuple[float, float]) -> NDArray[np.float64]:
        """DETX and DETY of a position in the spacecraft frame."""
        return np.array(self.rotation) @ uv / DETECTOR_UNIT_ARCSEC + self.pointing


EPIC = {
    "pn": Mounting((117.2, 55.6), ((1, 0), (0, -1)), (-1076, 1496)),
    "MOS1": Mounting((58.3, 75.8), ((0, 1), (1, 0)), (-1410, -1394)),
    "MOS2": Mounting((33.0, 18.6), ((-1, 0), (0, 1)), (1220, -1627)),
}

_SPELLINGS = {
    "pn": r"(epic|e)?pn",
    "MOS1": r"(epic|e)?m(os)?1",
    "MOS2": r"(epic|e)?m(os)?2",
    EROSITA: r"(srg)?erosita",
}


def spacecraft_frame(roll_deg: float) -> NDArray[np.float64]:
    """The matrix from (east, north) to (u, v) at a roll of PA_PNT. It is its own inverse."""
    sin, cos = np.sin(np.radians(roll_deg)), np.cos(np.radians(roll_deg))
    return np.array([[sin, cos], [cos, -sin]])


def recognise_camera(name: str) -> str | None:
    """The camera's standard name from any usual spelling (``EPN``, ``M1``, ``mos2``), or None."""
    plain = re.sub(r"[\s_/-]", "", name).lower()
    return next((camera for camera, form in _SPELLINGS.items() if re.fullmatch(form, plain)), None)


def parse_camera(name: object) -> str:
    """As `recognise_camera`, but an unknown name is refused."""
    camera = recognise_camera(str(name))
    if camera is None:
        raise SensmapError(
            f"instrument {str(name)!r} is not one of {', '.join(_SPELLINGS)}; "
            "for any other, leave it out and give --psf"
        )
    return camera
