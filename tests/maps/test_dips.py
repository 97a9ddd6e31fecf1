import numpy as np

from sensmap import sensitivity_map
from sensmap.maps.dips import near_dips
from sensmap.maps.flags import Flag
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


def test_on_abell_1835_unflagged_limits_hardly_need_the_exposure_map(real_data):
    name = "a1835-mos2/P0098010101M2{}3000.FTZ"
    background, exposure = (real_data / name.format(kind) for kind in ("X000BKGMAP", "U009EXPMAP"))
    alone, right = sensitivity_map(background), sensitivity_map(background, exposure=exposure)
    error = abs(alone.counts["MEAN"] / right.counts["MEAN"] - 1)
    assert np.nanmax(error) > 0.15
    assert np.nanmax(error[alone.flags == 0]) < 0.03
    assert 0.05 < np.mean(alone.flags[error >= 0] & Flag.UNKNOWN_EXPOSURE > 0) < 0.1
    assert not np.any(right.flags & Flag.UNKNOWN_EXPOSURE)
