import numpy as np
import pytest

from sensmap.maps.field import disc_offsets
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.extended import ExtendedPsf, beta_fraction
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import GaussianPsf, KingPsf
from tests.convolved import ConvolvedPsf

GEOMETRY = Geometry.square(4)
SOURCE = np.array([[150.0, 90.0]])
DISC = disc_offsets(15) * 1.0


@pytest.mark.parametrize("core", [3, 6, 80])
@pytest.mark.parametrize("point", [epic_psf("pn", 1.5), KingPsf(2, 1.6), GaussianPsf(30)])
def test_it_is_the_plain_convolution(point, core):
    offsets = DISC + np.array([0.5, 0])
    found, expected = (
        kind(point, core).pixel_fractions(GEOMETRY, SOURCE, offsets)[0]
        for kind in (ExtendedPsf, ConvolvedPsf)
    )
    np.testing.assert_allclose(found[0], expected[0], rtol=5e-3)
    assert found[0] @ found[0] == pytest.approx(expected[0] @ expected[0], rel=1.5e-3)
    np.testing.assert_allclose(found[1:], expected[1:], atol=0.04 * expected[1:].max())


def test_a_tiny_core_is_a_point():
    point = epic_psf("MOS1", 1.5)
    found = ExtendedPsf(point, 1e-3).pixel_fractions(GEOMETRY, SOURCE, DISC)[0, 0]
    np.testing.assert_allclose(found, point.pixel_fractions(GEOMETRY, SOURCE, DISC)[0, 0], 5e-3)


def test_through_a_perfect_telescope_it_is_the_beta_model():
    psf = ExtendedPsf(GaussianPsf(1), 60)
    scattered = np.random.default_rng(0).normal(0, 60, (300, 2))
    expected = (1 + np.sum(scattered**2, axis=1) / 15**2) ** -1.5 / (2 * np.pi * 15**2)
    np.testing.assert_allclose(
        psf.pixel_fractions(GEOMETRY, SOURCE, scattered)[0, 0], expected, 0.01
    )
    within = psf.pixel_fractions(GEOMETRY, SOURCE, DISC)[0, 0].sum()
    assert within == pytest.approx(beta_fraction(np.sqrt(len(DISC) / np.pi), 15), rel=5e-3)
