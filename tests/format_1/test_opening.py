"""Files that release 0.1.1 wrote still open, and give what they gave then."""

import tarfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import sensmap
from sensmap.io.outputs import read_kind
from sensmap.io.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore:.*sources left out")
KINDS = {
    "map.fits": "MAP",
    "survey/coverage.fits": "SURVEY",
    "survey/mosaics/0001_a.fits": "MOSAIC",
    "survey/pointings.csv": "POINTINGS",
    "coverage.fits": "COVERAGE",
    "probe.fits": "PROBE",
    "lognlogs.ecsv": "LOGNLOGS",
    "xlf.ecsv": "XLF",
    "grid.ecsv": "GRID",
    "validate.ecsv": "VALIDATE",
}


@pytest.fixture(scope="module", autouse=True)
def among_the_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(Path(__file__).with_name("files.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    with chdir(folder):
        yield


def assert_same(new, old, columns, rtol):
    for column in columns:
        ours, theirs = (np.ma.filled(table[column], np.nan) for table in (new, old))
        assert np.isfinite(theirs).any()
        np.testing.assert_allclose(ours, theirs, rtol=rtol, err_msg=column)


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_is_recognised_and_drawn(name):
    assert read_kind(Path(name)) == KINDS[name]
    assert any(axes.has_data() for axes in sensmap.plot_file(name).axes)


@pytest.mark.parametrize("source", ["map.fits", "survey/coverage.fits"])
def test_every_area_curve_is_read(source):
    old = Table.read(source, "COVERAGE_FLUX")
    assert len(old.colnames) == 6
    assert_same(sensmap.sky_coverage(source).table, old, old.colnames, rtol=1e-6)


@pytest.mark.parametrize("coverage", ["survey", "coverage.fits", "coverage.dat"])
def test_a_coverage_gives_its_areas_to_the_counts(coverage):
    old = Table.read(
        "survey/coverage.fits" if coverage == "survey" else "map.fits", "COVERAGE_FLUX"
    )
    new = sensmap.lognlogs("catalogue.fits", coverage=coverage, flux_column="FLUX", model="none")
    areas = np.interp(np.log(new.table["S"]), np.log(old["S"]), old["AREA_PROB"])
    np.testing.assert_allclose(new.table["AREA"], areas, rtol=0.01)


def test_a_maps_response_gives_the_same_fit():
    new = sensmap.lognlogs(
        "catalogue.fits", coverage="map.fits", flux_column="FLUX", model="single"
    )
    old = read_table("lognlogs.ecsv")[1:]  # Its first row is fainter than every source.
    assert_same(new.table, old, ["S", "AREA", "N_CUM", "FIT_N_CUM"], rtol=0.01)


@pytest.mark.parametrize(
    ("result", "options", "written"),
    [
        ("map.fits", {"prior": "lognlogs.ecsv"}, "probe.fits"),
        ("survey", {"slope": 1.6}, "probe_survey.fits"),
    ],
)
def test_inputs_and_settings_are_read_again_by_probe(result, options, written):
    new, old = sensmap.probe(result, "catalogue.fits", **options).table, read_table(written)
    assert set(old.colnames) <= set(new.colnames)
    numbers = [name for name in old.colnames if old[name].dtype.kind == "f"]
    assert_same(new, old, [name for name in numbers if "S_TRUE" not in name], rtol=0.005)
    # The fitted amplitude has since got Poisson's tail, which moves single posteriors.
    assert np.ma.median(new["S_TRUE"] / old["S_TRUE"]) == pytest.approx(1, abs=0.01)


def test_a_grid_gives_the_same_limits():
    new = sensmap.sensitivity_map("bkg_a.fits", exposure="exp_a.fits", calibration="grid.ecsv")
    old, plain = np.load("with_grid.npy"), fits.getdata("map.fits", "FLUX_MEAN")
    assert np.nanmax(abs(old / plain - 1)) > 0.002
    np.testing.assert_allclose(new.flux["MEAN"], old, rtol=0.001)
