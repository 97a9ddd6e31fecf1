"""Odd but legal inputs: every usable pixel gets a limit, and it is the reference's."""

import numpy as np
import pytest
from astropy.wcs import WCS

from sensmap import SensmapError, sensitivity_map
from tests.reference import Pixel

CASES = {
    "one pixel": {"shape": (1, 1)},
    "one row": {"shape": (1, 50)},
    "one column": {"shape": (50, 1)},
    "one usable pixel": {"mask": np.arange(20 * 24).reshape(20, 24) == 175},
    "faint background": {"level": 1e-12},
    "bright background": {"level": 1e9, "seconds": 1e10},
    "short exposure": {"seconds": 2.0},
    "long exposure": {"seconds": 1e12},
    "half floats": {"dtype": "f2"},
    "big-endian doubles": {"dtype": ">f8"},
    "narrow PSF": {"psf": "gaussian:0.13"},
    "wide PSF": {"psf": "gaussian:3000"},
    "smallest ecut": {"ecut": 1.0001},
    "largest ecut": {"ecut": 100},
    "low threshold": {"detml": 0.1},
    "high threshold": {"detml": 1e5},
    "far percentiles": {"percentiles": [0.01, 99.99], "completeness": [5, 99.9]},
    "many images": {"images": 30, "ecut": 4},
}


def make(shape=(20, 24), level=0.04, seconds=2e4, images=1, dtype="f4", **options):
    wcs, rng = WCS(naxis=2), np.random.default_rng(0)
    wcs.wcs.ctype, wcs.wcs.cdelt = ["RA---TAN", "DEC--TAN"], [-4 / 3600, 4 / 3600]

    def maps(typical):
        return [(rng.normal(typical, typical / 10, shape).astype(dtype), wcs)] * images

    defaults = {"psf": "king:6.44,1.656", "percentiles": [10], "completeness": [90]}
    return sensitivity_map(maps(level), exposure=maps(seconds), **defaults | options)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_usable_pixel_has_a_limit(case):
    result = make(**case)
    usable = result.setup.observation.field.images[0].usable()
    for limits in (*result.counts.values(), *result.rate.values()):
        np.testing.assert_array_equal((limits > 0) & (limits < np.inf), usable)
    for table in result.coverage.values():
        assert table["AREA_MEAN"][-1] == pytest.approx(usable.sum() * (4 / 3600) ** 2, rel=1e-4)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_limits_match_the_reference(case):
    result = make(**case, calibration="none")
    pixels = np.argwhere(result.n_images)
    y, x = pixels[len(pixels) * 3 // 5]
    pixel = Pixel(result.setup.observation.field, x, y)
    for curve in (curve for curve in result.setup.curves if curve.kind != "C"):
        expected = pixel.limit(result.setup.detml, curve.percent)
        assert result.rate[curve.name][y, x] == pytest.approx(expected, rel=3e-3, abs=0)


def test_the_tails_of_a_smoothed_background_have_limits():
    result = make(level=np.geomspace(0.04, 1e-44, 24))
    usable = result.setup.observation.field.images[0].usable()
    assert all(np.isfinite(limits[usable]).all() for limits in result.counts.values())


@pytest.mark.parametrize("psf", ["gaussian:0.12", "king:0.0018,1.5", "king:5,1e6", "king:1e-305,2"])
def test_a_psf_too_narrow_to_integrate_is_refused(psf):
    with pytest.raises(SensmapError, match=r"too narrow for pixels of 4 arcsec.* at least 0\.125"):
        make(psf=psf)


@pytest.mark.parametrize("psf", ["gaussian:0.126", "king:0.124,3"])
def test_the_narrowest_psf_falls_wholly_in_one_pixel(psf):
    image = make(psf=psf).setup.observation.field.images[0]
    fractions = image.psf.pixel_fractions(image.geometry, np.zeros((1, 2)), np.zeros((1, 2)))
    assert fractions[0, 0, 0] == pytest.approx(1, abs=2e-3)
