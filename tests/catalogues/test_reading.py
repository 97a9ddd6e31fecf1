import numpy as np
import pytest
from astropy.table import Table

from sensmap import SensmapError
from sensmap.catalogues.reading import ON_CHIP_COUNTS, parse_condition, read_catalogue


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


@pytest.mark.parametrize("suffix", ["fits", "csv", "vot"])
def test_a_stack_counts_each_source_once(tmp_path, suffix):
    n_obs = np.ma.array([2, 0, 0, 1, 0], mask=[0, 1, 1, 0, 1])
    table = Table({"SRCID": 3 * 10**15 + np.array([1, 1, 1, 2, 2]), "N_OBS": n_obs})
    table["EP_DET_ML"], table["STACK_DET_ML"] = [5, 1, 1, 4, 4], [9.0, np.nan, np.nan, 7, np.nan]
    table.write(tmp_path / f"s.{suffix}", format={"vot": "votable"}.get(suffix, suffix))
    catalogue = read_catalogue(tmp_path / f"s.{suffix}")
    assert (catalogue.rows.tolist(), catalogue.detml().tolist()) == ([1, 4], [9, 7])


def test_repeated_detections_are_told_from_reused_ids():
    table = Table({"SRCID": [1, 1, 1], "RA": [359.9999, 10, 0.0001], "DEC": [2.0, 2, 2]})
    read_catalogue(table[:2]).require_distinct()
    with pytest.raises(SensmapError, match="row 3 repeats"):
        read_catalogue(table).require_distinct()


@pytest.mark.parametrize(
    "contents",
    [
        *(
            f"{pair}\n150.5,-0.25\n"
            for pair in ["RAdeg,DEdeg", "_RAJ2000,_DEJ2000", "RAICRS,DEICRS"]
        ),
        "RA (J2000),Dec (J2000)\n150.5,-0.25\n",
        "RA (h),Dec (arcmin)\n10.033333333,-15\n",
        "ra,dec\n150d30m00s,-0d15m00s\n",
        "RAh RAm RAs DE- DEd DEm DEs\n10 2 0.0 - 0 15 0\n",
        '#RESOURCE=x\n\nRAJ2000\tDEJ2000\n"h:m:s"\t"d:m:s"\n-----\t-----\n10 02 00.0\t-00 15.0\n',
    ],
)
def test_positions_as_journals_give_them(tmp_path, contents):
    (tmp_path / "list").write_text(contents)
    np.testing.assert_allclose(read_catalogue(tmp_path / "list").positions(), [[150.5], [-0.25]])


def test_other_position_columns_go_by_their_ucd_or_are_named(tmp_path):
    table = Table({"a": [1.0], "b": [2.0], "c": [3.0]})
    with pytest.raises(SensmapError, match="--position-columns"):
        read_catalogue(table).positions()
    assert read_catalogue(table, position_columns=["A", "c"]).positions() == ([1], [3])
    for name, ucd in zip("abc", ["pos.eq.ra", "pos.eq.ra;meta.main", "pos.eq.dec"], strict=True):
        table[name].meta["ucd"] = ucd
    table.write(tmp_path / "t.vot", format="votable")
    assert read_catalogue(tmp_path / "t.vot").positions() == ([2], [3])


def test_on_chip_counts_are_never_taken_for_the_total():
    table = Table({"SCTS": [40.0], "PN_CTS": [30.0], "ML_CTS": [50.0], "MASKFRAC": [0.8]})
    catalogue = read_catalogue(table)
    assert catalogue.amplitudes("scts").quantity == ON_CHIP_COUNTS
    assert [catalogue.total_amplitudes(name).values[0] for name in ("SCTS", "ML_CTS")] == [50, 50]
    with pytest.raises(SensmapError, match="PN_MASKFRAC"):
        catalogue.total_amplitudes("PN_CTS")


def test_extents_come_in_arcsec():
    assert read_catalogue(Table({"EXT": [0, 2.0], "SCTS": [1, 1]})).extents(4.0).tolist() == [0, 8]
    assert read_catalogue(Table({"EXT": [0.5]}, units=["arcmin"])).extents(4.0) == [30]
    assert read_catalogue(Table({"RA": [1.0]})).extents() == [0]


def test_a_bound_is_converted_as_its_column_is():
    table = Table({"F": [2.0], "logFlux": [-14.0], "RA": [1.0], "DEC": [1.0], "FLUX_ERR": [1.0]})
    table["F"].unit, table["RA"].unit = "1e-14 mW/m2", "hourangle"
    catalogue = read_catalogue(table)
    bounds = [catalogue.bound(parse_condition(c)) for c in ("F>3", "logflux>-15", "RA<2")]
    np.testing.assert_allclose(bounds, [3e-14, 1e-15, 30])
    roles = [catalogue.role(name) for name in table.colnames]
    assert roles == ["amplitude", "amplitude", "position", "position", None]
    others = ["has_counterpart", "merged", "n_objects", "accurate", "flux_ratio"]
    assert not any(read_catalogue(Table({name: [1]})).role(name) for name in others)
