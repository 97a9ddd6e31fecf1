"""The variables of the emulator, which stands in for the reference fit.

They describe a pixel's response at one amplitude, with no reference to a camera, band or pixel
scale, which is why one emulator serves any PSF. Background and threshold enter through μ₃ₚ and its
slope.

Each constant is marked *derived* or *chosen*. A chosen one only shapes a variable or a first
estimate: the emulator was fitted with it in place, so changing it calls for a new fit.
"""

from typing import NamedTuple

import numpy as np

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes, splat
from sensmap.theory.moments import TINY

# Derived: the variance, in pixel² on each axis, of a source that lies anywhere within its pixel.
_PIXEL_VARIANCE = 1 / 12
# Chosen: across a pixel, ΔC scatters by μ₃ₚ (floor + gain × aliasing) (slope − knee). If Σp² fell
# as a cosine along each axis, the gain would be exactly ¼.
_PHASE_FLOOR, _PHASE_GAIN, _PHASE_KNEE = 0.001, 0.25, 0.8
# Derived: a normal variable z σ above zero gains σ [φ(z) − z Φ(−z)] when it is cut off there, which
# is σ φ(0) exp(−√(π/2) z − (π/4 − ½) z²) to second order. These are those three numbers, rounded.
_FLOOR_AT_ZERO, _FLOOR_DECAY, _FLOOR_BEND = 0.4, 1.25, 0.3
# Chosen: keeps an amplitude's error finite where the expansion of μ₃ₚ's curvature reaches zero.
_LEAST_CURVATURE = 0.02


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
    """Sums over the images of a fit that tell how its free rates scatter.

    For each image, c = crowding / (crowding + 1) says whether its background is Gaussian, and
    l = μ₃ₚ / (μ₃ₚ + 1) whether it sees the source.
    """

    images: Lanes  # Σ 1
    crowded: Lanes  # Σ c
    half_crowded: Lanes  # Σ √c
    lit: Lanes  # Σ l
    half_lit: Lanes  # Σ √l
    lit_and_crowded: Lanes  # Σ l c
    counts_variance: Lanes  # Σ σ_S²
    covariance: Lanes  # Σ σ_S² dμ₃ₚ/dS, of fitted counts and ΔC
    delta_c_variance: Lanes  # Σ σ_S² (dμ₃ₚ/dS)²
    floor_bias: Lanes  # Σ f, the counts gained because no rate can be negative
    crowded_floor_bias: Lanes  # Σ f c


class Features(NamedTuple):
    """The emulator's variables, all pure numbers.

    Those from `extra` on vanish for a single image. In them, Δ is a `JointSums` term less what one
    image with the whole signal would give, and k = dΔC/dS is `covariance` / `counts_variance`.
    """

    one: Lanes  # 1, for the constant term
    weakness: Lanes  # 1 / √μ₃ₚ, the small parameter of the asymptotic theory
    sparseness: Lanes  # 2 − slope: 0 where the background rules, 1 where there is none
    bend: Lanes  # d slope / d ln S
    spread: Lanes  # σ / √μ₃ₚ, with the amplitude alone fitted
    sharpness: Lanes  # √(Σ|∇p|² / Σp²): a pixel over the PSF's width
    aliasing: Lanes  # the share of Σp² lost when the source moves to a pixel's corner
    fill: Lanes  # the PSF's effective radius, Σp / √(π Σp²), over the disc's
    wander: Lanes  # the rms error of the fitted position, in pixels
    off_chip: Lanes  # the share of the disc's Σp that unusable pixels take
    contrast: Lanes  # ln(exposure weighted by p² / exposure weighted by p)
    absorbed: Lanes  # the share of the variance of ΔC that the position's fit takes
    drift: Lanes  # the share of σ due to ΔC differing between the places where the fit may end
    excess: Lanes  # R / μ₃ₚ. Only the true-flux laws use it, once R is known
    extra: Lanes  # Δ images / μ₃ₚ
    extra_crowded: Lanes  # Δ crowded / μ₃ₚ
    extra_half_crowded: Lanes  # Δ half_crowded / μ₃ₚ
    extra_lit: Lanes  # Δ lit / μ₃ₚ
    extra_half_lit: Lanes  # Δ half_lit / μ₃ₚ
    extra_lit_and_crowded: Lanes  # Δ lit_and_crowded / μ₃ₚ
    floor_bias: Lanes  # k Δ floor_bias / μ₃ₚ: the ΔC that the gained counts seem to promise
    crowded_floor_bias: Lanes  # k Δ crowded_floor_bias / μ₃ₚ
    floor_counts: Lanes  # Δ floor_bias / S
    sharing: Lanes  # the share of the variance due to how the images split the fitted counts
    dilution: Lanes  # 1 − k / (dμ₃ₚ/dS): how far the noisiest images rule the fitted counts


