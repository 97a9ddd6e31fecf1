import numpy as np
import pytest

from sensmap import SensmapError
from sensmap.coverage.reading import read_coverage
from tests.population import gaussian_survey


@pytest.fixture
def read(tmp_path):
    def write_and_read(contents):
        (tmp_path / "area.txt").write_text(contents)
        return read_coverage(tmp_path / "area.txt")

    return write_and_read


@pytest.mark.parametrize(
    "contents",
    [
        "-15 0\n-14 1\n-13 2\n",
        "0 0\n1e-15 0\n1e-14 1\n1e-13 2\n",
        "Area (deg2);Flux\n2;1,0E-13\n1;1,0E-14\n0;1,0E-15\n",
        "# S  area_arcmin2\n1e-15 0\n1e-14 3600\n1e-13 7200\n",
        "row,log_flux,sky area\n1,-15,0\n2,-14,1\n3,-13,2\n",
    ],
)
def test_two_columns_in_any_dress(read, contents):
    [curve] = read(contents).curves.values()
    np.testing.assert_allclose(curve.area(np.array([-16, -14.5, -13.5, -9])), [0, 0.5, 1.5, 2])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("-15 2\n-14 1\n-13 0.1\n", "cumulative"),
        ("-15 0\n-14 0\n", "some area"),
        ("flux,area\n-15,0\n-14,\n-13,2\n", "row 2"),
        ("flux,fraction\n-15,0\n-14,1\n", "area in deg2"),
        ("1 2 3\n4 5 6\n", "not an area curve"),
    ],
)
def test_bad_curves(read, contents, message):
    with pytest.raises(SensmapError, match=message):
        read(contents)


def test_ersensmap_areas_belong_to_the_top_of_their_bins(real_data):
    [curve] = read_coverage(real_data / "erosita/AreaTable.fits.gz").curves.values()
    assert curve.area(-13.95) == pytest.approx(0.5057481, rel=1e-5)


def test_the_response_follows_the_quantity_and_a_survey_is_its_folder(tmp_path):
    gaussian_survey.coverage(1).writeto(tmp_path / "coverage.fits")
    flux, rate = read_coverage(tmp_path), read_coverage(tmp_path, "rate")
    np.testing.assert_allclose(rate.response.true / flux.response.true, 2e11)
    with pytest.raises(SensmapError, match="no areas by COUNTS"):
        read_coverage(tmp_path, "counts")


def test_a_simulation_is_not_said_to_be_of_isolated_sources():
    hdus = gaussian_survey.coverage(1)
    assert read_coverage(hdus).sky_words == "if isolated"
    hdus[0].header["SMKIND"] = "SIMULATION"
    assert read_coverage(hdus).sky_words == "as on simulated skies"
