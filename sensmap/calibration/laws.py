"""The emulator of the reference fit: ten sparse polynomials, the laws, in 25 features.

Every coefficient and range is in `laws.json`, which `scripts/calibration/fit_laws.py` writes.
"""

import json
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

from sensmap.calibration.features import FIRST_JOINT_FEATURE, MOMENT_LAWS, TRUE_FLUX_LAWS, Features
from sensmap.compiled.jit import shared
from sensmap.compiled.polynomials import Polynomial, compile_polynomials

_SHIPPED = json.loads(files(__package__).joinpath("laws.json").read_text())


def _compile(names: Sequence[str], *, joint: bool) -> Callable[..., Any]:
    """Without `joint`, the terms that vanish for one image are left out."""
    polynomials = []
    for law in (_SHIPPED["laws"][name] for name in names):
        terms = {
            tuple(sorted(map(Features._fields.index, term.split()))): coefficient
            for term, coefficient in law["terms"].items()
        }
        kept = {term: c for term, c in terms.items() if joint or max(term) < FIRST_JOINT_FEATURE}
        polynomials.append(Polynomial(kept, law["range"]))
    # Beyond the measured range of a feature, a polynomial would run away.
    ranges = {Features._fields.index(name): ends for name, ends in _SHIPPED["features"].items()}
    return compile_polynomials(polynomials, ranges)


_single_moments, _joint_moments = (_compile(MOMENT_LAWS, joint=j) for j in (False, True))
_single_true_flux, _joint_true_flux = (_compile(TRUE_FLUX_LAWS, joint=j) for j in (False, True))


@shared
def moment_laws(features: Features, is_joint: bool) -> tuple:
    """R / μ₃ₚ, and the logarithm of the factor on σ."""
    return _joint_moments(features) if is_joint else _single_moments(features)


@shared
def true_flux_laws(features: Features, is_joint: bool) -> tuple:
    """The values of `TRUE_FLUX_LAWS`."""
    return _joint_true_flux(features) if is_joint else _single_true_flux(features)
