"""The measured laws: short polynomials in the features, fitted by `scripts/calibration`."""

import json
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.features import FIRST_JOINT_FEATURE, Features
from sensmap.compiled.jit import shared
from sensmap.compiled.lanes import Lanes, clip, load, splat, store

LAWS = (
    "residual",
    "dispersion",
    "half",
    "steepness",
    "widening",
    "noise",
    "scatter",
    "scatter_growth",
    "search_bias",
    "floor_bias",
)
RESIDUAL, DISPERSION, FIRST_TRUE_FLUX_LAW = range(3)
MAX_DEGREE = 4


class Laws(NamedTuple):
    """Polynomials as arrays. Each row of `factors` names the features that a term multiplies."""

    factors: NDArray[np.uint32]
    coefficients: NDArray[np.float32]
    starts: NDArray[np.int64]  # of each law's terms
    feature_ranges: NDArray[np.float32]
    value_ranges: NDArray[np.float32]


def parse_laws(description: dict[str, Any], *, joint: bool) -> Laws:
    """Laws from their JSON form. Without `joint`, terms that vanish for one image are left out."""
    factors, coefficients, starts = [], [], [0]
    for name in LAWS:
        for term, coefficient in description["laws"][name]["terms"].items():
            indices = [Features._fields.index(factor) for factor in term.split()]
            if joint or max(indices) < FIRST_JOINT_FEATURE:
                factors.append(indices + [0] * (MAX_DEGREE - len(indices)))
                coefficients.append(coefficient)
        starts.append(len(factors))
    return Laws(
        np.array(factors, np.uint32).reshape(-1, MAX_DEGREE),
        np.array(coefficients, np.float32),
        np.array(starts),
        np.array([description["features"][name] for name in Features._fields], np.float32),
        np.array([description["laws"][name]["range"] for name in LAWS], np.float32),
    )


@cache
def shipped_laws(*, joint: bool) -> Laws:
    return parse_laws(json.loads(files(__package__).joinpath("laws.json").read_text()), joint=joint)


@shared
def hold_features(laws: Laws, features: NDArray) -> None:
    """Hold the features at the ends of the measured range, where a polynomial would run away."""
    for index in range(len(features)):
        low, high = laws.feature_ranges[index, 0], laws.feature_ranges[index, 1]
        store(features, index, clip(load(features, index), low, high))


@shared
def evaluate_law(laws: Laws, law: int, features: NDArray) -> Lanes:
    value = splat(0)
    for term in range(laws.starts[law], laws.starts[law + 1]):
        product = splat(laws.coefficients[term])
        for factor in range(MAX_DEGREE):
            product = product * load(features, laws.factors[term, factor])
        value = value + product
    return clip(value, laws.value_ranges[law, 0], laws.value_ranges[law, 1])
