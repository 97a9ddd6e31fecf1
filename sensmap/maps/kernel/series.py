"""A pixel's response: the asymptotic mean and variance of ΔC, as functions of the fitted amplitude.

The disc is summed at one amplitude, the anchor. The same sums give the first derivatives in
ln(amplitude), so that nearby amplitudes cost no further pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.features import (
    Features,
    ImageTerms,
    JointSums,
    PositionTerms,
    add_image,
)
from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import (
    WIDTH,
    Lanes,
    aligned,
    clip,
    load_record,
    splat,
    store,
    zero_record,
)
from sensmap.maps.kernel.blocks import Block
from sensmap.maps.kernel.discs import DiscSums, Segment, sum_disc
from sensmap.maps.kernel.position import SharedSums, expand_position, plus, position_at
from sensmap.theory.moments import TINY, FisherSums, amplitude_slopes, fit_amplitude

_REACH = 0.4


class Expansion(NamedTuple):
    """One image at the anchor, with derivatives of the logarithms in ln(amplitude)."""

    counts: Lanes
    mean: Lanes
    slope: Lanes
    bend: Lanes
    twist: Lanes
    variance: Lanes
    variance_slope: Lanes
    contrast: Lanes


class Series(NamedTuple):
    """The working memory of a segment's response."""

    discs: NDArray[np.float32]
    expansions: NDArray[np.float32]
    position: NDArray[np.float32]  # at the anchor, and its derivatives
    reach: NDArray[np.float32]  # how far from the anchor, in ln(amplitude), σ is trusted
    features: NDArray[np.float32]  # the emulator's, at the amplitude last asked for


class Theory(NamedTuple):
    """All the images at one fitted amplitude, before any calibration."""

    fit: ImageTerms
    position: PositionTerms
    joint: JointSums
    grid_value: Lanes  # the images' residuals from a grid, weighted by μ₃ₚ
    background: Lanes  # per pixel, summed over the images


def new_series(segment: Segment) -> Series:
    return Series(
        segment.discs,
        aligned(len(segment.discs), len(Expansion._fields), WIDTH),
        aligned(2, len(PositionTerms._fields), WIDTH),
        aligned(WIDTH),
        aligned(len(Features._fields), WIDTH),
    )


@shared
def set_anchor(block: Block, segment: Segment, series: Series, log_rate: Lanes) -> None:
    """Sum every image's disc for a source of this total rate."""
    total_rate = np.exp(log_rate)
    fit = change = zero_record(SharedSums)
    for image in range(len(block.shares)):
        disc = load_record(segment.discs, image, DiscSums)
        rate = total_rate * disc.share
        sums = sum_disc(block, segment, image, rate)
        variance, own = fit_amplitude(sums)
        variance_change, own_change = amplitude_slopes(sums, own)
        store(series.expansions, image, _expand(sums, variance, variance_change, disc, rate))
        fit = plus(fit, 1, SharedSums(sums.mean, variance, sums.score_x, sums.score_y, *own[:]))
        pulls = sums.score_x + sums.cross_x, sums.score_y + sums.cross_y
        slopes = SharedSums(2 * sums.score, variance_change, *pulls, *own_change[:])
        change = plus(change, 1, slopes)
    position = expand_position(series.position, fit, change)
    # The position's terms are expanded to first order only, and σ matters the more the wider it is.
    lopsided = 1 / np.fmax(position.kept, 0.1) - 1 + position.drift
    width = fit.variance / np.fmax(fit.mean * fit.mean, TINY)
    store(series.reach, 0, np.fmax(_REACH / (1 + 0.15 * lopsided + 6 * width), 0.01))


@inlined
def _expand(
    sums: FisherSums, variance: Lanes, variance_change: Lanes, disc: DiscSums, rate: Lanes
) -> Expansion:
    # In ln S: μ₃ₚ′ = 2g, g′ = g + I and I′ = 2I − Σs³/μ².
    per_mean = 2 / np.fmax(sums.mean, TINY)
    slope = clip(sums.score * per_mean, 1, 2)
    bend = clip((sums.score + sums.information) * per_mean - slope * slope, -0.3, 0)
    third = (sums.score + 3 * sums.information - sums.skew) * per_mean
    whole_exposure = np.fmax(disc.exposure * disc.on_chip, TINY)
    return Expansion(
        rate * disc.exposure,
        sums.mean,
        slope,
        bend,
        clip(third - slope * (3 * bend + slope * slope), -0.1, 0.1),
        variance,
        clip(variance_change / np.fmax(variance, TINY), 0, 4),
        np.log(np.fmax(disc.core_exposure / whole_exposure, 0.01)),
    )


@inlined
def _shifted(at: Expansion, disc: DiscSums, shift: Lanes, growth: Lanes) -> ImageTerms:
    # The variance's slope falls from 4 to 1 while that of the mean falls from 2 to 1.
    return ImageTerms(
        at.mean * np.exp(shift * (at.slope + shift * (at.bend * 0.5 + shift * at.twist * (1 / 6)))),
        at.variance * np.exp(shift * (at.variance_slope + shift * 1.5 * at.bend)),
        at.counts * growth,
        at.slope + shift * (at.bend + shift * at.twist * 0.5),
        at.bend + shift * at.twist,
        1 - disc.on_chip,
        at.contrast,
        disc.sharpness,
        disc.aliasing,
        disc.fill,
        disc.crowding,
    )


@inlined
def theory_at(series: Series, shift: Lanes, with_joint_sums: bool) -> Theory:
    """At e^`shift` times the anchor."""
    growth = np.exp(shift)
    grid_value = background = splat(0)
    fit, joint = zero_record(ImageTerms), zero_record(JointSums)
    for index in range(len(series.discs)):
        disc = load_record(series.discs, index, DiscSums)
        image = _shifted(load_record(series.expansions, index, Expansion), disc, shift, growth)
        covers = np.where(disc.share > 0, 1, 0)
        weight = image.mean / np.fmax(fit.mean + image.mean, TINY)
        fit = _merged(fit, image, weight, covers)
        grid_value += weight * (disc.residual - grid_value)
        background += covers * disc.background
        if with_joint_sums:
            joint = add_image(joint, image, covers)
    return Theory(fit, position_at(series.position, shift), joint, grid_value, background)


@inlined
def _merged(fit: ImageTerms, image: ImageTerms, weight: Lanes, covers: Lanes) -> ImageTerms:
    """The images so far and one more, which has this `weight` in their summed μ₃ₚ."""
    return ImageTerms(
        fit.mean + image.mean,
        fit.variance + image.variance,
        fit.counts + image.counts,
        fit.slope + weight * (image.slope - fit.slope),
        fit.bend + weight * (image.bend - fit.bend),
        fit.off_chip + weight * (image.off_chip - fit.off_chip),
        fit.contrast + weight * (image.contrast - fit.contrast),
        fit.sharpness + weight * (image.sharpness - fit.sharpness),
        fit.aliasing + weight * (image.aliasing - fit.aliasing),
        fit.fill + weight * (image.fill - fit.fill),
        fit.crowding + covers * image.crowding,
    )
