"""The kernel that finds an extended source's base rate, and the emulator's variables there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import UNCORRECTED
from sensmap.calibration.extent_features import Base, ExtentFeatures
from sensmap.calibration.features import joint_features, single_image_features
from sensmap.compiled.jit import inlined, kernel
from sensmap.compiled.lanes import WIDTH, Lanes, any_lane, splat
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.maps.kernel.blocks import Block, Plan
from sensmap.maps.kernel.discs import Segment, enter_segment, new_segment
from sensmap.maps.kernel.gain import find_base
from sensmap.maps.kernel.pixels import Pixel, describe
from sensmap.maps.kernel.roots import Search, find_root, no_root
from sensmap.maps.kernel.series import Series, new_series, set_anchor, theory_at
from sensmap.maps.kernel.solver import Question, put
from sensmap.maps.kernel.stamps import load_stamps

#: Where each record starts among the planes of the kernel's output.
PIXEL, BASE = 0, len(Pixel._fields)
FEATURES = BASE + len(Base._fields)
_THEORY = (UNCORRECTED, UNCORRECTED)


class _Source(NamedTuple):
    core: float  # in pixels
    overflow: float
    least_gain: float


def feature_planes(
    block: Block, plan: Plan, field: Field, extent: Extent, question: Question
) -> NDArray[np.float32]:
    """Each pixel's `Pixel`, `Base` and `ExtentFeatures`, (plane, y, x); zero where not wanted.

    `block` is that of the blurred field, and `field` has the point PSFs.
    """
    point, corner = block, (plan.window[1].start, plan.window[0].start)
    if extent.ext_ml is not None:
        point = block._replace(stamps=load_stamps(field, block.tiles, corner))
    core, segment = extent.core_pixels(field), new_segment(block)
    source = _Source(core, core / float(np.hypot(core, field.ecut)), extent.least_gain)
    guesses = np.full((1 + len(field.images), 2, WIDTH), 1 / (1 + core / 4), np.float32)
    guesses[0] = np.log(20 * (1 + core / 4))
    out = np.zeros((FEATURES + len(ExtentFeatures._fields), *block.wanted.shape), np.float32)
    series = new_series(segment)
    _fill(block, segment, series, point, new_segment(point), question, source, guesses, out)
    return out


@kernel
def _fill(
    block: Block,
    segment: Segment,
    series: Series,
    point: Block,
    point_segment: Segment,
    question: Question,
    source: _Source,
    guesses: NDArray,
    out: NDArray,
) -> None:
    for tile in range(len(block.tiles)):
        left, top, width, height = block.tiles[tile]
        for y in range(top, top + height):
            for x in range(left, left + width, WIDTH):
                wanted = enter_segment(block, segment, tile, x, y)
                if not any_lane(wanted > 0):
                    continue
                pixel = describe(segment.discs, question.thresholds, question.ranges)
                search = Search(guesses, x // WIDTH % 2, wanted, pixel)
                if source.least_gain > 0:
                    enter_segment(point, point_segment, tile, x, y)
                    log_rate, gain, gain_slope = find_base(
                        block, segment, point_segment.stencil, search, source.least_gain
                    )
                    anchor = log_rate
                    set_anchor(block, segment, series, anchor)
                else:
                    root = find_root(
                        block, segment, series, search, 0, _THEORY, 0.0, no_root(series)
                    )
                    log_rate, anchor, gain, gain_slope = (
                        root.log_rate,
                        root.anchor,
                        splat(0),
                        splat(2),
                    )
                base, features = _describe(
                    series, pixel, source, log_rate, anchor, gain, gain_slope
                )
                for plane, value in enumerate(pixel[:] + base[:] + features[:]):
                    put(out, (plane, y, x), wanted, value)


@inlined
def _describe(
    series: Series,
    pixel: Pixel,
    source: _Source,
    log_rate: Lanes,
    anchor: Lanes,
    gain: Lanes,
    gain_slope: Lanes,
) -> tuple[Base, ExtentFeatures]:
    is_joint = len(series.discs) > 1
    at = theory_at(series, log_rate - anchor, is_joint)
    blurred, variance = single_image_features(at.fit, at.position)
    if is_joint:
        blurred, variance = joint_features(blurred, variance, at.fit, at.joint)
    shortfall = np.where(gain > 0, source.least_gain / gain, 0)
    balance = np.fmin(shortfall * shortfall * shortfall * shortfall, 1)
    # √ΔC scatters by 1 about √μ₃ₚ, and so does √gain about √G. The last term of the noise is the
    # one that the emulator of point sources has for the degrees of freedom.
    steepness = (1 - balance) * np.sqrt(at.fit.mean) * at.fit.slope
    steepness += balance * np.sqrt(gain) * gain_slope
    noise = 0.8 * (np.sqrt(pixel.images + 3) - np.sqrt(3)) - np.sqrt(pixel.threshold)
    noise = np.fmin(noise, -np.sqrt(source.least_gain))
    return Base(log_rate, at.fit.mean, at.fit.slope, steepness / 2, noise), ExtentFeatures(
        one=blurred.one,
        weakness=blurred.weakness,
        sparseness=blurred.sparseness,
        bend=blurred.bend,
        spread=blurred.spread,
        sharpness=blurred.sharpness,
        fill=blurred.fill,
        off_chip=blurred.off_chip,
        contrast=blurred.contrast,
        absorbed=blurred.absorbed,
        drift=blurred.drift,
        size=splat(np.log(source.core / 5)),
        smallness=splat((1.5 / source.core) ** 2),
        largeness=splat((source.core / 20) ** 2),
        overflow=splat(source.overflow),
        balance=balance,
        resolved=gain / at.fit.mean,
        gain_weakness=np.where(gain > 0, 1 / np.sqrt(1 + gain), 0),
        gain_sparseness=2 - gain_slope,
        extra=blurred.extra,
        extra_half_crowded=blurred.extra_half_crowded,
        extra_lit=blurred.extra_lit,
        floor_bias=blurred.floor_bias,
        floor_counts=blurred.floor_counts,
        sharing=blurred.sharing,
        dilution=blurred.dilution,
    )
