import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS

from sensmap.observation.loading import load_observation
from sensmap.psf.geometry import Geometry
from tests.headers import INSTRUME, KING, epic, hdu, sky_wcs


def geometry_of(image, **options):
    return load_observation(image, **options).field.images[0].geometry


def detector_wcs():
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.cdelt, wcs.wcs.crpix = ["DETX", "DETY"], [80, 80], [20, 20]
    return wcs


@pytest.mark.parametrize(("camera", "prefix"), [("pn", "PN"), ("MOS1", "M1"), ("MOS2", "M2")])
def test_off_axis_angles_are_those_of_emldetect(real_data, camera, prefix):
    lists = sorted((real_data / "emldetect").glob("*OBSMLI*"))
    assert len(lists) == 3
    for path in lists:
        header, sources = fits.getheader(path), fits.getdata(path, 1)
        pointing = {key: header[key] for key in ("RA_PNT", "DEC_PNT", "PA_PNT")}
        wcs = sky_wcs(centre=(header["RA_PNT"], header["DEC_PNT"]))
        geometry = geometry_of(epic(camera=camera, wcs=wcs, **pointing))
        sources = sources[sources[f"{prefix}_OFFAX"] > 0]
        pixels = np.transpose(wcs.all_world2pix(sources["RA"], sources["DEC"], 0))
        error = np.hypot(*geometry.detector_offsets(pixels).T) - 60 * sources[f"{prefix}_OFFAX"]
        assert len(error) > 20
        assert np.sqrt(np.mean(error**2)) < 1.5


@pytest.mark.parametrize("camera", INSTRUME)
@pytest.mark.parametrize(("centre", "roll"), [((0.001, 0), 77), ((200, 89.99), 300)])
def test_the_detector_frame_turns_with_the_spacecraft(camera, centre, roll):
    image = epic(camera=camera, wcs=sky_wcs(centre=centre, roll=10))
    image.header.update(RA_PNT=centre[0], DEC_PNT=centre[1], PA_PNT=roll)
    pointing = SkyCoord(*centre, unit="deg")
    # The spacecraft's u axis is at the roll's position angle, and v a right angle further.
    probes = pointing.directional_offset_by([roll, roll + 90] * units.deg, 100 * units.arcsec)
    positions = np.transpose(WCS(image.header).world_to_pixel(probes))
    found = geometry_of(image).detector_offsets(positions)
    for (u, v), offset in zip([(100, 0), (0, 100)], found, strict=True):
        expected = {
            "pn": (u - 117.2, 55.6 - v),
            "MOS1": (v - 75.8, u - 58.3),
            "MOS2": (33.0 - u, v - 18.6),
        }
        assert offset == pytest.approx(expected[camera], abs=0.05)


def test_a_bare_wcs_is_an_upright_square_grid():
    found, square = geometry_of(hdu(), psf=KING), Geometry.square(4.0)
    assert found.axis == pytest.approx((19.5, 19.5))
    assert found.to_sky == pytest.approx(square.to_sky, abs=1e-6)
    assert found.to_detector == pytest.approx(square.to_detector, abs=1e-6)


def test_a_galactic_grid_has_the_same_axis():
    centre = SkyCoord(150, 2, unit="deg").galactic
    wcs = sky_wcs(centre=(centre.l.deg, centre.b.deg), axes=("GLON-TAN", "GLAT-TAN"))
    found = wcs.pixel_to_world(*geometry_of(epic(wcs=wcs)).axis)
    expected = SkyCoord(*load_observation(epic()).inputs[0].axis, unit="deg")
    assert found.separation(expected).arcsec < 0.01


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"PA_PNT": None}, "no roll angle"),
        ({"RA_PNT": None}, "no pointing"),
        ({"RA_PNT": 0.0, "DEC_PNT": 0.0}, "RA_PNT is far away"),
    ],
)
def test_fallbacks_are_told(changes, note):
    observation = load_observation(epic(**changes))
    assert observation.inputs[0].axis == pytest.approx((150, 2))
    assert [note in line for line in observation.notes] == [True]


def test_a_given_axis_overrides_the_headers():
    ra, dec = sky_wcs().all_pix2world(3, 30, 0)
    assert geometry_of(epic(), optical_axis=(ra, dec)).axis == pytest.approx((3, 30), abs=1e-6)


def test_a_detector_frame_has_the_axis_at_its_detector_position():
    image = epic(wcs=detector_wcs())
    geometry = geometry_of(image)
    assert detector_wcs().wcs_pix2world([geometry.axis], 0)[0] == pytest.approx([1268, 384])
    assert geometry.pixel_arcsec == pytest.approx(4)
    on_sky = load_observation(epic()).inputs[0].axis
    assert geometry_of(image, optical_axis=on_sky).axis == pytest.approx(geometry.axis, abs=1e-3)
