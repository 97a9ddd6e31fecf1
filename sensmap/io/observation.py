"""From users' files and settings to the arrays of one fit."""

from typing import Any

from sensmap.io.images import ImageSource
from sensmap.io.records import Observation
from sensmap.maps.field import DEFAULT_ECUT


def load_observation(
    background: ImageSource,
    *,
    exposure: ImageSource = None,
    mask: ImageSource = None,
    ecf: Any = None,
    sky_background: Any = None,
    psf: Any = None,
    ecut: float = DEFAULT_ECUT,
    instrument: Any = None,
    band: Any = None,
    optical_axis: Any = None,
    select: Any = None,
) -> Observation:
    """Each argument takes one value or a list. The result's types are in `sensmap.io.records`."""
    raise NotImplementedError
