import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

from sensmap.population.counts import poisson_interval
from sensmap.population.fitting import best_fit
from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Axis, Mesh, cells
from sensmap.population.problem import Model, Problem
from sensmap.population.sampling import sample_posterior, with_errors


@given(st.floats(0, 3), st.floats(-1, 1), st.floats(0.01, 3.99))
def test_the_mesh_reproduces_a_function_that_is_linear_and_binned(x, y, third):
    mesh = Mesh((Axis(np.array([0, 0.5, 3])), Axis(np.linspace(-1, 1, 4)), cells(0, 4, 2)))
    a, b, c = np.meshgrid(*(axis.points for axis in mesh.axes), indexing="ij")
    [value] = mesh.interpolation(x, y, third) @ ((1 + 2 * a) * (3 - b) * c).ravel()
    assert value == pytest.approx((1 + 2 * x) * (3 - y) * (1 if third < 2 else 3))


@given(st.integers(0, 1000))
def test_the_likelihood_is_the_formula_and_the_cost_has_its_gradient(seed):
    rng = np.random.default_rng(seed)
    weights, exposure, noise = rng.random((6, 4)), rng.random(4), rng.random(6)
    likelihood = Likelihood(sparse.csr_array(weights), exposure, noise, np.arange(1.0, 7), 2.0)
    model = Model({"a": (0, 2), "b": (0, 2)}, lambda p: p[0] * np.arange(1, 5) ** p[1], None)
    problem, point = Problem(model, likelihood), rng.uniform(0.5, 1.5, 3)

    phi = model.density(point)
    terms = np.repeat(weights @ phi + point[2] * noise, range(1, 7))
    assert problem.log_likelihood(point) == pytest.approx(
        np.log(terms).sum() - exposure @ phi - point[2]
    )
    steps = 1e-5 * np.eye(3)
    slopes = [(problem.cost(point + h)[0] - problem.cost(point - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(problem.cost(point)[1], slopes, rtol=1e-4, atol=1e-4)


def test_one_poisson_mean_has_the_textbook_error_posterior_and_evidence():
    counts = Likelihood(sparse.csr_array(np.ones((1, 1))), np.ones(1), repeats=np.array([25.0]))
    fit = best_fit(Model({"mean": (1, 101)}, np.asarray, np.array([[60.0]])), counts)
    assert fit.parameters["mean"] == pytest.approx((25, 5), rel=0.02)

    state = np.random.get_state()[1].copy()  # noqa: NPY002
    sampled = sample_posterior(fit, live_points=150, seed=1)
    evidence, error = sampled.log_evidence
    assert evidence == pytest.approx(special.gammaln(26) - np.log(100), abs=3 * error)
    expected = stats.gamma(26).ppf([0.1587, 0.5, 0.8413])
    np.testing.assert_allclose(np.ravel(sampled.interval(np.ones((1, 1)))), expected, rtol=0.05)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize(("seen", "method"), [(3, "emcee"), (3000, "Laplace")])
def test_default_intervals_are_those_of_the_posterior_however_skewed(seen, method):
    counts = Likelihood(sparse.csr_array(np.ones((1, 1))), np.ones(1), repeats=np.array([seen]))
    fit = with_errors(best_fit(Model({"mean": (0.01, 1e4)}, np.asarray, np.array([[9.0]])), counts))
    low, high = stats.gamma(seen + 1).ppf([0.1587, 0.8413])
    assert fit.method == method
    np.testing.assert_allclose(np.ravel(fit.ranges), [low, seen, high], atol=0.2 * np.sqrt(seen))


def test_poisson_intervals_are_those_of_gehrels():
    counts = np.array([0.0, 1, 10])
    interval = poisson_interval(2 * counts, 4 * counts, np.full(3, 2.0))
    np.testing.assert_allclose(interval.low / 2, [0, 0.173, 6.891], atol=0.002)
    np.testing.assert_allclose(interval.high / 2, [1.841, 3.300, 14.27], atol=0.004)
