"""The mean and variance of ΔC at a fitted amplitude (Huang et al.).

With s the source's counts in a pixel, μ = b + s and L = ln(μ/b):

    μ₃ₚ = 2 Σ (μL − s)        σ² = 4 [Σ μL² − gᵀI⁻¹g]

The small functions here serve both the public float64 ones and the map kernel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes
from sensmap.errors import SensmapError

TINY = 1e-30
# An eigenvalue of the position block this far below its trace is rounding, not information.
_SINGULAR = 1e-5
_TERMS_AT_ONCE = 8192


class PixelTerms(NamedTuple):
    """One pixel of a disc. With u = s/b, `ux` and `uy` are u's derivatives in the position."""

    b: Lanes
    u: Lanes
    ux: Lanes
    uy: Lanes
    log_ratio: Lanes  # L
    inverse: Lanes  # b/μ


class FisherSums(NamedTuple):
    """Sums over a disc: six each of order 0, 1 and 2 in s′, the derivative in x or y.

    `source_spread` and the skews give the slopes of the others in ln(amplitude).
    """

    mean: Lanes  # 2 Σ (μL − s)
    spread: Lanes  # Σ μL²
    score: Lanes  # g_S = Σ sL
    information: Lanes  # I_SS = Σ s²/μ
    source_spread: Lanes  # Σ sL²
    skew: Lanes  # Σ s³/μ²

    score_x: Lanes  # Σ s′L
    score_y: Lanes
    cross_x: Lanes  # H = Σ s′s/μ
    cross_y: Lanes
    skew_x: Lanes  # Σ s′s²/μ²
    skew_y: Lanes

    position_xx: Lanes  # K = Σ s′s′/μ
    position_xy: Lanes
    position_yy: Lanes
    skew_xx: Lanes  # Σ s′s′s/μ²
    skew_xy: Lanes
    skew_yy: Lanes


class PositionBlock(NamedTuple):
    """The position's score and information once the amplitude is fitted. Images add up."""

    score_x: Lanes
    score_y: Lanes
    xx: Lanes
    xy: Lanes
    yy: Lanes


@inlined
def _mean_term(b: Lanes, u: Lanes, log_ratio: Lanes) -> Lanes:
    """2(μL − s), with u = s/b."""
    return (b + b) * (u * log_ratio + (log_ratio - u))


@inlined
def pixel_terms(b: Lanes, u: Lanes, ux: Lanes, uy: Lanes) -> PixelTerms:
    return PixelTerms(b, u, ux, uy, np.log1p(u), 1 / (1 + u))


@inlined
def add_pixel(sums: FisherSums, pixel: PixelTerms) -> FisherSums:
    b, u, ux, uy, log_ratio, inverse = pixel
    s, sx, sy = b * u, b * ux, b * uy
    source_share = u * inverse
    score, information = s * log_ratio, s * source_share
    cross_x, cross_y, vx, vy = sx * source_share, sy * source_share, ux * inverse, uy * inverse
    return FisherSums(
        sums.mean + _mean_term(b, u, log_ratio),
        sums.spread + (b * log_ratio + score) * log_ratio,
        sums.score + score,
        sums.information + information,
        sums.source_spread + score * log_ratio,
        sums.skew + information * source_share,
        sums.score_x + sx * log_ratio,
        sums.score_y + sy * log_ratio,
        sums.cross_x + cross_x,
        sums.cross_y + cross_y,
        sums.skew_x + cross_x * source_share,
        sums.skew_y + cross_y * source_share,
        sums.position_xx + sx * vx,
        sums.position_xy + sx * vy,
        sums.position_yy + sy * vy,
        sums.skew_xx + cross_x * vx,
        sums.skew_xy + cross_x * vy,
        sums.skew_yy + cross_y * vy,
    )


@shared
def fit_amplitude(sums: FisherSums) -> tuple[Lanes, PositionBlock]:
    """Project out the amplitude: the variance that is left, and the Schur complement."""
    inverse = 1 / np.fmax(sums.information, TINY)
    along_score, along_x = sums.score * inverse, sums.cross_x * inverse
    block = PositionBlock(
        sums.score_x - sums.cross_x * along_score,
        sums.score_y - sums.cross_y * along_score,
        sums.position_xx - sums.cross_x * along_x,
        sums.position_xy - sums.cross_y * along_x,
        sums.position_yy - sums.cross_y * inverse * sums.cross_y,
    )
    return 4 * np.fmax(sums.spread - sums.score * along_score, 0), block


@shared
def amplitude_slopes(sums: FisherSums, block: PositionBlock) -> tuple[Lanes, PositionBlock]:
    """The derivatives in ln(amplitude) of what `fit_amplitude` returned."""
    inverse = 1 / np.fmax(sums.information, TINY)
    along_score = sums.score * inverse
    along_x, along_y = sums.cross_x * inverse, sums.cross_y * inverse
    skew_x, skew_y = sums.skew_x - along_x * sums.skew, sums.skew_y - along_y * sums.skew
    slopes = PositionBlock(
        block.score_x + along_score * skew_x,
        block.score_y + along_score * skew_y,
        2 * block.xx - sums.skew_xx + along_x * (sums.skew_x + skew_x),
        2 * block.xy - sums.skew_xy + along_x * sums.skew_y + along_y * skew_x,
        2 * block.yy - sums.skew_yy + along_y * (sums.skew_y + skew_y),
    )
    return 4 * (sums.source_spread - along_score * along_score * sums.skew), slopes


