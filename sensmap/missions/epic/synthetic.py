"""A made-up EPIC exposure for examples, tests and benchmarks.

The numbers here are rough likenesses of the real cameras. They are not a calibration, and no
limit of a real observation depends on them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.missions.bands import Band
from sensmap.missions.epic.cameras import EPIC
from sensmap.sky.pixels import BACKGROUND_FILLER

#: Counts s⁻¹ arcmin⁻² of pn in bands 1–5. Particles are not vignetted; the sky is given on axis.
_PARTICLE_RATES = (3.0e-4, 0.8e-4, 1.2e-4, 2.0e-4, 5.5e-4)
_SKY_RATES = (5.0e-4, 6.0e-4, 3.0e-4, 1.2e-4, 0.4e-4)
_MOS_OVER_PN = 0.3
_FIELD_RADIUS_ARCSEC = 880.0


@dataclass(frozen=True)
class _Layout:
    """A camera's CCDs, in arcsec along (DETX, DETY) from the middle of the array."""

    axis: tuple[float, float]
    centres: tuple[tuple[float, float], ...]
    half_size: tuple[float, float]
    column_width: float
    bad_columns: int


_PN_CENTRES = tuple((269.0 * (i - 2.5), y) for i in range(6) for y in (-393.0, 393.0))
_MOS_CENTRES = (
    *((x, 0.0) for x in (-668.0, 0.0, 668.0)),
    *((x, y) for x in (-334.0, 334.0) for y in (-668.0, 668.0)),
)
_LAYOUTS = {
    "pn": _Layout((175.0, 73.0), _PN_CENTRES, (129.5, 388.0), 8.2, 8),
    "MOS1": _Layout((25.0, -20.0), _MOS_CENTRES, (330.0, 330.0), 3.3, 10),
    "MOS2": _Layout((30.0, -55.0), _MOS_CENTRES, (330.0, 330.0), 3.3, 10),
}


def synthetic_maps(
    camera: str, band: Band, seconds: float, from_axis: NDArray[np.float64], pixel_arcsec: float
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.uint8]]:
    """Background (counts per pixel), exposure (s) and detection mask.

    `from_axis` holds each pixel's arcsec from the optical axis along (DETX, DETY), in an array of
    shape (2, rows, columns).
    """
    layout = _LAYOUTS[camera]
    x, y = from_axis + np.reshape(layout.axis, (2, 1, 1))
    in_view = np.hypot(x, y) < _FIELD_RADIUS_ARCSEC
    live = np.zeros(x.shape)
    live[in_view] = _live_fraction(camera, x[in_view], y[in_view], pixel_arcsec)

    half_power_arcsec = 620.0 - 18.0 * min(np.sqrt(band.low * band.high), 12.0)
    vignetting = 1 / (1 + (from_axis**2).sum(axis=0) / half_power_arcsec**2)
    rate = band.integrate(_PARTICLE_RATES) + band.integrate(_SKY_RATES) * vignetting
    rate *= (1.0 if camera == "pn" else _MOS_OVER_PN) * (pixel_arcsec / 60) ** 2
    mask = live > 0.5
    background = np.where(mask, _rounded(rate * seconds * live), BACKGROUND_FILLER)
    return background, _rounded(seconds * vignetting * live), mask.astype(np.uint8)


def _live_fraction(camera: str, x: NDArray, y: NDArray, pixel: float) -> NDArray[np.float64]:
    """The share of each pixel that falls on working silicon."""

    def within(offset: NDArray, half_width: float) -> NDArray[np.float64]:
        low, high = offset - pixel / 2, offset + pixel / 2
        return (high.clip(-half_width, half_width) - low.clip(-half_width, half_width)) / pixel

    layout = _LAYOUTS[camera]
    half_x, half_y = layout.half_size
    # A camera keeps its faults from one pointing to the next.
    random = np.random.default_rng(list(EPIC).index(camera))
    faulty_ccds = random.integers(len(layout.centres), size=layout.bad_columns)
    live = np.zeros(x.shape)
    for ccd, (centre_x, centre_y) in enumerate(layout.centres):
        near = (abs(x - centre_x) < half_x + pixel) & (abs(y - centre_y) < half_y + pixel)
        dx, dy = x[near] - centre_x, y[near] - centre_y
        working = within(dx, half_x) * within(dy, half_y)
        for column in random.uniform(-half_x, half_x, np.count_nonzero(faulty_ccds == ccd)):
            working *= 1 - within(dx - column, layout.column_width / 2)
        for spot_x, spot_y in random.uniform(-1, 1, (3, 2)) * layout.half_size:
            half = layout.column_width * 0.75
            working *= 1 - within(dx - spot_x, half) * within(dy - spot_y, half)
        live[near] += working
    return np.where(live > 0.01, live, 0.0)


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """To three decimal digits or so, which lets the files compress to a third."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**11), exponent - 11).astype(np.float32)
