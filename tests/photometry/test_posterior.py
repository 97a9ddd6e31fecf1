"""The posterior against plain quadrature, and against Kraft, Burrows and Nousek's closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gamma

from sensmap.photometry.evidence import Evidence
from tests.photometry.reference import plain_estimate


def evidence(counts, gain, background):
    """Of arrays of shape (position, pixel)."""
    place, pixel = np.nonzero(counts)
    contrast = np.broadcast_to(gain / background, counts.shape)[place, pixel]
    caught = np.broadcast_to(gain, counts.shape).sum(axis=1)
    return Evidence(
        place.astype("i4"), counts[place, pixel].astype("f4"), contrast.astype("f4"), caught
    )


@given(
    st.floats(-5, 3),
    st.floats(-1, 5),
    st.sampled_from([0.5, 0.9, 0.9987, 1 - 3e-7]),
    st.integers(0, 99),
)
def test_any_background_and_source_match_quadrature(log_background, log_source, confidence, seed):
    random = np.random.default_rng(seed)
    gain = 0.07 * (1 + np.arange(300) / 8) ** -1.6
    background = 10**log_background * random.lognormal(0, 0.5, 300)
    counts = random.poisson(background + gain * 10**log_source * np.array([[0], [0.1], [1]]))
    found = np.array(evidence(counts, gain, background).solve(confidence))
    for own, values in zip(counts, found.T, strict=True):
        upper, best, low, high, delta_c = plain_estimate(own, gain, background, confidence)
        assert values[0] == pytest.approx(upper, rel=2e-3)
        assert values[1:4] == pytest.approx([best, low, high], rel=1e-4, abs=5e-3 * (high - low))
        assert values[4] == pytest.approx(delta_c, rel=1e-3, abs=5e-3)


@pytest.mark.parametrize("background", [1e-9, 0.01, 1, 30, 1e4])
def test_one_pixel_is_a_truncated_gamma_law(background):
    counts = (
        np.round(background + np.sqrt(background) * np.array([-1, 0, 3]) + [[0], [1], [40]])
        .ravel()
        .clip(0)
    )
    found = evidence(counts[:, None], np.ones(1), background).solve(0.9987).upper
    exact = gamma.isf(0.0013 * gamma.sf(background, counts + 1), counts + 1) - background
    np.testing.assert_allclose(found, exact, rtol=1e-3)


def test_no_counts_and_no_data():
    found = evidence(np.zeros((2, 1)), np.array([[2.0], [0]]), 1.0).solve(0.99)
    assert found.upper[0] == pytest.approx(-np.log(0.01) / 2, rel=2e-4)
    assert (found.best[0], found.low[0], found.delta_c[0]) == (0, 0, 0)
    assert found.high[0] == pytest.approx(0.25, rel=1e-4)
    assert np.isnan(np.array(found)[:, 1]).all()
