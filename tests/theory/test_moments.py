import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import kl_div

from sensmap import (
    SensmapError,
    conditional_mean,
    conditional_variance,
    dispersion_correction,
    mean_correction,
)
from sensmap.theory.moments import (
    FisherSums,
    add_pixel,
    amplitude_slopes,
    fit_amplitude,
    pixel_terms,
)

Y, X = np.mgrid[-7:8, -7:8]
PSF = np.exp(-(X**2 + Y**2) / 8) / (8 * np.pi)
GRADIENT = (X * PSF / 4, Y * PSF / 4)


def by_full_inverse(amplitude, b, weights, parameters):
    mu = b + amplitude * PSF
    scores = np.array([PSF, *(amplitude * g for g in GRADIENT)])[:parameters].reshape(
        parameters, -1
    )
    w2, log_ratio, mu = (weights**2).ravel(), np.log(mu / b).ravel(), mu.ravel()
    g, fisher = scores @ (w2 * log_ratio), (scores * w2 / mu) @ scores.T
    return 4 * (np.sum(w2 * mu * log_ratio**2) - g @ np.linalg.pinv(fisher) @ g)


@given(st.floats(-4, 2), st.floats(0, 3), st.integers(0, 99))
def test_moments_with_any_background_and_weights(log_b, log_amplitude, seed):
    rng = np.random.default_rng(seed)
    b, amplitude = 10**log_b * rng.lognormal(0, 0.5, PSF.shape), 10**log_amplitude
    weights = rng.random(PSF.shape) * (seed % 3 > X)
    mean = 2 * np.sum(weights * kl_div(b + amplitude * PSF, b))
    assert conditional_mean(amplitude, b, PSF, mask=weights) == pytest.approx(mean, rel=1e-6)
    for parameters in (1, 3):
        variance = conditional_variance(
            amplitude, b, PSF, gradient=GRADIENT, mask=weights, free_position=parameters == 3
        )
        assert variance == pytest.approx(by_full_inverse(amplitude, b, weights, parameters), 1e-4)


def test_variance_is_that_of_simulated_fits_of_a_bright_source():
    b, counts = 0.5, np.random.default_rng(1).poisson(0.5 + 300 * PSF, (4000, *PSF.shape))
    fitted = np.full(len(counts), 300.0)
    for _ in range(30):
        source = fitted[:, None, None] * PSF
        fitted = np.sum(counts * source / (b + source), axis=(1, 2)) / PSF.sum()
    delta_c = 2 * np.sum(counts * np.log1p(source / b) - source, axis=(1, 2))
    z = (delta_c - conditional_mean(fitted, b, PSF)) / np.sqrt(
        conditional_variance(fitted, b, PSF, free_position=False)
    )
    assert z.mean() == pytest.approx(0, abs=0.05)
    assert z.std() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    "mask", [(X == 0) & (Y == 0), (Y == 0) & (X >= 0) & (X < 2), Y == 0, (X == Y) & (X > -2)]
)
def test_a_singular_position_block_is_projected_by_its_pseudo_inverse(mask):
    variance = conditional_variance(20, 0.04, PSF, gradient=GRADIENT, mask=mask)
    assert variance == pytest.approx(by_full_inverse(20, 0.04, 1.0 * mask, 3), abs=1e-8)


def test_the_gradient_defaults_to_differences():
    expected = by_full_inverse(10, 0.04, 1.0 * (X < 2), 3)
    assert conditional_variance(10, 0.04, PSF, mask=X < 2) == pytest.approx(expected, rel=0.03)
    with pytest.raises(SensmapError, match="gradient"):
        conditional_variance(10, 0.04, PSF.ravel())
    with pytest.raises(SensmapError, match="background"):
        conditional_mean(10, 0, PSF)


def test_closed_forms_are_held_below_four_counts():
    assert mean_correction(32, 0.1) == pytest.approx(1.61 / 4)
    assert dispersion_correction(10, 0.1) == pytest.approx(0.89)
    for correction in (mean_correction, dispersion_correction):
        assert correction(0.0, 0.04) == correction(4, 0.04) != correction(4.1, 0.04)


@pytest.mark.parametrize("moment", [conditional_mean, conditional_variance])
def test_amplitudes_of_any_shape(moment):
    amplitudes = np.geomspace(0.5, 1e3, 300).reshape(3, 100)
    one_by_one = [[moment(each, 0.04, PSF) for each in row] for row in amplitudes]
    np.testing.assert_allclose(moment(amplitudes, 0.04, PSF), one_by_one, rtol=1e-9)
    assert moment([], 0.04, PSF).shape == (0,)
    with pytest.raises(SensmapError, match="amplitude"):
        moment([1, -1], 0.04, PSF)


@given(st.floats(-3, 1), st.floats(0.5, 2.5), st.integers(0, 3))
def test_the_slopes_in_amplitude_are_those_of_the_values(log_b, log_amplitude, edge):
    kept = edge >= X + 0.4 * Y

    def at(shift):
        u = 10 ** (log_amplitude - log_b) * np.exp(shift) * np.array([PSF, *GRADIENT])[:, kept]
        terms = add_pixel(
            FisherSums(*np.zeros(len(FisherSums._fields))), pixel_terms(10**log_b, *u)
        )
        sums = FisherSums(*np.sum(terms, axis=1))
        variance, block = fit_amplitude(sums)
        return np.hstack([variance, block]), np.hstack(amplitude_slopes(sums, block))

    np.testing.assert_allclose(at(0)[1], (at(1e-3)[0] - at(-1e-3)[0]) / 2e-3, rtol=1e-3, atol=1e-7)
