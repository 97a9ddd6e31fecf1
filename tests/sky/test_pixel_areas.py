import numpy as np
import pytest
from astropy.wcs import WCS

from sensmap.sky.pixel_areas import pixel_areas
from tests.headers import sky_wcs

SPHERE_DEG2 = 4 * np.pi * np.degrees(1) ** 2


@pytest.mark.parametrize("centre", [(150, 2), (0, 0), (10, 90), (200, -89.9)])
@pytest.mark.parametrize(("projection", "power"), [("TAN", -1.5), ("SIN", -0.5)])
def test_areas_follow_the_projection(centre, projection, power):
    size, pixel = 600, 60.0
    wcs = sky_wcs(size, pixel, centre, 20, (f"RA---{projection}", f"DEC--{projection}"))
    y, x = (np.indices((size, size)) - (size - 1) / 2) * np.radians(pixel / 3600)
    sign = 1 if projection == "TAN" else -1
    expected = (pixel / 3600) ** 2 * (1 + sign * (x**2 + y**2)) ** power
    areas = pixel_areas(wcs, (size, size))
    np.testing.assert_allclose(areas(slice(None)), expected, rtol=1e-5)
    assert np.array_equal(areas(slice(590, 700)), areas(slice(None))[590:])


def test_an_all_sky_map_adds_up_to_the_sphere():
    wcs = sky_wcs(1, 3600, (0, 0), axes=("GLON-CAR", "GLAT-CAR"))
    wcs.wcs.crpix = [180.5, 90.5]
    assert pixel_areas(wcs, (180, 360))(slice(None)).sum() == pytest.approx(SPHERE_DEG2, rel=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (7, 2)])
def test_detector_pixels_are_in_units_of_50_milliarcsec(shape):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.cdelt = ["DETX", "DETY"], [80, 80]
    assert pixel_areas(wcs, shape)(slice(None)) == pytest.approx(np.full(shape, (4 / 3600) ** 2))
