"""The emulator's inputs at a scene's target pixel. Nothing here reads `laws.json`."""

from typing import NamedTuple

import numpy as np

from scripts.calibration.scenes import CENTRE
from sensmap.calibration.choice import NONE
from sensmap.calibration.features import Features, joint_features, single_image_features
from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, splat, store
from sensmap.maps.kernel.blocks import load_block, plan_pixels
from sensmap.maps.kernel.discs import enter_segment, new_segment
from sensmap.maps.kernel.series import new_series, set_anchor, theory_at


class Uncorrected(NamedTuple):
    """Each has one row for each rate."""

    theory: np.ndarray  # μ₃ₚ
    slope: np.ndarray  # d ln μ₃ₚ / d ln S
    sigma: np.ndarray  # the first estimate, which the dispersion law multiplies
    features: np.ndarray


def uncorrected(field, rates):
    [(plan, _, ([y], [x]))] = plan_pixels(field, [CENTRE, CENTRE])
    block = load_block(field, plan, NONE)
    segment, left = new_segment(block), block.tiles[0, 0]
    start = x - (x - left) % WIDTH
    out = np.empty((len(rates), 3 + len(Features._fields), WIDTH), np.float32)
    log_rates = np.log(np.multiply(rates, block.exposure_unit))
    _evaluate(block, segment, new_series(segment), start, y, log_rates, out)
    values = out[..., x - start].astype(float)
    return Uncorrected(*values.T[:3], values[:, 3:])


@kernel
def _evaluate(block, segment, series, x, y, log_rates, out):
    enter_segment(block, segment, 0, x, y)
    is_joint = len(block.shares) > 1
    for rung in range(len(log_rates)):
        set_anchor(block, segment, series, splat(log_rates[rung]))
        at = theory_at(series, splat(0), is_joint)
        features, variance = single_image_features(at.fit, at.position)
        if is_joint:
            features, variance = joint_features(features, variance, at.fit, at.joint)
        store(out, rung, (at.fit.mean, np.fmax(at.fit.slope, 1), np.sqrt(variance)))
        store(out, (rung, 3), features)
