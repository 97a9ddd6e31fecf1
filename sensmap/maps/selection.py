"""A pixel's selection function: what happens to a source of any fitted or true amplitude.

A dozen numbers, read from the pixel's response at its MEAN limit, describe it. The functions here
take them as vectors inside a kernel, or as numpy arrays that broadcast against the amplitudes.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import overload

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes, any_lane, clip
from sensmap.maps.counted import counts_density, counts_detected, counts_pass, counts_probit
from sensmap.theory.normal import normal_cdf

# How abruptly, in inverse probits, the detection of a faint source gives way to that of noise.
_KNEE = 2.0
# The `pass_slope` of a threshold in counts, which is a step. No fit's is half as steep.
_STEP = 3e4


class Selection(NamedTuple):
    """All but `limit` are pure numbers, with amplitudes in units of the limit."""

    limit: Lanes  # MEAN
    pass_slope: Lanes  # of the pass probability's probit in ln(fitted amplitude), at the limit
    pass_bend: Lanes
    half: Lanes  # the true amplitude that is detected half of the time
    steepness: Lanes  # of the detection probability's probit there
    widening: Lanes  # from 0 to 1: how much the source's own counts flatten that probit
    noise: Lanes  # the probit of a detection with no source
    scatter: Lanes  # of the fitted amplitude, at the limit
    scatter_growth: Lanes  # the share of its variance that is due to the source's own counts
    search_bias: Lanes  # added in quadrature by the search for the position
    floor_bias: Lanes  # added because no image's rate can be negative


def counted_selection(limit: Lanes, threshold: Lanes, net: Lanes, noise: float) -> Selection:
    """That of an aperture with a `threshold` in counts, of which `net` come from a source at MEAN.

    The functions below know it by its `pass_slope`, and give it the Poisson law.
    """
    zero, median = 0 * limit, threshold - 1 / 3
    return Selection(
        limit=limit,
        pass_slope=zero + _STEP,
        pass_bend=zero,
        half=1 - 1 / (3 * net),
        steepness=net / np.sqrt(median),
        widening=(net - 1 / 3) / median,
        noise=zero + noise,
        scatter=np.sqrt(threshold) / net,
        scatter_growth=net / threshold,
        search_bias=zero,
        floor_bias=zero,
    )


def _is_counted(pixel: Selection) -> bool:
    """Pixels that are handled together are all of one method."""
    return bool(np.any(pixel.pass_slope > _STEP / 2))


@overload(_is_counted)
def _is_counted_in_kernels(pixel):  # type: ignore[no-untyped-def]
    return lambda pixel: any_lane(pixel.pass_slope > _STEP / 2)


@inlined
def _counts(pixel: Selection) -> tuple[Lanes, Lanes]:
    """The `threshold` and `net` of `counted_selection`."""
    net = 1 / (pixel.scatter * pixel.scatter * pixel.scatter_growth)
    return net / pixel.scatter_growth, net


@inlined
def _logistic(x: Lanes) -> Lanes:
    return 1 / (1 + np.exp(-clip(x, -8, 8)))


@shared
def pass_shape(below: Lanes, above: Lanes, step: Lanes) -> tuple[Lanes, Lanes]:
    """`pass_slope` and `pass_bend`, from the probits at e^∓`step` times the limit."""
    slope = clip((above - below) / (2 * step), 0.3, 1e4)
    return slope, (above + below) / (2 * step * step * slope)


@shared
def true_flux_shape(
    mean: Lanes, slope: Lanes, threshold: Lanes, images: Lanes, laws: tuple
) -> tuple:
    """The parameters from `half` on: the Gaussian limit's values, as the laws correct them.

    `mean` and `slope` are μ₃ₚ and its logarithmic slope at the limit, and `laws` holds the values
    of the true-flux laws there.
    """
    root = np.sqrt(mean)
    return (
        np.exp(laws[0] / root + np.log(threshold / mean) / slope),
        root * np.exp(laws[1]) * slope * 0.5,
        _logistic(laws[2]),
        laws[3] - np.sqrt(threshold) + 0.8 * (np.sqrt(images + 2) - np.sqrt(3)),
        np.exp(laws[4]) / (root * np.sqrt(np.fmax(slope - 1, 0.05))),
        _logistic(laws[5]),
        np.exp(laws[6]) / root,
        laws[7] / root,
    )


def pass_midpoint(pixel: Selection) -> Lanes:
    """The fitted amplitude about which `pass_probability` rises."""
    return pixel.limit * (1 - 0.5 / _counts(pixel)[1]) if _is_counted(pixel) else pixel.limit


@shared
def pass_probability(pixel: Selection, fitted: Lanes) -> Lanes:
    """The chance that a source which is fitted at this amplitude passes the threshold."""
    if _is_counted(pixel):
        return counts_pass(_counts(pixel)[1], fitted / pixel.limit)
    distance = np.log(np.fmax(fitted / pixel.limit, 1e-10))
    bent = pixel.pass_bend * distance
    # A parabola near the limit, which stays monotonic far from it.
    return normal_cdf(
        pixel.pass_slope * distance * (1 + 0.75 * bent / np.sqrt(0.5625 + bent * bent))
    )


@shared
def detection_probability(pixel: Selection, true: Lanes) -> Lanes:
    """The chance that the fit detects a source of this true amplitude, or noise in its place."""
    if _is_counted(pixel):
        return counts_detected(*_counts(pixel), true / pixel.limit)
    # ΔC follows a weighted sum of counts, whose cumulants are linear in the amplitude. As for a
    # gamma variable, the probit is then close to linear in a cube root (Wilson and Hilferty).
    excess = true / pixel.limit - pixel.half
    root = np.exp(np.log(np.fmax(1 + pixel.widening * excess / pixel.half, 1e-9)) * (1 / 3))
    width = 1 + root * (1 + root)
    above_noise = _KNEE * (3 * pixel.steepness * excess / width - pixel.noise)
    softened = np.fmax(above_noise, 0) + np.log1p(np.exp(-abs(above_noise)))
    return normal_cdf(pixel.noise + softened / _KNEE)


@shared
def complete_at(pixel: Selection, probit: Lanes) -> Lanes:
    """The true amplitude at which `detection_probability` is Φ(`probit`); roughly, for counts."""
    softened = _KNEE * np.fmax(probit - pixel.noise, 1e-3)
    above_noise = softened + np.log1p(-np.exp(-softened))
    distance = (pixel.noise + above_noise / _KNEE) / pixel.steepness
    growth = pixel.widening * distance / (3 * pixel.half)
    excess = distance * (1 + growth * (1 + growth * (1 / 3)))
    return pixel.limit * np.fmax(pixel.half + excess, 1e-3)


@shared
def fitted_probit(pixel: Selection, true: Lanes, fitted: Lanes) -> tuple[Lanes, Lanes]:
    """How many σ a fitted amplitude lies above its median, and that σ, before any threshold."""
    if _is_counted(pixel):
        probit, error = counts_probit(*_counts(pixel), true / pixel.limit, fitted / pixel.limit)
        return probit, error * pixel.limit
    boosted = np.fmax(true / pixel.limit + pixel.floor_bias, 0)
    median = np.sqrt(boosted * boosted + pixel.search_bias * pixel.search_bias)
    relative = fitted / pixel.limit
    at_median = pixel.scatter * np.sqrt(1 + pixel.scatter_growth * (median - 1))
    at_fitted = pixel.scatter * np.sqrt(1 + pixel.scatter_growth * (relative - 1))
    per_sum = 1 / (at_median + at_fitted)
    # A law that is normal in √counts has too long an upper tail. To first order, the factor turns
    # it into the root of Poisson's deviance; the second one is what that does to the slope.
    skew = np.fmax(at_fitted - at_median, 0) * per_sum
    probit = 2 * (relative - median) * per_sum * (1 + skew * (1 / 3))
    return probit, at_fitted * pixel.limit / (1 + skew * (2 - skew) * (1 / 3))


@shared
def measurement_density(pixel: Selection, true: Lanes, fitted: Lanes) -> Lanes:
    """p(fitted amplitude, detected | true amplitude), per unit of fitted amplitude.

    Its integral over the fitted amplitude is `detection_probability`.
    """
    if _is_counted(pixel):
        relative = true / pixel.limit, fitted / pixel.limit
        return counts_density(*_counts(pixel), *relative) / pixel.limit
    # The share that passes is the mean, over where the threshold falls, of the share above it.
    passing = passed = 0 * (true + pixel.limit)
    for step in range(-9, 10):
        edge = pixel.limit * np.exp((step + 0.5) * 0.6 / pixel.pass_slope)
        middle = pixel.limit * np.exp(step * 0.6 / pixel.pass_slope)
        reached = pass_probability(pixel, edge)
        passing = passing + (reached - passed) * normal_cdf(-fitted_probit(pixel, true, middle)[0])
        passed = reached
    probit, sigma = fitted_probit(pixel, true, fitted)
    density = np.exp(-0.5 * probit * probit) / (sigma * 2.5066283)
    return (
        density * pass_probability(pixel, fitted) * (detection_probability(pixel, true) / passing)
    )
