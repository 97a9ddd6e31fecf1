"""The emulator of the reference fit: ten sparse polynomials, the laws, in 25 features.

Every coefficient and range is in `laws.json`, which `scripts/calibration/fit_laws.py` writes.
"""

import json
from importlib.resources import files

from sensmap.calibration.features import FIRST_JOINT_FEATURE, MOMENT_LAWS, TRUE_FLUX_LAWS, Features
from sensmap.compiled.jit import shared
from sensmap.compiled.polynomials import compile_table

_SHIPPED = json.loads(files(__package__).joinpath("laws.json").read_text())
_SINGLE, _JOINT = Features._fields[:FIRST_JOINT_FEATURE], Features._fields
_single_moments = compile_table(_SHIPPED, MOMENT_LAWS, _SINGLE)
_joint_moments = compile_table(_SHIPPED, MOMENT_LAWS, _JOINT)
_single_true_flux = compile_table(_SHIPPED, TRUE_FLUX_LAWS, _SINGLE)
_joint_true_flux = compile_table(_SHIPPED, TRUE_FLUX_LAWS, _JOINT)


@shared
def moment_laws(features: Features, is_joint: bool) -> tuple:
    """R / μ₃ₚ, and the logarithm of the factor on σ."""
    return _joint_moments(features) if is_joint else _single_moments(features)


@shared
def true_flux_laws(features: Features, is_joint: bool) -> tuple:
    """The values of `TRUE_FLUX_LAWS`."""
    return _joint_true_flux(features) if is_joint else _single_true_flux(features)
