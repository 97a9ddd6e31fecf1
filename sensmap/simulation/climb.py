"""The reference fit: one position, and one non-negative amplitude for each image.

With x = gain × p / b, an image's log likelihood ratio is Σ Y ln(1 + a x) − a Σ gain × p. Only
pixels that hold counts enter the first sum, and the second is a spline of the position. The
amplitudes are solved at each trial position, and Newton's method climbs in the position alone.
"""

from typing import NamedTuple

import numpy as np

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import WIDTH, load, splat, store, total
from sensmap.simulation.scene import SEARCH_REACH, Photons, Scene, Taps, acceptance_at, taps_at

# Short steps keep the fit on the hill where it starts. In pixels.
_FIRST_STEP = 0.5
_LONGEST_STEP = 1.0
# The fit ends when a step promises less than this in ΔC.
_LEAST_GAIN = 2e-4
_BEST, _TRIAL = 0, 1


class Surface(NamedTuple):
    """The log likelihood ratio at the best amplitudes, and its derivatives in the position."""

    height: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float


@shared
def climb(scene: Scene, photons: Photons) -> tuple[float, float, float, float]:
    """Fit from the target pixel's centre. Returns the total counts, ΔC, x and y."""
    for image in range(len(photons.filled)):
        photons.amplitudes[_BEST, image] = 0
        store(photons.counts, (image, photons.filled[image]), splat(0))
    x = y = step_x = step_y = 0.0
    radius = _FIRST_STEP
    here = Surface(-1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for _ in range(100):
        trial = _surface(scene, photons, x + step_x, y + step_y)
        length = np.sqrt(step_x * step_x + step_y * step_y)
        if trial.height >= here.height:
            here, x, y = trial, x + step_x, y + step_y
            radius = min(max(radius, 2 * length), _LONGEST_STEP)
            for image in range(len(photons.filled)):
                photons.amplitudes[_BEST, image] = photons.amplitudes[_TRIAL, image]
        else:
            radius = length / 3
        step_x, step_y = _step(here, x, y, radius)
        if abs(here.x * step_x) + abs(here.y * step_y) < _LEAST_GAIN:
            break
    counts = 0.0
    for image in range(len(photons.filled)):
        counts += photons.amplitudes[_BEST, image] * scene.counts_shares[image]
    return counts, 2 * here.height, x, y


@inlined
def _step(here: Surface, x: float, y: float, radius: float) -> tuple[float, float]:
    """Newton's step, damped to at most `radius` and kept within the search box."""
    slope_x = 0.0 if abs(x) >= SEARCH_REACH - 1e-9 and here.x * x > 0 else here.x
    slope_y = 0.0 if abs(y) >= SEARCH_REACH - 1e-9 and here.y * y > 0 else here.y
    if slope_x == 0 and slope_y == 0:
        return 0.0, 0.0
    xx = -here.xx if slope_x != 0 else -here.yy
    yy = -here.yy if slope_y != 0 else -here.xx
    xy = -here.xy if slope_x != 0 and slope_y != 0 else 0.0
    flattest = (xx + yy) / 2 - np.sqrt((xx - yy) * (xx - yy) / 4 + xy * xy)
    damping = max(np.sqrt(slope_x * slope_x + slope_y * slope_y) / radius - flattest, 0.0)
    xx, yy = xx + damping, yy + damping
    determinant = max(xx * yy - xy * xy, 1e-300)
    to_x = x + (yy * slope_x - xy * slope_y) / determinant
    to_y = y + (xx * slope_y - xy * slope_x) / determinant
    reach = float(SEARCH_REACH)
    return min(max(to_x, -reach), reach) - x, min(max(to_y, -reach), reach) - y


@inlined
def _surface(scene: Scene, photons: Photons, x: float, y: float) -> Surface:
    start, taps = taps_at(scene, x, y)
    joint = Surface(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for image in range(len(photons.filled)):
        own = _image_surface(scene, photons, image, start, taps)
        joint = Surface(
            joint.height + own.height,
            joint.x + own.x,
            joint.y + own.y,
            joint.xx + own.xx,
            joint.xy + own.xy,
            joint.yy + own.yy,
        )
    return joint


@inlined
def _image_surface(scene: Scene, photons: Photons, image: int, start: int, taps: Taps) -> Surface:
    filled, ratios = np.uint64(photons.filled[image]), photons.ratios
    for pixel in range(filled):
        spline = load(scene.spline, (image, start + photons.cells[image, pixel]))
        spline = spline * photons.leverage[image, pixel]
        ratios[0, pixel] = max(total(spline * taps.value), np.float32(0))
        ratios[1, pixel], ratios[2, pixel] = total(spline * taps.x), total(spline * taps.y)
    acceptance = acceptance_at(scene, image, start)
    expected = total(acceptance * taps.value)
    a = _amplitude(photons, image, expected)
    photons.amplitudes[_TRIAL, image] = a
    if a == 0:
        return Surface(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    height = aa = ax = ay = xx = xy = yy = splat(0)
    for first in range(0, photons.filled[image], WIDTH):
        counts, ratio = load(photons.counts, (image, first)), load(ratios, (0, first))
        ratio_x, ratio_y = load(ratios, (1, first)), load(ratios, (2, first))
        inverse = 1 / (1 + a * ratio)
        height += counts * np.log1p(a * ratio)
        store(ratios, (3, first), counts * inverse * load(photons.leverage, (image, first)))
        weight = counts * inverse * inverse
        aa += weight * ratio * ratio
        ax, ay = ax + weight * ratio * ratio_x, ay + weight * ratio * ratio_y
        xx, yy = xx + weight * ratio_x * ratio_x, yy + weight * ratio_y * ratio_y
        xy += weight * ratio_x * ratio_y
    # The terms that are linear in the spline are summed as coefficients, and evaluated once.
    linear = -acceptance
    for pixel in range(filled):
        linear += ratios[3, pixel] * load(
            scene.spline, (image, start + photons.cells[image, pixel])
        )
    slope_x, slope_y = total(linear * taps.x), total(linear * taps.y)
    cross_x, cross_y = slope_x - a * total(ax), slope_y - a * total(ay)
    softness = 1 / total(aa)
    return Surface(
        total(height) - a * expected,
        a * slope_x,
        a * slope_y,
        a * total(linear * taps.xx - a * xx) + cross_x * cross_x * softness,
        a * total(linear * taps.xy - a * xy) + cross_x * cross_y * softness,
        a * total(linear * taps.yy - a * yy) + cross_y * cross_y * softness,
    )


@inlined
def _amplitude(photons: Photons, image: int, expected: float) -> float:
    """Solve h = Σ Y x / (1 + a x) = `expected` by Newton's method on 1/h, which is near linear."""
    a = photons.amplitudes[_BEST, image]
    for _ in range(30):
        score = curvature = splat(0)
        for first in range(0, photons.filled[image], WIDTH):
            ratio = load(photons.ratios, (0, first))
            damped = ratio / (1 + a * ratio)
            weighted = load(photons.counts, (image, first)) * damped
            score, curvature = score + weighted, curvature + weighted * damped
        h, slope = total(score), total(curvature)
        if not (slope > 0 and expected > 0) or (a == 0 and h <= expected):
            return 0.0
        a = max(a + (h - expected) / slope * h / expected, 0.0)
        if (h - expected) * (h - expected) < 1e-3 * slope:
            break
    return a