@shared
def position_variance(block: PositionBlock, x: Lanes, y: Lanes) -> Lanes:
    """(x, y) K⁺ (x, y)ᵀ. The pseudo-inverse keeps a disc of a few pixels finite."""
    # Eliminating the better-measured coordinate first makes the second pivot the small one.
    x_first = block.xx > block.yy
    pivot = np.fmax(np.fmax(block.xx, block.yy), TINY)
    first: Lanes = np.where(x_first, x, y)
    second: Lanes = np.where(x_first, y, x)
    tilt = block.xy / pivot
    rest = np.fmin(block.xx, block.yy) - tilt * block.xy
    across = second - tilt * first
    kept = np.where(rest > _SINGULAR * pivot, across * across / np.fmax(rest, TINY), 0)
    return first * first / pivot + kept


@shared
def fit_position(variance: Lanes, block: PositionBlock) -> Lanes:
    """Project the position too out of the variance that `fit_amplitude` left."""
    return np.fmax(variance - 4 * position_variance(block, block.score_x, block.score_y), 0)


def conditional_mean(
    amplitude: ArrayLike, background: ArrayLike, psf: ArrayLike, *, mask: ArrayLike = 1
) -> NDArray[np.float64]:
    """μ₃ₚ, the expected ΔC of a source that is fitted at `amplitude`.

    Parameters
    ----------
    amplitude
        Total counts of the source; a number or an array.
    background
        Counts per pixel; a number, or an array shaped as `psf`.
    psf
        The fraction of the source's flux in each pixel. It is used as given.
    mask
        The weight of each pixel in the fit: 0 or 1, or a fraction.

    Examples
    --------
    >>> round(float(conditional_mean(10, 1.0, [0.5, 0.25])), 4)
    15.2705
    """
    weights, b, p = _fitted_pixels(mask, background, psf)

    def mean(amplitudes: NDArray) -> NDArray:
        u = amplitudes * (p / b)
        return _mean_term(b, u, np.log1p(u)) @ weights

    return _for_each(amplitude, mean, len(b))


def conditional_variance(
    amplitude: ArrayLike,
    background: ArrayLike,
    psf: ArrayLike,
    *,
    gradient: tuple[ArrayLike, ArrayLike] | None = None,
    mask: ArrayLike = 1,
    free_position: bool = True,
) -> NDArray[np.float64]:
    """The Fisher-projected variance of ΔC for a source that is fitted at `amplitude`.

    The parameters are those of `conditional_mean`, and:

    Parameters
    ----------
    gradient
        The derivatives of `psf` in x and y. By default, differences of the PSF image.
    mask
        Weights enter squared, in the Poisson variance and in the scores alike.
    free_position
        False gives the variance of a fit of the amplitude alone.
    """
    if not free_position:
        gradient = (0, 0)
    elif gradient is None:
        if np.ndim(psf) != 2 or min(np.shape(psf)) < 2:
            raise SensmapError("psf must be an image, unless its gradient is given")
        along_y, along_x = np.gradient(np.asarray(psf, float))
        gradient = (along_x, along_y)
    weights, b, *stamps = _fitted_pixels(mask, background, psf, *gradient)
    nothing, squared = FisherSums(*[0.0] * len(FisherSums._fields)), weights**2

    def variance(amplitudes: NDArray) -> NDArray:
        pixels = pixel_terms(b, *(amplitudes * (stamp / b) for stamp in stamps))
        terms = add_pixel(nothing, pixels)
        return fit_position(*fit_amplitude(FisherSums(*(term @ squared for term in terms))))

    return _for_each(amplitude, variance, len(b))


def _fitted_pixels(mask: ArrayLike, background: ArrayLike, *stamps: ArrayLike) -> list[NDArray]:
    """The same arrays, flat and without the pixels that have no weight."""
    arrays = np.broadcast_arrays(*(np.asarray(a, float) for a in (mask, background, *stamps)))
    fitted = [array[arrays[0] > 0] for array in arrays]
    if not np.all(fitted[1] > 0):
        raise SensmapError("the background must be positive")
    return fitted


def _for_each(amplitude: ArrayLike, function: Callable, pixels: int) -> NDArray[np.float64]:
    """A function of a column of amplitudes, taken so few at a time that its terms stay in cache."""
    column = np.asarray(amplitude, float).reshape(-1, 1)
    if np.any(column < 0):
        raise SensmapError("the amplitude must not be negative")
    parts = np.array_split(column, len(column) * pixels // _TERMS_AT_ONCE + 1)
    return np.concatenate([function(part) for part in parts]).reshape(np.shape(amplitude))[()]
