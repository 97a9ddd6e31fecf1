"""The normal distribution function, in a form that kernels can use."""

import math

import numpy as np

from sensmap.compiled.jit import shared
from sensmap.compiled.lanes import Lanes

_FARTHEST = 12.0


def _tail_series() -> tuple[float, ...]:
    """A polynomial in t = 1/(1 + z/3) for Φ(−z) exp(z²/2) / t, which is nearly constant."""

    def scaled_tail(t: float) -> float:
        z = 3 / t - 3
        return math.erfc(z / math.sqrt(2)) * math.exp(z * z / 2) / (2 * t)

    domain = [1 / (1 + _FARTHEST / 3), 1]
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled_tail), 7, domain)
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


_SERIES = _tail_series()


@shared
def normal_cdf(z: Lanes) -> Lanes:
    """Φ(z), with a relative error of 1e-5 in the tail. It is held beyond 12σ."""
    distance = np.fmin(abs(z), _FARTHEST)
    t = 1 / (1 + distance * (1 / 3))
    series = 0 * t
    for coefficient in _SERIES:
        series = series * t + coefficient
    tail = t * series * np.exp(-0.5 * distance * distance)
    return np.where(z < 0, tail, 1 - tail)
