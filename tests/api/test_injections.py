import pytest
from astropy.io import fits

from sensmap.observation.loading import load_observation
from sensmap.simulation.injections import counts_header


def test_injected_images_have_the_keywords_of_the_pipelines_own_image(real_data):
    folder = real_data / "a1835-mos2"
    header = counts_header(load_observation(folder / "P0098010101M2X000BKGMAP3000.FTZ"))
    real = fits.getheader(folder / "P0098010101M2U009IMAGE_3000.FTZ")
    assert header["EXP_ID"] == real["EXP_ID"]
    for key in ("CDELT1L", "CDELT2L", "CRVAL1L", "CRVAL2L", "LTM1_1", "LTV1", "LTV2"):
        assert header[key] == pytest.approx(real[key], rel=1e-3), key
