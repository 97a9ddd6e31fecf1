import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import gammaln
from scipy.stats import chi2

from sensmap import SensmapError, delta_c_from_detml, detml_from_delta_c


def test_published_thresholds():
    expected = [14.338539, 18.570072, 22.755959]
    np.testing.assert_allclose(delta_c_from_detml([6, 8, 10]), expected, atol=1e-6)
    assert delta_c_from_detml(6, 5) == pytest.approx(18.406, abs=1e-3)
    assert delta_c_from_detml(6, 17) == pytest.approx(37.973, abs=1e-3)


@pytest.mark.parametrize("dof", [1, 2, 3, 4, 17, 200])
def test_agrees_with_scipy_where_that_works(dof):
    delta_c = np.geomspace(1e-3 * dof**2, 1350, 200)
    # An older scipy's logsf loses its digits where the survival function is near 1.
    below = np.minimum(chi2.cdf(delta_c, dof), 0.5)
    expected = np.where(below < 0.5, -np.log1p(-below), -chi2.logsf(delta_c, dof))
    np.testing.assert_allclose(detml_from_delta_c(delta_c, dof), expected, 1e-8)


@pytest.mark.parametrize("dof", [3, 4, 17])
@pytest.mark.parametrize("delta_c", [1600, 1e4, 3e5])
def test_right_where_the_probability_underflows(dof, delta_c):
    shape, x = dof / 2, delta_c / 2
    tail, _ = quad(lambda t: (1 + t / x) ** (shape - 1) * np.exp(-t), 0, np.inf)
    detml = x - (shape - 1) * np.log(x) + gammaln(shape) - np.log(tail)
    assert detml_from_delta_c(delta_c, dof) == pytest.approx(detml, rel=1e-10)
    assert delta_c_from_detml(detml, dof) == pytest.approx(delta_c, rel=1e-10)


@given(st.floats(-8, 6), st.integers(1, 257))
def test_round_trip(log_detml, dof):
    detml = 10**log_detml
    assert detml_from_delta_c(delta_c_from_detml(detml, dof), dof) == pytest.approx(detml, rel=1e-7)


def test_zero_and_nan_pass_through_and_nonsense_is_refused():
    for convert in (delta_c_from_detml, detml_from_delta_c):
        np.testing.assert_array_equal(convert([0, np.nan]), [0, np.nan])
        for arguments in [(-1,), (np.inf,), (6, 0), (6, 2.5)]:
            with pytest.raises(SensmapError):
                convert(*arguments)
