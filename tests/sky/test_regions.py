import numpy as np
import pytest
import regions
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS
from regions import CirclePixelRegion, PixCoord

from sensmap import SensmapError
from sensmap.sky.regions import read_regions, region_mask
from tests.headers import sky_wcs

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


def test_several_sources_are_joined_and_may_be_read_ahead(ds9):
    corner = CirclePixelRegion(PixCoord(0, 0), 20.5)
    polygon = ds9("image\npolygon(100.5,200.5,400.5,200.5,400.5,400.5,100.5,400.5)")
    expected = (np.hypot(X, Y) < 20.5) | ((X >= 100) & (Y >= 200))
    for sources in ([corner, polygon], read_regions([polygon, corner])):
        assert np.array_equal(region_mask(sources, None, GRID, SHAPE), expected)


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


@pytest.mark.parametrize("seed", range(8))
def test_figures_lie_where_the_regions_package_puts_them(seed):
    rng = np.random.default_rng(seed)
    axes = ("GLON-SIN", "GLAT-SIN") if seed % 2 else ("RA---TAN", "DEC--TAN")
    grid = sky_wcs(120, centre=(0.01, 70), roll=rng.uniform(0, 360), axes=axes)
    centre = grid.pixel_to_world(*rng.uniform(-10, 130, 2))
    (width, height), angle = rng.uniform(60, 300, 2) * u.arcsec, rng.uniform(0, 360) * u.deg
    sizes = width / 2, width, height / 3, height
    corners = centre.directional_offset_by(np.sort(rng.uniform(0, 360, 5)) * u.deg, width)
    pixels = PixCoord(*np.indices((120, 120))[::-1])
    for shape in [
        regions.CircleSkyRegion(centre, width),
        regions.CircleAnnulusSkyRegion(centre, width / 2, width),
        regions.EllipseSkyRegion(centre, width, height, angle),
        regions.RectangleSkyRegion(centre, width, height, angle),
        regions.EllipseAnnulusSkyRegion(centre, *sizes, angle),
        regions.RectangleAnnulusSkyRegion(centre, *sizes, angle),
        regions.PolygonSkyRegion(corners),
        regions.CircleSkyRegion(centre, width) & regions.CircleSkyRegion(corners[0], width),
    ]:
        expected = shape.to_pixel(grid).contains(pixels)
        assert np.sum(region_mask(shape, None, grid, (120, 120)) != expected) <= 2, shape


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_box_is_turned_from_the_axes_of_its_own_frame(ds9, mirrored):
    grid = sky_wcs(300, roll=20)
    grid.wcs.cdelt *= (-1 if mirrored else 1, 1)
    centre = SkyCoord(150, 2, unit="deg").galactic
    offsets = centre.spherical_offsets_to(grid.pixel_to_world(X, Y).galactic)
    east, north = (each.arcsec for each in offsets)
    # At 30°, the width runs from west towards north.
    along, across = north / 2 - east * 0.75**0.5, north * 0.75**0.5 + east / 2
    box = ds9(f'galactic;box({centre.l.deg},{centre.b.deg},800",100",30)')
    expected = (abs(along) < 400) & (abs(across) < 50)
    assert np.sum(region_mask(box, None, grid, SHAPE) != expected) <= 2


def test_many_shapes_of_mixed_kinds_are_the_union_of_each(ds9):
    lines = []
    for x, y in np.random.default_rng(0).uniform((149.7, 1.7), (150.3, 2.3), (12, 2)):
        lines += [f'fk5;circle({x},{y},30")', f'icrs;box({x},{4 - y},90",20",{100 * x})']
        lines += [f"fk5;polygon({300 - x},{y},{300.03 - x},{y},{300 - x},{y + 0.02})"]
    each = [region_mask(ds9(line), None, GRID, SHAPE) for line in lines]
    assert 8 < np.any(each, axis=(1, 2)).sum() < len(lines)
    assert np.array_equal(region_mask(ds9("\n".join(lines)), None, GRID, SHAPE), np.any(each, 0))
