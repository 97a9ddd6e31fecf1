import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from reproject import reproject_interp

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


def counts(grid):
    """A smooth surface brightness, times the pixel areas."""
    radius = grid.wcs.pixel_to_world(*np.indices(grid.shape)[::-1]).separation(CENTRE).arcsec
    return (1 + np.exp(-((radius / 100) ** 2))) * 1e4 * pixel_areas(grid.wcs, grid.shape)(np.s_[:])


@pytest.mark.parametrize("target", TARGETS)
def test_counts_per_solid_angle_are_kept(target):
    moved = Regridder(SOURCE, target).background(counts(SOURCE))
    np.testing.assert_allclose(moved[moved > 0], counts(target)[moved > 0], rtol=5e-3)
    # The rim is rounded to whole pixels of the target.
    assert moved.sum() == pytest.approx(counts(SOURCE).sum(), rel=0.03)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("gap", [0, 1e-5, np.nan])
def test_gaps_stay_gaps_and_dilute_nothing(target, gap):
    flat = np.full(SOURCE.shape, 0.05, ">f4")
    flat[:, 38:41] = flat[10:30, 10:30] = gap
    regridder = Regridder(SOURCE, target)
    background, exposure = regridder.background(flat), regridder.exposure(1e4 * (flat > 0.01))
    x, y = SOURCE.wcs.world_to_pixel(target.wcs.pixel_to_world(*np.indices(target.shape)[::-1]))
    padded = np.pad(flat > 0.01, 1)
    expected = padded[tuple(np.floor(along + 1.5).astype(int).clip(0, 81) for along in (y, x))]
    for found in (background > 0, exposure > 0, regridder.mask(flat > 0.01)):
        assert np.count_nonzero(found != expected) <= 2
    assert np.ptp(background[background > 0]) < 1e-4 * background.max()
    np.testing.assert_allclose(exposure[exposure > 0], 1e4, rtol=1e-6)


@pytest.mark.parametrize("shift", [(5, -7), (-90, 0), (0, 200)])
def test_a_shift_by_whole_pixels_changes_no_value(shift):
    wcs = SOURCE.wcs.deepcopy()
    wcs.wcs.crpix += shift
    data = np.random.default_rng(0).uniform(1, 2, SOURCE.shape).astype(np.float32)
    expected = np.roll(np.pad(data, 300), shift[::-1], (0, 1))[300:370, 300:390]
    assert np.array_equal(Regridder(SOURCE, Grid(wcs, (70, 90))).background(data), expected)


def test_a_gap_of_one_pixel_survives_a_shift_of_half_a_pixel():
    wcs = SOURCE.wcs.deepcopy()
    wcs.wcs.crpix += 0.5
    mask = np.ones(SOURCE.shape)
    mask[:, 40] = 0
    moved = Regridder(SOURCE, Grid(wcs, SOURCE.shape)).mask(mask)
    assert np.all((~moved[2:-2, 2:-2]).sum(axis=1) == 1)


@pytest.mark.parametrize("centre", [(151, 2), (330, -2)])
def test_other_sky_gives_nothing(centre):
    target = Grid(sky_wcs(80, centre=centre), (80, 80))
    assert not Regridder(SOURCE, target).exposure(np.ones(SOURCE.shape)).any()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *((SOURCE, target) for target in TARGETS),
        (
            Grid(sky_wcs(300, centre=(0.05, 89.9)), (300, 300)),
            Grid(sky_wcs(300, 4, (0, 90)), (300, 300)),
        ),
        # So curved that no lattice will do.
        (Grid(sky_wcs(80, 3600), (80, 80)), Grid(sky_wcs(90, 3600, (170, 20)), (90, 90))),
    ],
)
def test_values_are_those_of_reproject(source, target):
    y, x = np.indices(source.shape)
    ramp = 10.0 + x + 0.37 * y
    expected = reproject_interp((ramp, source.wcs), target.wcs, target.shape)[0]
    found = Regridder(source, target).exposure(ramp)
    both = (found > 0) & (expected > 0)
    assert np.count_nonzero((found > 0) != (expected > 0)) <= 2 < 1000 < both.sum()
    np.testing.assert_allclose(found[both], expected[both], atol=3e-3)
