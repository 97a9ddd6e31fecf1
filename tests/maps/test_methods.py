"""What holds for every method."""

import numpy as np
import pytest

import sensmap
from sensmap.maps.methods.choice import METHODS, threshold_title
from sensmap.observation.map_options import load_setup
from tests.headers import sky_wcs


@pytest.fixture(scope="module")
def options():
    random = np.random.default_rng(3)
    background, exposure = random.uniform(0.05, 0.3, (40, 50)), random.uniform(9e3, 1e4, (40, 50))
    exposure[:, 20:23] = 0
    wcs = sky_wcs(50)
    return {"background": (background, wcs), "exposure": (exposure, wcs), "psf": "king:6,1.6"}


@pytest.mark.parametrize("name", METHODS)
def test_limits_at_positions_are_those_of_the_map(name, options):
    result, setup = (
        sensmap.sensitivity_map(**options, method=name),
        load_setup(**options, method=name),
    )
    pixels = np.array([(3, 4), (19, 30), (49, 39), (21, 5), (-1, 2), (50, 0)])
    listed = setup.method.limits_at(setup.observation.field, pixels, setup.curves)
    at = tuple(pixels[:3].T[::-1])
    rate = listed.rate["MEAN"]
    np.testing.assert_allclose(rate[:3], result.rate["MEAN"][at], rtol=1e-3)
    np.testing.assert_allclose((rate * listed.counts_per_rate)[:3], result.counts["MEAN"][at], 1e-3)
    assert np.isnan(rate[3:]).all() and listed.n_images.tolist() == [1, 1, 1, 0, 0, 0]
    hdus = result.to_hdulist()
    assert ("RESPONSE" in hdus) == setup.method.has_selection
    assert hdus[0].header["METHOD"] == name and threshold_title(hdus[0].header)


@pytest.mark.parametrize("job", [sensmap.validate, sensmap.calibrate])
def test_checks_of_the_fit_refuse_the_box_method(job, options):
    with pytest.raises(sensmap.SensmapError, match="psf-fit method, not box"):
        job(**options, method="box")


@pytest.mark.parametrize(
    "extra", [{"calibration": "none"}, {"completeness": 90}, {"percentiles": 9}]
)
def test_an_option_of_another_method_is_refused(extra, options):
    with pytest.raises(sensmap.SensmapError, match="the box method takes no"):
        sensmap.sensitivity_map(**options, method="box", **extra)
