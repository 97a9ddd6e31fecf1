"""The numbers that the measured laws depend on.

They describe a pixel's response at one amplitude, with no reference to a camera, band or pixel
scale, which is why one set of laws serves any PSF. Background and threshold enter through μ₃ₚ and
its slope.
"""

from typing import NamedTuple

import numpy as np

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes, splat, zero_record
from sensmap.theory.moments import TINY


class ImageTerms(NamedTuple):
    """One image at one amplitude, or (weighted by `mean`) all the images of a fit."""

    mean: Lanes  # μ₃ₚ
    variance: Lanes  # of ΔC, with the amplitude alone fitted
    counts: Lanes  # S
    slope: Lanes  # d ln μ₃ₚ / d ln S: 2 where the background rules, 1 where there is none
    bend: Lanes  # the slope's own derivative
    off_chip: Lanes  # the share of the PSF that unusable pixels take
    contrast: Lanes  # ln(exposure under the PSF's core / exposure under all of it)
    sharpness: Lanes  # Σ|∇p|² / Σp², in pixel⁻²
    aliasing: Lanes  # the share of Σp² lost when the source moves to a pixel's corner
    fill: Lanes  # the PSF's effective radius over the disc's
    crowding: Lanes  # background counts within the PSF's effective area


class PositionTerms(NamedTuple):
    """What the free position does, scaled so that it hardly changes with amplitude."""

    kept: Lanes  # the share of the variance that the position's fit leaves
    error: Lanes  # μ₃ₚ × the variance of the fitted position, in pixel²
    drift: Lanes  # variance of ΔC / μ₃ₚ from the fit straying to where ΔC differs
    gradient: Lanes  # |∇ ln μ₃ₚ|², in pixel⁻²


class JointSums(NamedTuple):
    """Sums over the images of a fit that tell how its free rates scatter."""

    images: Lanes
    crowded: Lanes
    half_crowded: Lanes
    lit: Lanes
    half_lit: Lanes
    lit_and_crowded: Lanes
    counts_variance: Lanes
    covariance: Lanes  # of fitted counts and ΔC
    delta_c_variance: Lanes
    floor_bias: Lanes  # counts gained because no rate can be negative
    crowded_floor_bias: Lanes


class Features(NamedTuple):
    """The laws' variables. Those from `extra` on vanish for a single image."""

    one: Lanes
    weakness: Lanes
    sparseness: Lanes
    bend: Lanes
    spread: Lanes
    sharpness: Lanes
    aliasing: Lanes
    fill: Lanes
    wander: Lanes
    off_chip: Lanes
    contrast: Lanes
    absorbed: Lanes
    drift: Lanes
    excess: Lanes  # R / μ₃ₚ. Only the true-flux laws use it, once R is known
    extra: Lanes
    extra_crowded: Lanes
    extra_half_crowded: Lanes
    extra_lit: Lanes
    extra_half_lit: Lanes
    extra_lit_and_crowded: Lanes
    floor_bias: Lanes
    crowded_floor_bias: Lanes
    floor_counts: Lanes
    sharing: Lanes
    dilution: Lanes


EXCESS = Features._fields.index("excess")
FIRST_JOINT_FEATURE = Features._fields.index("extra")


@shared
def add_image(sums: JointSums, image: ImageTerms, weight: Lanes) -> JointSums:
    """Add an image with a weight: 1, or 0 in lanes that it does not cover, or −1 to remove it."""
    crowded = image.crowding / (image.crowding + 1)
    lit = image.mean / (image.mean + 1)
    # (S/σ_S)² follows from the second derivative of μ₃ₚ.
    shape = np.fmax(image.slope * (image.slope - 1) + image.bend, 0.02) / 2
    significance = np.sqrt(np.fmax(image.mean * shape, TINY))
    counts_error = image.counts / significance
    delta_c_error = image.slope * image.mean / significance
    # Close to the mean that a normal variable gains when it is cut off at zero.
    floor_bias = 0.4 * counts_error * np.exp(-significance * (1.25 + 0.3 * significance))
    return JointSums(
        sums.images + weight,
        sums.crowded + weight * crowded,
        sums.half_crowded + weight * np.sqrt(crowded),
        sums.lit + weight * lit,
        sums.half_lit + weight * np.sqrt(lit),
        sums.lit_and_crowded + weight * lit * crowded,
        sums.counts_variance + weight * counts_error * counts_error,
        sums.covariance + weight * counts_error * delta_c_error,
        sums.delta_c_variance + weight * delta_c_error * delta_c_error,
        sums.floor_bias + weight * floor_bias,
        sums.crowded_floor_bias + weight * floor_bias * crowded,
    )


@inlined
def single_image_features(fit: ImageTerms, position: PositionTerms) -> tuple[Features, Lanes]:
    """The features of a fit to one image, and a first estimate of its variance of ΔC."""
    weakness = 1 / np.sqrt(fit.mean)
    # The source lies anywhere within the pixel, which adds 1/12 pixel² on each axis.
    drift = fit.mean * (position.drift + fit.mean * position.gradient * (1 / 12))
    # A sharp PSF gives a different ΔC for each place within the pixel.
    pixel_phase = fit.mean * (0.001 + 0.25 * np.fmax(fit.aliasing, 0)) * (fit.slope - 0.8)
    variance = fit.variance * position.kept + drift + pixel_phase * pixel_phase
    features = Features(
        splat(1),
        weakness,
        2 - fit.slope,
        fit.bend,
        np.sqrt(fit.variance) * weakness,
        np.sqrt(fit.sharpness),
        fit.aliasing,
        fit.fill,
        np.sqrt(position.error) * weakness,
        fit.off_chip,
        fit.contrast,
        1 - position.kept,
        np.sqrt(drift / variance),
        splat(0),
        *zero_record(Features)[FIRST_JOINT_FEATURE:],
    )
    return features, variance


@inlined
def joint_features(
    single: Features, variance: Lanes, fit: ImageTerms, sums: JointSums
) -> tuple[Features, Lanes]:
    """Extend `single_image_features` by the sums over the fit's images."""
    # What is left after taking away one image with the whole signal is due to the extra rates.
    extra = add_image(sums, fit, splat(-1))
    per_mean = 1 / fit.mean
    per_count = sums.covariance / sums.counts_variance
    # The images can share the same fitted counts in many ways, each with its own ΔC.
    sharing = np.fmax(sums.delta_c_variance - per_count * sums.covariance, 0)
    variance = variance + sharing + extra.images + extra.half_lit
    added = (
        extra.images * per_mean,
        extra.crowded * per_mean,
        extra.half_crowded * per_mean,
        extra.lit * per_mean,
        extra.half_lit * per_mean,
        extra.lit_and_crowded * per_mean,
        extra.floor_bias * per_count * per_mean,
        extra.crowded_floor_bias * per_count * per_mean,
        extra.floor_bias / fit.counts,
        sharing / variance,
        1 - per_count * fit.counts * per_mean / fit.slope,
    )
    return Features(*(single[:FIRST_JOINT_FEATURE] + added)), variance
