"""The likelihood scale of emldetect: DET_ML = −ln Q(ν/2, ΔC/2)."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.errors import SensmapError

# Q is summed here in logarithms. scipy's gammaincc underflows beyond DET_ML 700, and importing it
# would take longer than making a map.
_log_gamma = np.vectorize(math.lgamma, otypes=[float])
_erfc = np.vectorize(math.erfc, otypes=[float])


def degrees_of_freedom(images: int, *, extended: bool = False) -> int:
    """ν: one rate for each image, two coordinates and, if it is free, the core radius."""
    return images + 2 + extended


def detml_from_delta_c(delta_c: ArrayLike, dof: int = 3) -> NDArray[np.float64]:
    """DET_ML of an improvement ΔC in the Cash statistic, with `dof` free parameters.

    Examples
    --------
    >>> round(float(detml_from_delta_c(14.338539)), 5)
    6.0
    """
    half = _checked(delta_c, "ΔC", dof) / 2
    detml = -_log_upper_gamma(dof / 2, np.fmax(half, np.finfo(float).tiny))
    return np.where(half > 0, detml, half)[()]


def delta_c_from_detml(detml: ArrayLike, dof: int = 3) -> NDArray[np.float64]:
    """The ΔC at which a fit with `dof` free parameters reaches `detml`.

    Examples
    --------
    >>> delta_c_from_detml([6, 8, 10]).round(6).tolist()
    [14.338539, 18.570072, 22.755959]
    """
    given = _checked(detml, "DET_ML", dof)
    target, shape = np.where(given > 0, given, 1.0), dof / 2
    # ln DET_ML is concave in ln ΔC, so Newton's method there converges from any start.
    half = target + shape
    for _ in range(100):
        reached = np.fmax(-_log_upper_gamma(shape, half), np.finfo(float).tiny)
        log_slope = shape * np.log(half) - half - math.lgamma(shape) + reached - np.log(reached)
        step = np.clip(np.log(target / reached) * np.exp(-log_slope), -1, 1)
        half = half * np.exp(step)
        if np.all(np.abs(step) < 1e-9):
            break
    return np.where(given > 0, 2 * half, given)[()]


def _checked(values: ArrayLike, name: str, dof: int) -> NDArray[np.float64]:
    if dof < 1 or dof != int(dof):
        raise SensmapError(f"the degrees of freedom must be a whole number from 1 up; got {dof}")
    array = np.asarray(values, float)
    if np.any(array < 0) or np.any(np.isinf(array)):
        raise SensmapError(f"{name} must be finite and not negative")
    return array


def _log_upper_gamma(shape: float, x: NDArray[np.float64]) -> NDArray[np.float64]:
    """ln Q(shape, x) for whole and half-integer shapes, through the terms xᵏ e⁻ˣ / k!."""

    def log_terms(powers: NDArray, x: NDArray) -> NDArray:
        return powers * np.log(x[..., None]) - x[..., None] - _log_gamma(powers + 1)

    first = _log_erfc_of_root(x) if shape % 1 else np.full(x.shape, -np.inf)
    below = np.logaddexp.reduce(log_terms(np.arange(shape % 1, shape), x), -1, initial=-np.inf)
    log_q = np.array(np.logaddexp(first, below))
    # Close to Q = 1, the terms from `shape` on give 1 − Q with all its digits.
    close = log_q > -1e-3
    above = log_terms(shape + np.arange(40 + 8 * shape**0.5), x[close])
    log_q[close] = np.log1p(-np.exp(above).sum(-1))
    return log_q


def _log_erfc_of_root(x: NDArray[np.float64]) -> NDArray[np.float64]:
    far = np.fmax(x, 600)  # where erfc nears underflow, its asymptotic series has converged
    series = -far - np.log(np.pi * far) / 2 + np.log1p((-0.5 + (0.75 - 1.875 / far) / far) / far)
    return np.where(x < 600, np.log(_erfc(np.sqrt(np.fmin(x, 600)))), series)
