"""Whether a few positions can do without the search for neighbours, which is most of their time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import disc_offsets
from sensmap.photometry.measuring import Photometer
from sensmap.photometry.positions import on_field

#: Beyond this many positions, looking round each takes as long as the search.
MOST_POSITIONS = 3
# Every pixel is looked at within the first radius, and every third within the second.
_NEAR, _FAR, _FAR_STEP = 24, 90, 3
# No entry of the search has a forced DET_ML below this on its nearest pixel.
_LEAST_DETML = 7.0
# The share of a limit by which a source's light may raise it unheeded.
_SLIGHT = 2e-3


def is_quiet(photometer: Photometer, pixels: NDArray[np.integer]) -> bool:
    """Whether no forced fit round these (x, y) shows a source whose light matters there."""
    photometer, field = replace(photometer, eef=None), photometer.field
    far = disc_offsets(_FAR / _FAR_STEP) * _FAR_STEP
    everywhere = np.vstack([disc_offsets(_NEAR), far[np.hypot(*far.T) > _NEAR]]).astype(float)
    for pixel in pixels.astype(float):
        offsets = everywhere[on_field(field, pixel + everywhere)]
        found = photometer.at(pixel + offsets)
        seen, here = found.detml >= _LEAST_DETML, np.flatnonzero(~offsets.any(axis=1))
        for image in field.images if seen.any() else ():
            core, wings = (
                image.psf.pixel_fractions(image.geometry, pixel[None], each)[0, 0]
                for each in (disc_offsets(field.ecut).astype(float), offsets[seen])
            )
            # A flat excess is taken for a source of its counts in the noise-equivalent area.
            if np.any(found.best[seen] * wings > _SLIGHT * found.upper[here] * (core @ core)):
                return False
    return True
