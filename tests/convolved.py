"""A β model convolved with a PSF the plain way: by FFT, on a fine and even grid."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve

FINE, HALF = 2, 110


@dataclass(frozen=True, eq=False)
class ConvolvedPsf:
    """For offsets in whole or half pixels, up to 20."""

    point: object
    core_arcsec: float

    def pixel_fractions(self, geometry, sources, offsets):
        steps = np.arange(-HALF * FINE, HALF * FINE + 1) / FINE
        grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        sharp = self.point.pixel_fractions(geometry, sources, grid).astype(float)
        steps = np.arange(-(HALF + 20) * FINE, (HALF + 20) * FINE + 1) / FINE
        core = self.core_arcsec / geometry.pixel_arcsec
        beta = (1 + (steps**2 + steps[:, None] ** 2) / core**2) ** -1.5 / (2 * np.pi * core**2)
        x, y = np.rint((offsets + 20) * FINE).astype(int).T
        sharp = sharp.reshape(-1, 2 * HALF * FINE + 1, 2 * HALF * FINE + 1)
        blurred = [fftconvolve(beta / FINE**2, part, "valid")[y, x] for part in sharp]
        return np.reshape(blurred, (len(sources), 3, -1))
