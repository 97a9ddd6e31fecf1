import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sensmap.sky.caps import Cap, find_neighbours
from sensmap.sky.frames import unit_vectors
from sensmap.sky.overlay import Overlay
from sensmap.sky.pixels import Box
from sensmap.sky.regrid import Grid
from sensmap.survey import mosaics
from tests.survey.fields import RADIUS, map_of, read_mosaic, run, write_pair, write_pointing


def test_isolated_pointings_keep_their_own_pixels(tmp_path):
    alone = [write_pointing(tmp_path, "far", 0.0, 89.99, turn=10.0)]
    # Close enough for the circles around them to meet, though their pixels do not.
    alone.append(write_pointing(tmp_path, "near", dec=2 - 2.03 * RADIUS))
    survey = run(tmp_path, [*write_pair(tmp_path), *alone])
    assert [path.name for path in survey.mosaics] == [
        "0001_a.fits",
        "0002_far.fits",
        "0003_near.fits",
    ]
    assert list(survey.pointings["MOSAIC"]) == [1, 1, 2, 3]
    assert fits.getdata(survey.mosaics[0], "N_POINTINGS").max() == 2
    for row, path in zip(alone, survey.mosaics[1:], strict=True):
        assert_array_equal(read_mosaic(path)[0], map_of(tmp_path, row).flux["MEAN"])


@pytest.mark.parametrize("dec", [0, 41.8, 90 - RADIUS / 2])
def test_tiles_of_a_wide_group_hold_its_sky_once(tmp_path, monkeypatch, dec):
    monkeypatch.setattr(mosaics, "MAX_SIDE", 110)
    rows = [write_pointing(tmp_path, str(n), 0.0, dec - 1.3 * n * RADIUS) for n in (1, 0, 2)]
    survey = run(tmp_path, rows)
    assert len(survey.mosaics) > 3
    painted = sum(fits.getdata(path, "COVERAGE_FLUX")["AREA_MEAN"][-1] for path in survey.mosaics)
    assert painted == pytest.approx(survey.area_deg2, rel=0.01)


def grid(ra, dec, projection="TAN", turn=0.0, size=150):
    keywords = {"CTYPE1": f"RA---{projection}", "CTYPE2": f"DEC--{projection}", "CROTA2": turn}
    keywords |= {"CRVAL1": ra, "CRVAL2": dec, "CRPIX1": size / 2, "CRPIX2": size / 2}
    return Grid(WCS(fits.Header(keywords | {"CDELT1": -0.02, "CDELT2": 0.02})), (size, size))


@given(
    ra=st.floats(0, 360),
    dec=st.floats(-89.5, 89.5),
    turn=st.floats(1, 89),
    projection=st.sampled_from(["TAN", "SIN", "AIT"]),
)
def test_an_overlay_finds_the_pixels_that_astropy_finds(ra, dec, turn, projection):
    ours, theirs = grid(ra, dec), grid(ra + 0.3, dec + 0.4, projection, turn)
    numbers = np.pad(np.arange(150**2).reshape(150, 150), 1, constant_values=-1)
    box = Box(10, 140, 3, 150)
    found = Overlay.between(ours, box, theirs).look_up(numbers, (0.25, -0.4))
    y, x = np.mgrid[box.window()]
    x, y = theirs.wcs.wcs_world2pix(*ours.wcs.wcs_pix2world(x + 0.25, y - 0.4, 0), 0)
    x, y = np.floor([x + 1.5, y + 1.5]).clip(0, 151).astype(int)
    assert np.mean(found == numbers[y, x]) > 0.98


@given(
    st.lists(st.builds(Cap, st.floats(0, 360), st.floats(-90, 90), st.floats(0.1, 40)), min_size=1)
)
def test_neighbours_are_the_circles_that_meet(caps):
    ra, dec, radii = np.transpose(caps)
    vectors = unit_vectors(ra, dec)
    slack = radii + radii[:, None] - np.degrees(np.arccos((vectors @ vectors.T).clip(-1, 1)))
    for own, found in enumerate(find_neighbours(caps)):
        assert (
            {*np.flatnonzero(slack[own] > 1e-4)}
            <= {own, *found}
            <= {*np.flatnonzero(slack[own] > -1e-4)}
        )
    assert Cap.around(caps).holds(vectors).all()


def test_a_stack_on_one_grid_stays_on_it(tmp_path):
    rows = [write_pointing(tmp_path, str(n), seconds=1e4 * n, turn=10.0) for n in (1, 3, 2)]
    survey, deepest = run(tmp_path, rows), map_of(tmp_path, rows[1])
    assert_array_equal(read_mosaic(*survey.mosaics)[0], deepest.flux["MEAN"])
    assert survey.area_deg2 == pytest.approx(deepest.area_deg2)
    assert set(fits.getdata(*survey.mosaics, "N_POINTINGS").flat) == {0, 3}
