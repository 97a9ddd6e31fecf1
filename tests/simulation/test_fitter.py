import sys

import numpy as np
import pytest
from scipy.optimize import minimize

from sensmap import SensmapError
from sensmap.maps.field import Field, disc_offsets
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.profiles import KingPsf
from sensmap.simulation.fitter import fit_counts, inject_and_fit
from sensmap.simulation.measure import fit_trend
from sensmap.simulation.scene import Scene
from tests.fields import flat_field, rough_image

OFFSETS = disc_offsets(15)
X, Y = 30, 24


def templates(field, shift):
    """b and the source's counts per unit rate, with derivatives, straight from the PSFs."""
    cells = (Y + OFFSETS[:, 1], X + OFFSETS[:, 0])
    for image in field.images:
        p = image.psf.pixel_fractions(image.geometry, np.array([[X, Y]], float), OFFSETS - shift)[0]
        usable = image.usable()[cells]
        yield image.background[cells] * usable, p * image.exposure[cells] * usable / 1e4


def fit_by_scipy(field, counts, start):
    def cash(parameters):
        value, gradient = 0, np.zeros(len(parameters))
        for k, (b, t) in enumerate(templates(field, parameters[-2:])):
            a, n, t, b = parameters[k], counts[k][b > 0], t[:, b > 0], b[b > 0]
            value -= 2 * np.sum(n * np.log1p(a * t[0] / b) - a * t[0])
            slopes = 2 * t @ (1 - n / (b + a * t[0]))
            gradient[k], gradient[-2:] = slopes[0], gradient[-2:] + a * slopes[1:]
        return value, gradient

    bounds = [(0, None)] * len(field.images) + [(-3, 3)] * 2
    return minimize(cash, start, jac=True, bounds=bounds, tol=1e-10)


@pytest.mark.parametrize(
    ("images", "amplitude"),
    [
        ([rough_image(0.03)], 12),
        ([rough_image(5, KingPsf(4, 2))], 80),
        ([rough_image(0.03, epic_psf("pn", 3), share=0.5), rough_image(1, seed=1, share=0.5)], 10),
    ],
)
def test_fits_agree_with_scipy(images, amplitude):
    field, rng = Field(tuple(images)), np.random.default_rng(3)
    expected = [b + amplitude * t[0] for b, t in templates(field, np.array([0.3, -0.2]))]
    counts = rng.poisson(expected, (25, len(images), len(OFFSETS)))
    scene = Scene.at(field, X, Y)
    ours = fit_counts(scene, counts)
    theirs = [fit_by_scipy(field, n, [*[amplitude] * len(images), 0, 0]) for n in counts]
    # Where the likelihood has two hills, the two optimisers may end on different ones.
    same = np.abs(ours.delta_c + [fit.fun for fit in theirs]) < 0.01
    assert same.sum() >= 23
    found = np.array([fit.x for fit in theirs])[same]
    np.testing.assert_allclose(np.column_stack([ours.x, ours.y])[same], found[:, -2:], atol=0.05)
    total_rate = found[:, :-2] @ scene.counts_shares * len(images) / 1e4
    np.testing.assert_allclose(ours.rate[same], total_rate, rtol=0.01)


@pytest.mark.parametrize("background", [0.01, 30])
def test_bright_sources_come_back_unbiased_from_anywhere_in_the_pixel(background):
    fits = inject_and_fit(Scene.at(flat_field(background), 15, 15), np.full(2000, 5000.0), seed=1)
    assert fits.counts.mean() == pytest.approx(5000, rel=2e-3)
    assert np.std([fits.x, fits.y], axis=1) == pytest.approx(12**-0.5, rel=0.05)
    if background < 1:
        assert fits.counts.std() == pytest.approx((5000 / 0.95) ** 0.5, rel=0.05)


def test_results_depend_on_the_seed_and_not_on_the_threads():
    scene, rates = Scene.at(flat_field(), 15, 15), np.linspace(0, 20, 3500)
    one, three = (inject_and_fit(scene, rates, 7, threads) for threads in (1, 3))
    np.testing.assert_array_equal(one.delta_c, three.delta_c)
    assert np.mean(one.delta_c == inject_and_fit(scene, rates, 8).delta_c) < 0.1
    assert one.counts.min() == 0
    assert np.abs([one.x, one.y]).max() == 3


def test_a_pixel_that_no_image_covers_is_refused():
    with pytest.raises(SensmapError, match="covers"):
        Scene.at(flat_field(), 31, 0)


def test_a_trend_recovers_a_planted_crossing_and_pass_rate():
    rng = np.random.default_rng(0)
    fitted = rng.normal(10, 3, 40_000).clip(0)
    trend = fit_trend(fitted, 0.15 * fitted**2 + rng.normal(0, 0.2 * fitted), 10)
    assert trend.crossing(0.15 * 11**2) == pytest.approx(11, rel=3e-3)
    assert trend.pass_rate(13) == pytest.approx(0.841, abs=0.008)
    assert fit_trend(fitted, fitted, 100) is None


def test_a_simulation_keeps_no_hold_on_its_arrays():
    scene = Scene.at(flat_field(20), 15, 15)
    inject_and_fit(scene, [100])
    before = sys.getrefcount(scene.background)
    inject_and_fit(scene, [100, 100])
    after = sys.getrefcount(scene.background)
    assert after == before
