import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sensmap.population.mesh import Axis, Mesh, cells
from sensmap.population.spreading import SourcePoints, histogram, on_mesh, weight_within

MESH = Mesh((Axis(np.linspace(41, 47, 13)), Axis(np.geomspace(0.1, 5, 7)), cells(20, 26, 2)))


@given(st.integers(0, 10**6))
def test_the_sums_are_those_over_the_listed_samples(seed):
    rng = np.random.default_rng(seed)
    starts, shift_starts = np.cumsum(rng.integers(1, 6, (2, 6)) * (np.arange(6) > 0), axis=1)
    places = rng.uniform((40, 0.1, 20, 0), (48, 5, 26, 1), (starts[-1], 4)).T.copy()
    shifts = rng.uniform((-1, 0), (1, 1), (shift_starts[-1], 2)).T.copy()
    points = SourcePoints(starts, *places, shift_starts, *shifts)
    source, place, shift = np.transpose(
        [
            (source, place, shift)
            for source in range(5)
            for place in range(*starts[source : source + 2])
            for shift in range(*shift_starts[source : source + 2])
        ]
    )
    log_l, redshift = points.log_l[place] + points.shifts[shift], points.redshift[place]
    weight = points.weight[place] * points.shift_weights[shift]
    by_node = MESH.interpolation(log_l, redshift, points.log_nh[place]).toarray()

    by_source = (source == np.arange(5)[:, None]) * weight * (abs(log_l - 44) <= 2)
    np.testing.assert_allclose(weight_within(points, (42, 46)), by_source.sum(axis=1))
    rows = on_mesh(points, MESH, (42, 46)).toarray()
    np.testing.assert_allclose(rows, by_source @ by_node, atol=1e-12)
    density, edges = (
        rng.random(by_node.shape[1]),
        (np.array([41, 42.3, 45, 47]), np.array([0.1, 1, 5])),
    )
    expected = np.histogram2d(log_l, redshift, edges, weights=weight * (by_node @ density))[0]
    np.testing.assert_allclose(histogram(points, MESH, density, edges), expected, atol=1e-12)
