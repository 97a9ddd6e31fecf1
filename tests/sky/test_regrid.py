import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS

from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.regrid import Grid, Regridder
from tests.headers import sky_wcs

SOURCE = Grid(sky_wcs(80), (80, 80))
CENTRE = SkyCoord(150, 2, unit="deg")
GALACTIC = (CENTRE.galactic.l.deg, CENTRE.galactic.b.deg)
TARGETS = [
    Grid(sky_wcs(200, 2.5, roll=30), (200, 200)),
    Grid(sky_wcs(90, 6.0, (150.01, 2.005)), (90, 90)),
    Grid(sky_wcs(130, 4.0, GALACTIC, axes=("GLON-SIN", "GLAT-SIN")), (130, 130)),
]


def detector_grid(size, step, centre):
    axis = {"CDELT": step, "CRPIX": centre, "CRVAL": 0}
    keywords = {f"{key}{n}": value for key, value in axis.items() for n in (1, 2)}
    return Grid(WCS(keywords | {"CTYPE1": "DETX", "CTYPE2": "DETY"}), (size, size))


def move(source, target, role, data):
    return Regridder(source, target).move([(role, data)])[0]


def counts(grid):
    """A smooth surface brightness, times the pixel areas."""
    radius = grid.wcs.pixel_to_world(*np.indices(grid.shape)[::-1]).separation(CENTRE).arcsec
    return (1 + np.exp(-((radius / 100) ** 2))) * 1e4 * pixel_areas(grid.wcs, grid.shape)(np.s_[:])


@pytest.mark.parametrize("target", TARGETS)
def test_counts_per_solid_angle_are_kept(target):
    moved = move(SOURCE, target, "background", counts(SOURCE))
    np.testing.assert_allclose(moved[moved > 0], counts(target)[moved > 0], rtol=5e-3)
    # The rim is rounded to whole pixels of the target.
    assert moved.sum() == pytest.approx(counts(SOURCE).sum(), rel=0.03)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("gap", [0, 1e-5, np.nan])
def test_gaps_stay_gaps_and_dilute_nothing(target, gap):
    flat = np.full(SOURCE.shape, 0.05, ">f4")
    flat[:, 38:41] = flat[10:30, 10:30] = gap
    maps = [("background", flat), ("mask", flat > 0.01), ("exposure", 1e4 * (flat > 0.01))]
    background, mask, exposure = Regridder(SOURCE, target).move(maps)
    x, y = SOURCE.wcs.world_to_pixel(target.wcs.pixel_to_world(*np.indices(target.shape)[::-1]))
    padded = np.pad(flat > 0.01, 1)
    expected = padded[tuple(np.floor(along + 1.5).astype(int).clip(0, 81) for along in (y, x))]
    for found in (background > 0, exposure > 0, mask):
        assert np.count_nonzero(found != expected) <= 2
    assert np.ptp(background[background > 0]) < 1e-4 * background.max()
    np.testing.assert_allclose(exposure[exposure > 0], 1e4, rtol=1e-6)


@pytest.mark.parametrize("shift", [(5, -7), (-90, 0), (0, 200)])
def test_a_shift_by_whole_pixels_changes_no_value(shift):
    wcs = SOURCE.wcs.deepcopy()
    wcs.wcs.crpix += shift
    data = np.random.default_rng(0).uniform(1, 2, SOURCE.shape).astype(np.float32)
    expected = np.roll(np.pad(data, 300), shift[::-1], (0, 1))[300:370, 300:390]
    assert np.array_equal(move(SOURCE, Grid(wcs, (70, 90)), "background", data), expected)


def test_a_gap_of_one_pixel_survives_a_shift_of_half_a_pixel():
    wcs = SOURCE.wcs.deepcopy()
    wcs.wcs.crpix += 0.5
    mask = np.ones(SOURCE.shape)
    mask[:, 40] = 0
    moved = move(SOURCE, Grid(wcs, SOURCE.shape), "mask", mask)
    assert np.all((~moved[2:-2, 2:-2]).sum(axis=1) == 1)


@pytest.mark.parametrize("centre", [(151, 2), (330, -2)])
def test_other_sky_gives_nothing(centre):
    target = Grid(sky_wcs(80, centre=centre), (80, 80))
    assert not move(SOURCE, target, "exposure", np.ones(SOURCE.shape)).any()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *((SOURCE, target) for target in TARGETS),
        (
            Grid(sky_wcs(300, centre=(0.05, 89.9)), (300, 300)),
            Grid(sky_wcs(300, 4, (0, 90)), (300, 300)),
        ),
        (detector_grid(80, 80, 40.5), detector_grid(120, 50, 57.2)),
        (Grid(sky_wcs(80, 3600), (80, 80)), Grid(sky_wcs(90, 3600, (170, 20)), (90, 90))),
    ],
)
def test_a_plane_is_interpolated_exactly(source, target, monkeypatch):
    monkeypatch.setattr("sensmap.sky.regrid._PIXELS_AT_ONCE", 5000)
    y, x = np.indices(source.shape)
    found = move(source, target, "exposure", 10.0 + x + 0.37 * y)
    x, y = pixel_to_pixel(target.wcs, source.wcs, *np.indices(target.shape)[::-1])
    last = source.shape[0] - 1
    inside = (np.minimum(x, y) >= -0.5) & (np.maximum(x, y) <= last + 0.5)
    assert np.count_nonzero((found > 0) != inside) <= 2 < 1000 < inside.sum()
    both, expected = inside & (found > 0), 10 + x.clip(0, last) + 0.37 * y.clip(0, last)
    np.testing.assert_allclose(found[both], expected[both], rtol=1e-6)
