import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.units import deg
from astropy_healpix import HEALPix
from mocpy import MOC

from sensmap import SensmapError
from sensmap.plotting.healpix import draw_healpix_file, draw_moc_file
from sensmap.survey import healpix, mosaics
from tests.survey.fields import RADIUS, map_of, run, write_pointing

CENTRES = [(0.0, 0.0), (RADIUS, 0.0), (200.0, 89.99), (30.0, -41.81)]


@pytest.fixture(scope="module")
def scattered(tmp_path_factory):
    """A pair across RA 0 that is cut into tiles, a field on the pole, and a lone one."""
    folder = tmp_path_factory.mktemp("healpix")
    rows = [write_pointing(folder, f"p{n}", *at, turn=20.0 * n) for n, at in enumerate(CENTRES)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mosaics, "MAX_SIDE", 64)
        return run(folder, rows, completeness=[90]), rows


def test_the_moc_is_the_union_of_the_discs(scattered):
    survey, _ = scattered
    moc, centres = MOC.from_fits(survey.folder / "moc.fits"), SkyCoord(CENTRES, unit=deg)
    assert moc.sky_fraction * 41252.96 == pytest.approx(survey.area_deg2, rel=0.01)
    rng = np.random.default_rng(0)
    points = (
        centres[:, None]
        .directional_offset_by(
            rng.uniform(0, 360, 2000) * deg, rng.uniform(0, 2 * RADIUS, 2000) * deg
        )
        .ravel()
    )
    nearest = points[:, None].separation(centres).deg.min(axis=1)
    clear = abs(nearest - RADIUS) > 16 / 3600  # of the rim, by a cell and a pixel
    assert np.array_equal(moc.contains_skycoords(points)[clear], nearest[clear] < RADIUS)


def test_cells_hold_the_limits_of_their_own_sky(scattered):
    survey, rows = scattered
    table, header = fits.getdata(survey.folder / "healpix.fits", header=True)
    assert table.names == ["PIXEL", "FLUX_MEAN", "FLUX_C90", "COVERED"]
    assert np.all(np.diff(table["PIXEL"]) > 0)
    cells = HEALPix(header["NSIDE"], header["ORDERING"], "icrs")
    area = table["COVERED"].sum() * cells.pixel_area.to_value("deg2")
    assert area == pytest.approx(survey.area_deg2, rel=0.01)

    alone = map_of(survey.folder.parent, rows[3], completeness=[90])
    places = cells.healpix_to_skycoord(table["PIXEL"])
    own = (places.separation(SkyCoord(*CENTRES[3], unit=deg)).deg < 1) & (table["COVERED"] == 1)
    at = alone.setup.observation.wcs.world_to_array_index(places[own])
    assert own.sum() >= 6
    for curve in ("MEAN", "C90"):
        np.testing.assert_allclose(table[f"FLUX_{curve}"][own], alone.flux[curve][at], rtol=0.08)


def test_two_mosaics_share_a_coarse_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(healpix, "MAX_CELLS", 0.1)
    rows = [write_pointing(tmp_path, f"p{n}", 150, 2 + 2.5 * n * RADIUS) for n in range(3)]
    table = fits.getdata(run(tmp_path, rows).folder / "healpix.fits")
    assert len(set(table["PIXEL"])) == len(table) < 3


def test_both_files_have_a_picture(scattered):
    for draw, name in ((draw_healpix_file, "healpix.fits"), (draw_moc_file, "moc.fits")):
        image = draw(scattered[0].folder / name).axes[0].images[0].get_array()
        assert 100 < image.count() < 400  # three dots, of which one may be cut in two


def test_a_survey_smaller_than_a_sample_gets_empty_files(tmp_path, monkeypatch):
    monkeypatch.setattr(healpix, "MIN_CELL_PIXELS", 10_000)
    folder = run(tmp_path, [write_pointing(tmp_path, "a")]).folder
    assert len(fits.getdata(folder / "healpix.fits")) == 0
    assert MOC.from_fits(folder / "moc.fits").empty()
    with pytest.raises(SensmapError, match="no cell"):
        draw_moc_file(folder / "moc.fits")
