import numpy as np

from sensmap.maps.dips import near_dips
from sensmap.observation.loading import load_observation
from tests.headers import sky_wcs


def test_a_bad_column_is_found_but_gaps_and_slopes_are_not():
    background = np.tile(0.01 * 1.1 ** np.arange(30), (30, 1))
    background[:, 10] *= 0.6
    background[:, 20] = 0
    field = load_observation((background, sky_wcs(30)), psf="gaussian:6").field
    expected = np.tile(abs(np.arange(30) - 10) <= 1, (30, 1))
    for window in (np.s_[:, :], np.s_[3:9, 11:99], np.s_[:5, :10]):
        assert np.array_equal(near_dips(field, window), expected[window])
