"""Extended sources through the commands and the public functions."""

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap import SensmapError
from sensmap.calibration.choice import MEASURED
from sensmap.cli.make_sensmap import main
from tests.small_field import assert_valid_fits, write_field
from tests.survey.fields import map_of, run, write_pair, write_pointing


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    names = ("background", "exposure", "mask")
    return dict(zip(names, write_field(tmp_path_factory.mktemp("field")), strict=True))


def words(files, *more):
    return [files["background"], "--exposure", files["exposure"], "--mask", files["mask"], *more]


def test_a_grid_holds_each_extents_own_areas_and_interpolates_between(files, tmp_path):
    output, picture = str(tmp_path / "clusters.fits"), tmp_path / "clusters.png"
    options = ["--extent", "24,8", "--extent", "14,40", "--ext-ml", "4", "--plot", str(picture)]
    assert main(words(files, *options, "-o", output, "--quiet")) == 0
    header, grid = fits.getheader(output), sensmap.extent_grid(output)
    assert (header["EXTENT"], header["EXT_ML"]) == (24, 4) and picture.exists()
    assert grid.cores.tolist() == [8, 14, 24, 40]
    for core, allowed in [(8, 0.002), (24, 0.002), (18, 0.02)]:
        own = sensmap.sensitivity_map(**files, extent=core, ext_ml=4).coverage["FLUX"]
        found = grid.probability(own["S"].data, core)
        np.testing.assert_allclose(found, own["AREA_TRUE"].data / header["AREA"], atol=allowed)
    assert grid.area(1e-17 * u.W / u.m**2, 0.5 * u.arcmin) == pytest.approx(grid.area(1e-14, 30))
    with pytest.raises(SensmapError, match="from 8 to 40 arcsec"):
        grid.area(1e-14, 41)
    assert_valid_fits(output)


def test_outputs_record_the_calibrations_digest(files):
    assert sensmap.sensitivity_map(**files).to_hdulist()[0].header["CALHASH"] == MEASURED.digest


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--extent", "0"], "positive"),
        (["--extent", "20,900"], "holds only"),
        (["--extent", "wide"], "--extent"),
        (["--ext-ml", "4"], "give extent too"),
        (["--extent", "20", "--method", "aperture"], "takes no extent"),
    ],
)
def test_a_bad_extent_gets_one_line(files, tmp_path, capsys, options, cause):
    assert main(words(files, *options, "-o", str(tmp_path / "out.fits"), "--quiet")) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and not any(tmp_path.iterdir())


def test_probe_solves_each_source_at_its_own_size(files):
    points, blobs = (sensmap.sensitivity_map(**files, extent=core) for core in (None, 20))
    y, x = np.argwhere(points.n_images > 0)[900]
    ra, dec = points.wcs.pixel_to_world_values([x] * 3, [y] * 3)
    limit = blobs.flux["MEAN"][y, x]
    sources = Table({"RA": ra, "DEC": dec, "EXT": [0, 20, 2000], "FLUX": [limit] * 3})
    table = sensmap.probe(points, sources, flux_column="FLUX").table
    assert table["EXT_USED"].data == pytest.approx([0, 20, 0], rel=0.01)
    assert table["FLUX_MEAN"].data[:2] / [points.flux["MEAN"][y, x], limit] == pytest.approx(
        1, 0.01
    )
    assert table["P_PASS"][0] > 0.99 and table["P_PASS"][1] == pytest.approx(0.5, abs=0.02)
    assert np.isnan(table["P_PASS"][2]) and np.isnan(table["AREA_TRUE"][1])

    for result, options in [(points, {"extent": 20}), (blobs, {})]:
        here = sensmap.probe_position(result, ra[0], dec[0], **options)
        assert here.dof == 4 and here.limits["MEAN"] / limit == pytest.approx(1, 1e-3)


def test_a_survey_of_one_pointing_has_its_maps_grid(tmp_path):
    row, options = write_pointing(tmp_path, "a"), {"extent": [10, 20], "ext_ml": 3}
    survey = run(tmp_path, [row], **options)
    grid, expected = (
        sensmap.extent_grid(survey.folder),
        map_of(tmp_path, row, **options).extent_grid,
    )
    found = grid.area(expected.amplitudes, expected.cores[:, None])
    np.testing.assert_allclose(found, expected.areas["TRUE"], atol=0.01 * expected.area_deg2)


def test_a_joint_survey_finds_clusters_that_its_pointings_miss(tmp_path):
    rows = write_pair(tmp_path)
    deepest, joint = (
        run(tmp_path, rows, overlap, overlap=overlap, extent=15).coverage.curves["TRUE"]
        for overlap in ("deepest", "joint")
    )
    points = run(tmp_path, rows, "points", overlap="joint").coverage.curves["TRUE"]
    assert points.log_flux_at(0.15) + 0.2 < joint.log_flux_at(0.15) < deepest.log_flux_at(0.15)
