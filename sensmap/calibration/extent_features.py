"""The variables and the outputs of the emulator of the fit with a free core radius.

All are taken at the *base* rate, where the asymptotic theory just detects the source. With a cut on
the extent, that is where (T/μ₃ₚ)⁴ + (T_gain/G)⁴ = 1: G is what the true shape gains in ΔC over the
best point source, and each T a threshold.
"""

from typing import NamedTuple

import numpy as np

from sensmap.compiled.jit import inlined
from sensmap.compiled.lanes import Lanes


class ExtentFeatures(NamedTuple):
    """Those without a comment are the `Features` of that name, for the blurred PSF."""

    one: Lanes
    weakness: Lanes
    sparseness: Lanes
    bend: Lanes
    spread: Lanes
    sharpness: Lanes
    fill: Lanes
    off_chip: Lanes
    contrast: Lanes
    absorbed: Lanes
    drift: Lanes
    size: Lanes  # ln(core radius / 5 pixels)
    smallness: Lanes  # (1.5 pixels / core radius)²: the fit's lower bound
    largeness: Lanes  # (core radius / 20 pixels)²: its upper bound
    overflow: Lanes  # the share of the β model beyond the fit radius
    # These four are zero without a cut on the extent.
    balance: Lanes  # (T_gain/G)⁴: 0 where detection is the harder test, 1 where the extent is
    resolved: Lanes  # G / μ₃ₚ
    gain_weakness: Lanes  # 1 / √(1 + G)
    gain_sparseness: Lanes  # 2 − d ln G / d ln S
    extra: Lanes
    extra_half_crowded: Lanes
    extra_lit: Lanes
    floor_bias: Lanes
    floor_counts: Lanes
    sharing: Lanes
    dilution: Lanes


class Base(NamedTuple):
    """The Gaussian limit, which the laws correct."""

    log_rate: Lanes
    theory: Lanes  # μ₃ₚ
    slope: Lanes  # d ln μ₃ₚ / d ln S
    steepness: Lanes  # of the detection probability's probit in ln S
    noise: Lanes  # the probit of a detection with no source


FIRST_JOINT_FEATURE = ExtentFeatures._fields.index("extra")


@inlined
def _logistic(x: Lanes) -> Lanes:
    return 1 / (1 + np.exp(-x))


@inlined
def corrected(base: Base, laws: tuple) -> tuple:
    """The fields of a `maps.selection.Selection`, from the values of the laws in that order."""
    half = np.exp(laws[3] - laws[0])
    return (
        np.exp(base.log_rate + laws[0]),
        base.steepness * np.exp(laws[1]),
        laws[2],
        half,
        base.steepness * np.exp(laws[4]) / half,
        _logistic(laws[5]),
        base.noise + laws[6],
        np.exp(laws[7]) / np.sqrt(base.theory),
        _logistic(laws[8]),
        np.exp(laws[9]) / np.sqrt(base.theory),
        laws[10] / np.sqrt(base.theory),
    )
