import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Axis, Mesh
from sensmap.population.models import LDDE, NH_CLASSES, LuminosityModel, ldde
from sensmap.population.problem import Problem
from sensmap.population.products import Products


@given(st.integers(0, 1000), st.integers(1, 70), st.sampled_from([0, 5, 30, 120]))
def test_products_hold_over_more_decades_than_a_float32_has(seed, count, decades):
    rng = np.random.default_rng(seed)

    def spread(shape, filled):
        return 10 ** rng.uniform(-decades, decades, shape) * (rng.random(shape) < filled)

    matrix, vectors = spread((23, 40), 0.1), spread((count, 40), 0.95)
    matrix[5] = 0
    products = Products(sparse.csr_array(matrix))(vectors)
    np.testing.assert_allclose(products, matrix @ vectors.T, rtol=2e-6)


@pytest.mark.parametrize("nh_measured", [False, True])
@pytest.mark.parametrize("sources", [10, 1500])
@pytest.mark.parametrize(
    "model", [LDDE, LuminosityModel(lambda *a, **k: ldde(*a, **k), LDDE.bounds)]
)
def test_walkers_get_the_posterior_that_each_would_get_alone(model, sources, nh_measured):
    rng = np.random.default_rng(3)
    mesh = Mesh((Axis(np.linspace(41, 47, 25)), Axis(np.linspace(0, 5, 12)), NH_CLASSES))
    weights = sparse.csr_array(rng.random((sources, 900)) * (rng.random((sources, 900)) < 0.1))
    repeats = rng.integers(1, 4, sources) * 1.0
    data = Likelihood(weights, rng.random(900), 1e-9 * rng.random(sources), repeats, 3.0)
    problem = Problem(model.on_mesh(mesh, data, nh_measured=nh_measured, seed=0), data)
    points = rng.uniform(*problem.box, (40, len(problem.bounds)))
    alone = [problem.log_posterior(point) for point in points]
    np.testing.assert_allclose(problem.log_posteriors(points), alone, rtol=0, atol=1e-3)
