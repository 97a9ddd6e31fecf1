import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError
from sensmap.catalogues.reading import read_catalogue


def emldetect_list(cameras, bands):
    rows = [(n, c, b, 10.0 * n + c + b) for n in (1, 2) for c in cameras for b in bands]
    return Table(rows=rows, names=["ML_ID_SRC", "ID_INST", "ID_BAND", "DET_ML"])


@pytest.mark.parametrize(
    ("cameras", "bands", "detml"),
    [([0, 1, 2], [0, 1, 2], [10, 20]), ([1], [0, 1], [11, 21]), ([1], [4], [15, 25])],
)
def test_a_source_counts_once(cameras, bands, detml):
    assert list(read_catalogue(emldetect_list(cameras, bands)).detml()) == detml


def test_band_rows_without_a_summary_are_refused():
    with pytest.raises(SensmapError, match="no summary"):
        read_catalogue(emldetect_list([1], [1, 2]))


@pytest.mark.parametrize(
    ("path", "sources"),
    [("erosita/MaxLikSourceList.fits.gz", 481), ("emldetect/P0886070101EPX000OBSMLI0000.fits", 47)],
)
def test_real_lists(real_data, path, sources):
    catalogue = read_catalogue(real_data / path)
    assert len(catalogue) == len(set(catalogue.positions()[0])) == sources
    assert catalogue.detml().min() > 4


@pytest.mark.parametrize(
    "contents",
    ["150.5 -2.25\n", "RAJ2000;DEJ2000\n150,5;-2,25\n", "ra,dec\n10:02:00,-02:15:00\n"],
)
def test_positions(tmp_path, contents):
    (tmp_path / "list").write_text(contents)
    catalogue = read_catalogue(tmp_path / "list")
    np.testing.assert_allclose(catalogue.positions(), [[150.5], [-2.25]])
    assert catalogue.detml() is None


def test_positions_follow_their_unit_and_are_checked():
    table = Table({"RA": [np.pi, 1], "DEC": [0.0, 2]}, units={"RA": "rad", "DEC": "rad"})
    assert read_catalogue(table[:1]).positions()[0] == pytest.approx(180)
    with pytest.raises(SensmapError, match="row 2 has no valid position"):
        read_catalogue(table).positions()


SOURCES = Table(
    {
        "class": ["AGN", "Star", "agn"],
        "ext": np.float32([0, 0.1, 7]),
        "good": [True, True, False],
        "seen": ["no", "Yes", "y"],
    }
)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        ("CLASS != star", [1, 3]),
        ("ext<=0.1", [1, 2]),
        ("good", [1, 2]),
        ("good=false", [3]),
        (["seen", "class='AGN'"], [3]),
    ],
)
def test_conditions_select_rows(conditions, rows):
    assert list(read_catalogue(SOURCES).where(conditions).rows) == rows


@pytest.mark.parametrize("condition", ["class!=stars", "ext>x", "class", "ext>9", "colour=red"])
def test_bad_conditions_are_refused(condition):
    with pytest.raises(SensmapError):
        read_catalogue(SOURCES).where(condition)
