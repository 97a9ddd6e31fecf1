import numpy as np
import pytest

from scripts.calibration.noise_law import blank_skies
from sensmap.coverage.noise import noise_density, noise_trials, variables
from sensmap.maps.field import Field, Image
from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import GaussianPsf, KingPsf
from tests.fields import CENTRE, flat_field


def test_a_gaussian_psf_has_the_textbook_sharpness_and_beam():
    fwhm_pixels = 5
    field = flat_field(0.1, psf=GaussianPsf(4 * fwhm_pixels))
    variance = fwhm_pixels**2 / (8 * np.log(2)) + 1 / 12
    expected = [1 / (2 * variance), 0.1 * 4 * np.pi * variance, 1, 1, 6]
    np.testing.assert_allclose(variables(field, CENTRE, 6)[:, 0], expected, rtol=0.01)


def test_the_law_counts_what_a_blind_search_finds():
    ones, geometry = np.ones((200, 200), "f4"), Geometry.square(9.6, (100, 100))
    field = Field((Image(0.2 * ones, KingPsf(10, 1.5), geometry, ones),))
    found = np.sum(blank_skies(field, 5, 25, np.random.default_rng(0))[2] >= 5)
    [density] = noise_density(variables(field, np.array([[100, 100]]), 5))
    assert found == pytest.approx(25 * ones.size * density, rel=0.3)


def test_trials_go_by_the_psf_on_the_sky():
    def trials(pixel_arcsec):
        psf, geometry = KingPsf(1.6 * pixel_arcsec, 1.6), Geometry.square(pixel_arcsec, (15, 15))
        return noise_trials(Field((Image(np.full((31, 31), 0.05), psf, geometry),)), PsfFit())

    assert trials(4) / trials(20) == pytest.approx(25, rel=0.01)
