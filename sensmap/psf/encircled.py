"""The radius that holds a given share of a PSF."""

import numpy as np

from sensmap.psf.base import Psf
from sensmap.psf.geometry import Geometry

_SAMPLES = 32
# "All of it" has no radius for a profile with wings.
_ALL = 0.9999


def encircled_radius(psf: Psf, geometry: Geometry, fraction: float, limit: float) -> float:
    """The radius in pixels that holds `fraction` of the flux on the optical axis, up to `limit`."""
    dy, dx = np.mgrid[-_SAMPLES : _SAMPLES + 1, -_SAMPLES : _SAMPLES + 1].reshape(2, -1)
    offsets = np.column_stack([dx, dy]).astype(float)
    radii = np.arange(_SAMPLES + 1.0)
    # The share of each sample that lies inside each circle.
    inside = np.clip(radii[:, None] + 0.5 - np.hypot(dx, dy), 0, 1)
    inside[0] = 0

    reach = limit
    while True:
        step = reach / _SAMPLES
        zoomed = Geometry(geometry.axis, geometry.to_sky * step, geometry.to_detector * step)
        flux = psf.pixel_fractions(zoomed, np.array([geometry.axis]), offsets)[0, 0]
        samples = float(np.interp(min(fraction, _ALL), inside @ flux, radii))
        if samples > _SAMPLES / 2 or reach < 1:
            return samples * step
        reach = (1.2 * samples + 1) * step
