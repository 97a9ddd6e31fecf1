import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensmap import Prior, SensmapError

FLUXES = np.array([2e-16, 3e-15, 1e-14, 5e-12])


@given(slope=st.floats(1.5, 4), rows=st.integers(2, 30))
def test_tables_of_a_power_law_are_that_power_law(slope, rows):
    def above(flux):
        return 100 * (flux / 1e-14) ** (1 - slope)

    table = np.geomspace(1e-13, 1e-15, rows)
    for prior in [
        Prior.power_law(slope, faint_bound=1e-16, above=(1e-14, 100)),
        Prior.cumulative(table, above(table), faint_bound=1e-16),
        Prior.differential(table, (slope - 1) * above(table) / table, faint_bound=1e-16),
    ]:
        np.testing.assert_allclose(prior.above(FLUXES), above(FLUXES) - above(1e-4), rtol=1e-4)
        np.testing.assert_allclose(
            prior.density(FLUXES) * FLUXES / (slope - 1), above(FLUXES), 1e-4
        )
        np.testing.assert_allclose(prior.amplitude_with(prior.above(FLUXES)), FLUXES, rtol=1e-9)
        assert prior.density(0.99e-16) == 0 and prior.above(0) == prior.above(1e-16)


def test_zeros_end_a_table():
    prior = Prior.differential([1, 2, 4, 5], [0, 3, 3, 0], faint_bound=0.1)
    assert prior.above([0, 2, 3, 4.01]) == pytest.approx([6, 6, 3, 0], abs=0.02)


def test_only_steep_laws_converge():
    assert Prior.power_law(1.3, faint_bound=1).converges
    assert not Prior.power_law(1.0, faint_bound=1).converges


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Prior.power_law(-2.5, faint_bound=1), "slope"),
        (lambda: Prior.power_law(np.nan, faint_bound=1), "slope"),
        (lambda: Prior.power_law(2, faint_bound=0), "faint-bound"),
        (lambda: Prior.power_law(1, faint_bound=1, above=(1, 1)), "slope above 1"),
        (lambda: Prior.cumulative([1, 2], [1, 2], faint_bound=1), "must fall"),
        (lambda: Prior.cumulative([1, 1], [2, 1], faint_bound=1), "each flux once"),
        (lambda: Prior.differential([1, 2], [1, np.nan], faint_bound=1), "row 2"),
        (lambda: Prior.differential([1, 2, 3], [1, 1, 0], faint_bound=5), "above the faint bound"),
    ],
)
def test_an_impossible_prior_is_refused(make, cause):
    with pytest.raises(SensmapError, match=cause):
        make()
