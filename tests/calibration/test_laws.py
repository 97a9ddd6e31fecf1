import numba
import numpy as np
import pytest

from sensmap.calibration.features import FIRST_JOINT_FEATURE, MOMENT_LAWS, TRUE_FLUX_LAWS, Features
from sensmap.calibration.laws import moment_laws, true_flux_laws
from sensmap.compiled.lanes import WIDTH, load_record, store
from tests.calibration.twin import SHIPPED, evaluate_law


@numba.njit
def evaluate(features, is_joint, out):
    store(out, 0, moment_laws(load_record(features, 0, Features), is_joint))
    store(out, 2, true_flux_laws(load_record(features, 0, Features), is_joint))


@pytest.mark.parametrize("is_joint", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_laws_are_the_tabulated_terms(is_joint, seed):
    low, high = np.array([SHIPPED["features"][name] for name in Features._fields]).T[..., None]
    # Small features are typical. Some lie beyond the ranges, where they must be held.
    shares = np.random.default_rng(seed).uniform(-0.05, 1.1, (len(low), WIDTH)) ** 3
    features = np.float32(low + (high - low) * shares)
    named = dict(zip(Features._fields, features, strict=True))
    named |= dict.fromkeys(() if is_joint else Features._fields[FIRST_JOINT_FEATURE:], 0 * low[0])
    out = np.empty((len(MOMENT_LAWS + TRUE_FLUX_LAWS), WIDTH), np.float32)
    evaluate(features, is_joint, out)
    for name, found in zip(MOMENT_LAWS + TRUE_FLUX_LAWS, out, strict=True):
        np.testing.assert_allclose(found, evaluate_law(SHIPPED, name, named), rtol=1e-4, atol=1e-4)
