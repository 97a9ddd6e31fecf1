"""The mean and σ of ΔC, as a calibration's rules correct them."""

from typing import NamedTuple

import numpy as np

from sensmap.calibration.choice import FROM_FORMULA, FROM_GRID, FROM_LAW, FROM_LAW_AND_LEFTOVER
from sensmap.calibration.features import joint_features, single_image_features
from sensmap.calibration.laws import moment_laws
from sensmap.compiled.jit import shared
from sensmap.compiled.lanes import Lanes, clip, splat, store
from sensmap.maps.kernel.series import Series, theory_at
from sensmap.theory.corrections import dispersion_correction, mean_correction

# The closed forms are linear in log b, and stop making sense far outside any real background.
_FORMULA_BACKGROUNDS = (1e-6, 1e5)


class Moments(NamedTuple):
    """ΔC at one fitted amplitude."""

    theory: Lanes  # μ₃ₚ
    slope: Lanes  # d ln μ₃ₚ / d ln S
    residual: Lanes  # R
    sigma: Lanes


@shared
def moments_at(series: Series, rules: tuple[int, int], shift: Lanes) -> Moments:
    """The moments at e^`shift` times the anchor, under the `rules` for R and for σ."""
    mean_rule, dispersion_rule = rules
    uses_laws, is_joint = dispersion_rule == FROM_LAW, len(series.discs) > 1
    fit, position, joint, grid_value, background = theory_at(series, shift, is_joint and uses_laws)
    residual = excess = splat(0)
    sigma = np.sqrt(fit.variance * position.kept)
    background = clip(background, *_FORMULA_BACKGROUNDS)
    if uses_laws:
        features, variance = single_image_features(fit, position)
        if is_joint:
            features, variance = joint_features(features, variance, fit, joint)
        store(series.features, 0, features)
        excess, log_factor = moment_laws(features, is_joint)
        sigma = np.sqrt(variance) * np.exp(log_factor)
    if dispersion_rule == FROM_FORMULA:
        sigma = sigma * dispersion_correction(fit.counts, background)
    if mean_rule in (FROM_LAW, FROM_LAW_AND_LEFTOVER):
        residual = fit.mean * excess
        if mean_rule == FROM_LAW_AND_LEFTOVER:
            residual += grid_value * sigma
    elif mean_rule == FROM_FORMULA:
        residual = mean_correction(fit.counts, background)
    elif mean_rule == FROM_GRID:
        residual = grid_value
    return Moments(fit.mean, np.fmax(fit.slope, 1), residual, sigma)
