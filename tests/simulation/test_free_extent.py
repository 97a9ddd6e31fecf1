import numpy as np
import pytest
from scipy.optimize import minimize

from sensmap.maps.extent import Extent
from sensmap.maps.field import disc_offsets
from sensmap.psf.extended import ExtendedPsf
from sensmap.simulation.free_extent import ExtentScene
from tests.fields import flat_field

FIELD = flat_field(0.05)


@pytest.fixture(scope="module")
def scene():
    return ExtentScene.at(FIELD, 15, 15, Extent(18))


def test_a_bright_source_is_recovered_without_bias(scene):
    fits = scene.inject_and_fit(np.full(200, 5000.0), seed=2)
    assert fits.rate.mean() == pytest.approx(5000, rel=0.01)
    assert fits.core_pixels.mean() == pytest.approx(4.5, rel=0.015)


def test_the_ladder_finds_what_a_general_optimiser_does(scene):
    [image], random = FIELD.images, np.random.default_rng(3)
    counts = random.poisson(0.05 + 60 * scene.source[5, 0])

    def cash(parameters):
        x, y, total, core = parameters
        psf = ExtendedPsf(image.psf, 4 * core)
        s = total * psf.pixel_fractions(image.geometry, np.zeros((1, 2)), disc_offsets(15) - (x, y))
        return -2 * np.sum(counts * np.log1p(s[0, 0] / 0.05) - s[0, 0].astype(float))

    best = minimize(cash, [0.1, 0.1, 60, 4.5], method="Nelder-Mead", tol=0.01)
    fits = scene.fit_counts(counts[None, None])
    assert fits.delta_c == pytest.approx(-best.fun, abs=0.1)
    assert [fits.rate[0], fits.core_pixels[0]] == pytest.approx(best.x[2:], rel=0.03)
