import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from regions import CirclePixelRegion, PixCoord, Regions

from sensmap import SensmapError
from sensmap.io.regions import read_regions, region_mask
from tests.io.synthetic import sky_wcs

SHAPE, GRID = (300, 300), sky_wcs(300)
Y, X = np.indices(SHAPE)
ARCSEC = GRID.pixel_to_world(X, Y).separation(SkyCoord(150, 2, unit="deg")).arcsec


@pytest.fixture
def ds9(tmp_path):
    def write(text):
        path = tmp_path / f"région {len(list(tmp_path.iterdir()))}.txt"
        path.write_bytes(text.encode())
        return path

    return write


def test_no_regions_give_no_mask():
    assert region_mask(None, [], GRID, SHAPE) is None


@pytest.mark.parametrize(
    "text",
    [
        'icrs\ncircle(150,2,550")',
        '\ufeff# Region file format: DS9\r\nicrs\r\ncircle(10:00:00,+02:00:00,550")\r\n',
        'icrs;circle(150,2,550") # text={é} color=red\npoint(150,2)\ncircle(330,-2,550")',
        "image\ncircle(150.5,150.5,137.5)",
        "#CRTFv0\ncircle[[150deg, 2deg], 550arcsec], coord=ICRS",
    ],
)
def test_a_circle_holds_the_pixels_within_its_radius(ds9, text):
    assert np.array_equal(region_mask(ds9(text), None, GRID, SHAPE), ARCSEC < 550)
    assert np.array_equal(region_mask(None, ds9(text), GRID, SHAPE), ARCSEC >= 550)


def test_shapes_centred_off_the_map_still_reach_it(ds9):
    text = 'fk5\nbox(150,2.2,2000",400",90)\ngalactic\ncircle(10,10,30")\n'
    text += "fk5\npolygon(330,-2,331,-2,331,-3)"
    expected = (np.abs(X - 149.5) < 50) & (Y > 149.5 + (720 - 1000) / 4)
    assert np.array_equal(region_mask(ds9(text), None, GRID, SHAPE), expected)
    with pytest.raises(SensmapError, match="too far round"):
        region_mask(ds9("fk5\npolygon(149,0,149,5,270,0)"), None, GRID, SHAPE)


def test_holes(ds9):
    big, small = 'circle(150,2,300")', 'circle(150,2,100")'
    ring = (ARCSEC < 300) & (ARCSEC >= 100)
    for include, exclude, expected in [
        (f"-{small}\n{big}", None, ring),
        ('annulus(150,2,100",300")', None, ring),
        (f'{big}\n-annulus(150,2,100",400")', None, ARCSEC < 100),
        (big, small, ring),
        (big, f"-{small}", ring),
        (f"-{small}", None, ARCSEC >= 100),
        (None, f"{big}\n-{small}", ~ring),
    ]:
        files = [text and ds9(f"icrs\n{text}") for text in (include, exclude)]
        assert np.array_equal(region_mask(*files, GRID, SHAPE), expected)


def test_several_sources_are_joined_and_may_be_read_ahead(ds9, tmp_path):
    corner = CirclePixelRegion(PixCoord(0, 0), 20.5)
    Regions([corner]).write(str(tmp_path / "corner.fits"))
    polygon = ds9("image\npolygon(100.5,200.5,400.5,200.5,400.5,400.5,100.5,400.5)")
    expected = (np.hypot(X, Y) < 20.5) | ((X >= 100) & (Y >= 200))
    for sources in ([corner, polygon], read_regions([polygon, corner])):
        assert np.array_equal(region_mask(sources, None, GRID, SHAPE), expected)
    with pytest.raises(SensmapError, match="FITS region"):
        region_mask(tmp_path / "corner.fits", None, GRID, SHAPE)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hello",
        "physical\ncircle(25000,25000,400)",
        'icrs\ncircle(150,2,30")\ncircel(150,2,60")',
        "icrs\ncircle(150,2)",
        "icrs\npoint(150,2)",
    ],
)
def test_a_file_that_is_not_wholly_understood_is_refused(ds9, text):
    with pytest.raises(SensmapError, match=r"^[^\n]*région[^\n]*$"):
        region_mask(ds9(text), None, GRID, SHAPE)


def test_other_faults(ds9):
    with pytest.raises(SensmapError, match="cannot be read"):
        region_mask("absent.reg", None, GRID, SHAPE)
    with pytest.raises(SensmapError, match="image coordinates"):
        region_mask(ds9('icrs\ncircle(150,2,30")'), None, WCS(naxis=2), SHAPE)
