"""A free core radius: the same fit on a ladder of β models, and a parabola through the best."""

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import shared
from sensmap.theory.detml import delta_c_from_detml, detml_from_delta_c

#: In pixels, over emldetect's range.
CORE_RADII = np.geomspace(1.5, 20, 11)
_FIRST, _STEP = float(CORE_RADII[0]), float(np.log(CORE_RADII[1] / CORE_RADII[0]))


@shared
def peak_of(delta_c: NDArray, best: int) -> tuple[float, float, float]:
    """The core radius and ΔC at the peak, and how many rungs it lies beyond the `best` one.

    `delta_c` must be known at that rung and at its neighbours.
    """
    beyond, peak = 0.0, delta_c[best]
    if 0 < best < len(delta_c) - 1:
        slope = (delta_c[best + 1] - delta_c[best - 1]) / 2
        bend = 2 * delta_c[best] - delta_c[best + 1] - delta_c[best - 1]
        beyond = min(max(slope / bend, -0.5), 0.5) if bend > 0 else 0.0
        peak += slope * beyond / 2
    return _FIRST * np.exp((best + beyond) * _STEP), peak, beyond


def extent_likelihood(gain: NDArray) -> NDArray[np.float64]:
    """EXT_ML, from the gain in ΔC over the point fit, which has one parameter fewer."""
    return detml_from_delta_c(np.fmax(gain, 0), 1)


def extent_gain(ext_ml: float) -> float:
    """The inverse of `extent_likelihood`."""
    return float(delta_c_from_detml(ext_ml, 1))
