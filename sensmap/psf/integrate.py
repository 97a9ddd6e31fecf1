"""Integration of an elliptical King-plus-Gaussian profile over pixels."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel
from sensmap.compiled.lanes import (
    WIDTH,
    Lanes,
    aligned,
    any_lane,
    load,
    load_record,
    padded,
    splat,
    store,
)

# Gauss–Legendre rules, and the largest pixel, over the profile's local scale, that each one
# integrates to about 1e-4. The first stands for a series about the pixel's centre.
_ORDERS = (1, 2, 3, 4, 6, 10, 24, 96)
_COARSEST_AREAS = np.array([0.18, 0.25, 0.7, 1.2, 2.0, 3.6, 9.0, np.inf], np.float32) ** 2
_STARTS = np.cumsum(np.square([0, *_ORDERS]))
_NODES_AT_ONCE = 64
# Smaller fractions change no result, and their cubes would be slow subnormal numbers.
_NEGLIGIBLE = 1e-11


class Profile(NamedTuple):
    """king (1 + q²)^−alpha + gaussian exp(−steepness q²), with q² = xx x² + 2 xy x y + yy y²."""

    xx: float
    xy: float
    yy: float
    king: float
    alpha: float
    gaussian: float
    steepness: float


class _Node(NamedTuple):
    """The working memory of one quadrature node."""

    q_squared: Lanes
    hx: Lanes
    hy: Lanes
    king: Lanes


def integrate_over_pixels(
    profiles: NDArray[np.float32], offsets: NDArray[np.floating]
) -> NDArray[np.float32]:
    """`Psf.pixel_fractions` for profiles in pixel units, with a `Profile` in each row."""
    count = len(offsets)
    centres = np.empty((2, padded(count)), np.float32)
    centres[:, :count], centres[:, count:] = offsets.T, offsets[-1:].T
    fractions = np.empty((len(profiles), 3, padded(count)), np.float32)
    work = aligned(_NODES_AT_ONCE, len(_Node._fields), WIDTH)
    _integrate(profiles, centres, _quadrature_nodes(), work, fractions)
    return fractions[..., :count]


@cache
def _quadrature_nodes() -> NDArray[np.float32]:
    """The x, y and weight of the nodes on a unit pixel, in a row for each node of each rule."""
    rules = []
    for order in _ORDERS:
        places, weights = np.divide(np.polynomial.legendre.leggauss(order), 2)
        rules.append(
            np.reshape([*np.meshgrid(places, places), np.outer(weights, weights)], (3, -1))
        )
    return np.ascontiguousarray(np.hstack(rules).T, np.float32)


@kernel
def _integrate(
    profiles: NDArray, centres: NDArray, nodes: NDArray, work: NDArray, fractions: NDArray
) -> None:
    for source in range(len(profiles)):
        xx, xy, yy, king, alpha, gaussian, steepness = profiles[source]
        profile = Profile(xx, xy, yy, king, alpha, gaussian, steepness)
        # In units of the core's minor axis.
        pixel_size = np.sqrt((xx + yy) / 2 + np.sqrt((xx - yy) * (xx - yy) / 4 + xy * xy))
        for start in range(0, centres.shape[1], WIDTH):
            x, y = load(centres, (0, start)), load(centres, (1, start))
            rule = _choose_rule(profile, pixel_size, x, y)
            p, px, py = (
                _series(profile, x, y)
                if rule == 0
                else _quadrature(profile, x, y, nodes, rule, work)
            )
            kept = np.where(p > _NEGLIGIBLE, 1, 0)
            for part, values in enumerate((kept * p, kept * px, kept * py)):
                store(fractions, (source, part, start), values)


@inlined
def _choose_rule(profile: Profile, pixel_size: float, x: Lanes, y: Lanes) -> int:
    nearest = np.fmax(np.sqrt(_radius(profile, x, y)[0]) - pixel_size * 0.5**0.5, 0)
    pixel_area = pixel_size * pixel_size
    squared = pixel_area * max(profile.alpha / 2, 1) / (1 + nearest * nearest)
    if profile.gaussian > 0:
        inside = profile.steepness * nearest * nearest < 25
        in_core = max(pixel_area * profile.steepness, _COARSEST_AREAS[1])
        squared = np.fmax(squared, np.where(inside, in_core, 0))
    rule = 0
    while any_lane(squared > _COARSEST_AREAS[rule]):
        rule += 1
    return rule


@inlined
def _radius(profile: Profile, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """q², and half its gradient."""
    hx, hy = profile.xx * x + profile.xy * y, profile.xy * x + profile.yy * y
    return x * hx + y * hy, hx, hy


@inlined
def _king(profile: Profile, logarithm: Lanes) -> Lanes:
    """From ln(1 + q²)."""
    return profile.king * np.exp(-profile.alpha * logarithm)


@inlined
def _series(profile: Profile, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """f + ∇²f/24 and its gradient, in the King's wings. The fₙ are ±derivatives in q²."""
    q_squared, hx, hy = _radius(profile, x, y)
    f, inverse = _king(profile, np.log1p(q_squared)), 1 / (1 + q_squared)
    f1 = f * inverse * profile.alpha
    f2 = f1 * inverse * (profile.alpha + 1)
    f3 = f2 * inverse * (profile.alpha + 2)
    trace, slope = (profile.xx + profile.yy) / 12, (hx * hx + hy * hy) * (1 / 6)
    decline, turn = 2 * (f1 - trace * f2 + slope * f3), f2 * (1 / 3)
    return (
        f - trace * f1 + slope * f2,
        decline * hx - turn * (profile.xx * hx + profile.xy * hy),
        decline * hy - turn * (profile.xy * hx + profile.yy * hy),
    )


@inlined
def _quadrature(
    profile: Profile, x: Lanes, y: Lanes, nodes: NDArray, rule: int, work: NDArray
) -> tuple[Lanes, Lanes, Lanes]:
    """A processor overlaps many more rounds of short loops than of one long one."""
    p = px = py = splat(0)
    for start in range(_STARTS[rule], _STARTS[rule + 1], len(work)):
        count = min(_STARTS[rule + 1] - start, len(work))
        for node in range(count):
            at = np.uint64(start + node)
            store(work, node, _radius(profile, x + nodes[at, 0], y + nodes[at, 1]))
        for node in range(count):
            store(work, (node, 3), np.log1p(load(work, node)))
        for node in range(count):
            store(work, (node, 3), _king(profile, load(work, (node, 3))))
        for node in range(count):
            q_squared, hx, hy, value = load_record(work, node, _Node)
            decline = profile.alpha * value / (1 + q_squared)
            if profile.gaussian > 0:
                core = profile.gaussian * np.exp(-np.fmin(profile.steepness * q_squared, 50))
                value, decline = value + core, decline + profile.steepness * core
            weight = nodes[np.uint64(start + node), 2]
            decline *= weight
            p, px, py = p + weight * value, px + decline * hx, py + decline * hy
    return p, 2 * px, 2 * py
