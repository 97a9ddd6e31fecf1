"""Integration of an elliptical King-plus-Gaussian profile over pixels."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, any_lane, load, padded, splat, store

# Gauss–Legendre rules, and the largest pixel, over the profile's local scale, that each one
# integrates to about 1e-4.
_ORDERS = (2, 3, 4, 6, 10, 24, 96)
_COARSEST = np.array([0.25, 0.7, 1.2, 2.0, 3.6, 9.0, np.inf], np.float32)
# Smaller fractions change no result, and their cubes would be slow subnormal numbers.
_NEGLIGIBLE = 1e-11


class Profile(NamedTuple):
    """king (1 + q²)^−alpha + gaussian exp(−steepness q²), with q² = xx x² + 2 xy x y + yy y²."""

    xx: NDArray
    xy: NDArray
    yy: NDArray
    king: NDArray
    alpha: NDArray
    gaussian: NDArray
    steepness: NDArray


def integrate_over_pixels(profile: Profile, offsets: NDArray[np.floating]) -> NDArray[np.float32]:
    """`Psf.pixel_fractions` for n profiles in pixel units."""
    count = len(offsets)
    # The profile is even, so offsets that come in mirrored pairs are half the work.
    own = (count + 1) // 2 if np.array_equal(offsets, -offsets[::-1]) else count
    centres = np.empty((2, padded(own)), np.float32)
    centres[:, :own], centres[:, own:] = offsets[:own].T, offsets[own - 1 : own].T
    parameters = np.stack(np.broadcast_arrays(*profile), axis=1).astype(np.float32)
    fractions = np.empty((len(parameters), 3, padded(count)), np.float32)
    _integrate(parameters, centres, _quadrature_rules(), fractions)
    _mirror(fractions, own, count)
    return fractions[..., :count]


@cache
def _quadrature_rules() -> NDArray[np.float32]:
    """Nodes and weights on a unit pixel, shape (rule, 2, node)."""
    rules = np.zeros((len(_ORDERS), 2, max(_ORDERS)), np.float32)
    for rule, order in zip(rules, _ORDERS, strict=True):
        rule[:, :order] = np.divide(np.polynomial.legendre.leggauss(order), 2)
    return rules


@kernel
def _mirror(fractions: NDArray, own: int, count: int) -> None:
    for source in range(len(fractions)):
        for part in range(3):
            sign = np.float32(1 if part == 0 else -1)
            for cell in range(np.uint64(own), np.uint64(count)):
                fractions[source, part, cell] = (
                    sign * fractions[source, part, np.uint64(count - 1) - cell]
                )


@kernel
def _integrate(parameters: NDArray, centres: NDArray, rules: NDArray, fractions: NDArray) -> None:
    for source in range(len(parameters)):
        xx, xy, yy, king, alpha, gaussian, steepness = parameters[source]
        pixel_size = np.sqrt(max(xx, yy) + abs(xy))
        for start in range(0, centres.shape[1], WIDTH):
            x0, y0 = load(centres, (0, start)), load(centres, (1, start))
            distance = np.sqrt(xx * x0 * x0 + 2 * xy * x0 * y0 + yy * y0 * y0)
            nearest = np.fmax(distance - pixel_size, 0)
            coarseness = pixel_size * np.sqrt(max(alpha / 2, 1) / (1 + nearest * nearest))
            if gaussian > 0:
                inside = steepness * nearest * nearest < 25
                coarseness = np.fmax(coarseness, np.where(inside, pixel_size * steepness**0.5, 0))
            rule = 0
            while any_lane(coarseness > _COARSEST[rule]):
                rule += 1

            p = px = py = splat(0)
            for j in range(_ORDERS[rule]):
                for i in range(_ORDERS[rule]):
                    x, y = x0 + rules[rule, 0, i], y0 + rules[rule, 0, j]
                    weight = rules[rule, 1, i] * rules[rule, 1, j]
                    half_slope_x, half_slope_y = xx * x + xy * y, xy * x + yy * y
                    q_squared = x * half_slope_x + y * half_slope_y
                    value = weight * king * np.exp(-alpha * np.log1p(q_squared))
                    decline = alpha * value / (1 + q_squared)
                    if gaussian > 0:
                        core = weight * gaussian * np.exp(-np.fmin(steepness * q_squared, 50))
                        value, decline = value + core, decline + steepness * core
                    p, px, py = p + value, px + decline * half_slope_x, py + decline * half_slope_y
            kept = np.where(p > _NEGLIGIBLE, 1, 0)
            store(fractions, (source, 0, start), kept * p)
            store(fractions, (source, 1, start), kept * 2 * px)
            store(fractions, (source, 2, start), kept * 2 * py)