#: The emulator's outputs. `theory.moments` gives ΔC's moments, which the first two correct; the
#: others correct the Gaussian limit of the `maps.selection.Selection` parameter of that name.
MOMENT_LAWS = ("residual", "dispersion")
DETECTION_LAWS = ("half", "steepness", "widening", "noise")
MEASUREMENT_LAWS = ("scatter", "scatter_growth", "search_bias", "floor_bias")
TRUE_FLUX_LAWS = DETECTION_LAWS + MEASUREMENT_LAWS

EXCESS = Features._fields.index("excess")
FIRST_JOINT_FEATURE = Features._fields.index("extra")


@shared
def add_image(sums: JointSums, image: ImageTerms, weight: Lanes) -> JointSums:
    """Add an image with a weight: 1, or 0 in lanes that it does not cover, or −1 to remove it."""
    crowded = image.crowding / (image.crowding + 1)
    lit = image.mean / (image.mean + 1)
    # (S/σ_S)² follows from the second derivative of μ₃ₚ.
    shape = np.fmax(image.slope * (image.slope - 1) + image.bend, _LEAST_CURVATURE) / 2
    significance = np.sqrt(np.fmax(image.mean * shape, TINY))
    counts_error = image.counts / significance
    delta_c_error = image.slope * image.mean / significance
    decay = significance * (_FLOOR_DECAY + _FLOOR_BEND * significance)
    floor_bias = _FLOOR_AT_ZERO * counts_error * np.exp(-decay)
    return JointSums(
        images=sums.images + weight,
        crowded=sums.crowded + weight * crowded,
        half_crowded=sums.half_crowded + weight * np.sqrt(crowded),
        lit=sums.lit + weight * lit,
        half_lit=sums.half_lit + weight * np.sqrt(lit),
        lit_and_crowded=sums.lit_and_crowded + weight * lit * crowded,
        counts_variance=sums.counts_variance + weight * counts_error * counts_error,
        covariance=sums.covariance + weight * counts_error * delta_c_error,
        delta_c_variance=sums.delta_c_variance + weight * delta_c_error * delta_c_error,
        floor_bias=sums.floor_bias + weight * floor_bias,
        crowded_floor_bias=sums.crowded_floor_bias + weight * floor_bias * crowded,
    )


@inlined
def single_image_features(fit: ImageTerms, position: PositionTerms) -> tuple[Features, Lanes]:
    """The features of a fit to one image, and a first estimate of its variance of ΔC."""
    weakness, zero = 1 / np.sqrt(fit.mean), splat(0)
    drift = fit.mean * (position.drift + fit.mean * position.gradient * _PIXEL_VARIANCE)
    phase_share = _PHASE_FLOOR + _PHASE_GAIN * np.fmax(fit.aliasing, 0)
    pixel_phase = fit.mean * phase_share * (fit.slope - _PHASE_KNEE)
    variance = fit.variance * position.kept + drift + pixel_phase * pixel_phase
    features = Features(
        one=splat(1),
        weakness=weakness,
        sparseness=2 - fit.slope,
        bend=fit.bend,
        spread=np.sqrt(fit.variance) * weakness,
        sharpness=np.sqrt(fit.sharpness),
        aliasing=fit.aliasing,
        fill=fit.fill,
        wander=np.sqrt(position.error) * weakness,
        off_chip=fit.off_chip,
        contrast=fit.contrast,
        absorbed=1 - position.kept,
        drift=np.sqrt(drift / variance),
        excess=zero,
        extra=zero,
        extra_crowded=zero,
        extra_half_crowded=zero,
        extra_lit=zero,
        extra_half_lit=zero,
        extra_lit_and_crowded=zero,
        floor_bias=zero,
        crowded_floor_bias=zero,
        floor_counts=zero,
        sharing=zero,
        dilution=zero,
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
    # Chosen: each extra rate adds from 1 when unlit to 2, the variance of χ²₁, when lit.
    variance = variance + sharing + extra.images + extra.half_lit
    features = Features(
        one=single.one,
        weakness=single.weakness,
        sparseness=single.sparseness,
        bend=single.bend,
        spread=single.spread,
        sharpness=single.sharpness,
        aliasing=single.aliasing,
        fill=single.fill,
        wander=single.wander,
        off_chip=single.off_chip,
        contrast=single.contrast,
        absorbed=single.absorbed,
        drift=single.drift,
        excess=single.excess,
        extra=extra.images * per_mean,
        extra_crowded=extra.crowded * per_mean,
        extra_half_crowded=extra.half_crowded * per_mean,
        extra_lit=extra.lit * per_mean,
        extra_half_lit=extra.half_lit * per_mean,
        extra_lit_and_crowded=extra.lit_and_crowded * per_mean,
        floor_bias=extra.floor_bias * per_count * per_mean,
        crowded_floor_bias=extra.crowded_floor_bias * per_count * per_mean,
        floor_counts=extra.floor_bias / fit.counts,
        sharing=sharing / variance,
        dilution=1 - per_count * fit.counts * per_mean / fit.slope,
    )
    return features, variance
