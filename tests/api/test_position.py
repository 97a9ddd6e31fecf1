"""One position's kernel and posteriors, against quadrature and against the reference fitter."""

import numpy as np
import pytest
from astropy import units as u
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid

import sensmap
from sensmap.maps.delta_c import delta_c_moments
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene
from sensmap.sky.frames import pixel_to_radec

X, Y = 12, 30
SHARES = [0.025, 0.16, 0.5, 0.84, 0.975]


@pytest.fixture(scope="module")
def result():
    field = sensmap.synthetic_pointing(size=48)
    return sensmap.sensitivity_map(
        field.background,
        exposure=field.exposure,
        percentiles=[10],
        completeness=[90],
        sources="none",
    )


@pytest.fixture(scope="module")
def here(result):
    return sensmap.probe_position(result, *pixel_to_radec(result.wcs, X, Y), slope=2.2)


def by_quadrature(here, likelihood, top=1e5):
    flux = np.geomspace(here.prior.faint_bound, top * here.limits["MEAN"], 30_000)
    below = cumulative_trapezoid(likelihood(flux) * flux**-2.2, flux, initial=0)
    return np.interp(SHARES, below / below[-1], flux)


def test_the_limits_are_those_of_the_map(result, here):
    assert here.limits == pytest.approx({k: v[Y, X] for k, v in result.flux.items()}, 2e-3, 0)
    assert here.pass_probability([here.limits["MEAN"], here.limits["P10"]]) == pytest.approx(
        [0.5, 0.9], abs=0.005
    )
    assert here.detection_probability(here.limits["C90"]) == pytest.approx(0.9, abs=1e-3)
    assert (here.quantity, here.dof, round(here.threshold, 2)) == ("FLUX", 3, 14.34)


def test_the_kernel_follows_the_exact_moments(result, here):
    flux = here.limits["MEAN"] * np.geomspace(0.4, 1e4, 41)
    setup = result.setup
    exact = delta_c_moments(
        setup.observation.field, [(X, Y)], flux * result.rate_per_flux, setup.calibration
    )
    mean, sigma = here.delta_c_moments(flux)
    assert np.max(abs(mean - exact.mean[0]) / sigma) < 0.2
    assert np.max((abs(mean - exact.mean[0]) / sigma)[flux < 30 * flux[0]]) < 0.05
    np.testing.assert_allclose(sigma, exact.sigma[0], rtol=0.12)


@pytest.mark.parametrize("factor", [0.85, 1, 1.2])
def test_the_kernel_above_the_threshold_is_the_pass_probability(here, factor):
    flux, delta_c = factor * here.limits["MEAN"], np.linspace(here.threshold, 60, 2000)
    passed = trapezoid(here.delta_c_density(delta_c, flux), delta_c)
    assert passed == pytest.approx(here.pass_probability(flux), abs=0.01)


@given(factor=st.floats(0, 30))
def test_the_measurement_model_adds_up_to_the_detection_probability(here, factor):
    true, fitted = factor * here.limits["MEAN"], np.linspace(0, 60, 6000) * here.limits["MEAN"]
    total = trapezoid(here.measurement_density(fitted, true), fitted)
    assert total == pytest.approx(here.detection_probability(true), rel=0.03)


@pytest.mark.parametrize("factor", [0.7, 1.5])
def test_the_measurement_model_matches_the_fitter(result, here, factor):
    true, scene = factor * here.limits["MEAN"], Scene.at(result.setup.observation.field, X, Y)
    fits = inject_and_fit(scene, np.full(12_000, true * result.rate_per_flux), seed=3)
    found = fits.rate[fits.delta_c >= here.threshold] / result.rate_per_flux
    fitted = np.linspace(0, 8, 400) * here.limits["MEAN"]
    model = cumulative_trapezoid(here.measurement_density(fitted, true), fitted, initial=0)
    assert np.max(abs(np.searchsorted(np.sort(found), fitted) / 12_000 - model)) < 0.03


@pytest.mark.parametrize("detml", [3, 6, 40, 2000])
def test_the_posterior_given_detml(here, detml):
    delta_c = sensmap.delta_c_from_detml(detml)
    exact = by_quadrature(here, lambda s: stats.norm.pdf(delta_c, *here.delta_c_moments(s)), 1e3)
    np.testing.assert_allclose(here.fitted_given_detml(detml).quantile(SHARES), exact, rtol=1e-3)


@pytest.mark.parametrize("factor", [0.8, 1, 3, 50])
def test_the_posterior_of_the_true_flux(here, factor):
    fitted = factor * here.limits["MEAN"]
    posterior = here.true_given_fitted(fitted)
    exact = by_quadrature(here, lambda true: here.measurement_density(fitted, true), 1e3)
    np.testing.assert_allclose(posterior.quantile(SHARES), exact, rtol=2e-3)
    assert posterior.median < fitted
    inside = np.linspace(*posterior.interval(0.9), 500)
    assert trapezoid(posterior.density(inside), inside) == pytest.approx(0.9, abs=2e-3)


def test_the_density_of_detected_amplitudes(here):
    posterior = here.fitted_given_pass()
    exact = by_quadrature(here, here.pass_probability)
    np.testing.assert_allclose(posterior.quantile(SHARES), exact, rtol=2e-3)
    # Well above the limit every source passes, and what is left is the prior.
    faint, bright = posterior.density(np.array([10, 100]) * here.limits["MEAN"])
    assert faint / bright == pytest.approx(10**2.2, rel=1e-3)


def test_bad_questions_are_refused(result, here):
    with pytest.raises(sensmap.SensmapError, match="no limit at"):
        sensmap.probe_position(result, 10, 10)
    with pytest.raises(sensmap.SensmapError, match="not negative"):
        here.pass_probability(-1)
    with pytest.raises(sensmap.SensmapError, match="between 0 and 1"):
        here.fitted_given_pass().quantile(68)
    flat = sensmap.probe_position(result, *pixel_to_radec(result.wcs, X, Y), slope=1)
    with pytest.raises(sensmap.SensmapError, match="too flat"):
        flat.fitted_given_pass()


def test_amplitudes_may_come_with_a_unit(here):
    plain = 2 * here.limits["MEAN"]
    given = plain / 1000 * u.W / u.m**2
    for method in (here.pass_probability, here.detection_probability, here.delta_c_moments):
        assert method(given) == pytest.approx(method(plain))
    posterior = here.true_given_fitted(given)
    assert posterior.density(given) == pytest.approx(here.true_given_fitted(plain).density(plain))
