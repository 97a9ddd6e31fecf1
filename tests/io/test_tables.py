import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError
from sensmap.io.tables import column, numbers, read_table

SPELLINGS = {
    "commas": "name,flux,z\na,1.5e-14,0.5\nb,2e-15,-1.25\n",
    "windows": "\ufeffName,FLUX,Z\r\na,1.5e-14,0.5\r\nb,2e-15,-1.25\r\n",
    "decimal commas": "sep=;\nname;flux;z\na;1,5E-14;0,5\nb;2E-15;-1,25\n",
    "quoted decimal commas": 'name,flux,z\na,"1,5e-14","0,5"\nb,2e-15,"-1,25"\n',
    "blanks and decimal commas": "name flux z\na 1,5e-14 0,5\nb 2e-15 -1,25\n",
    "tabs": "name\tflux\tz\na x\t1.5e-14\t0.5\nb\t2e-15\t−1.25",
    "tabs and blanks": "name  flux\tz\na\t1.5e-14  0.5\nb\t\t2e-15\t-1.25\n",
    "blanks in one row": "name\tflux\tz\na\t1.5e-14 0.5\nb\t2e-15\t-1.25\n",
    "tabs and an empty first cell": "name\tflux\tz\n\t1.5e-14\t0.5\né\t2e-15\t-1.25\n",
    "no units": "name,flux,z\n,-,-\na,1.5e-14,0.5\nb,2e-15,-1.25\n",
    "commented header": "# from a paper\n#  name flux z\n a 1.5D-14 .5 # odd\n b 2e-15 -1.25\n",
    "title": "My sources,,\nExported 2020,,\n,,\nname,flux,z\n\na,1.5e-14,0.5\n,,\nb,2e-15,-1.25\n",
    "title as wide as the table": "Three word title\nname flux z\na 1.5e-14 0.5\nb 2e-15 -1.25\n",
    "empty columns": ",name, flux , z,\n,a, 1.5e-14 , 0.5,\n,b, 2e-15, -1.25,\n",
    "units in names": "name,Flux (cgs),z\na,1.5e-14,0.5\nb,2e-15,-1.25\n",
    "row of units": "name,flux,z\n,erg/s/cm2,\na,1.5e-14,0.5\nb,2e-15,-1.25\n",
    "VizieR": "name;flux;z\n ;mW/m2; \n----;----;--\na;1.5e-14;0.5\nb;2e-15;-1.25\n",
    "bars": "| name | flux | z |\n|---|---|---|\n| a | 1.5e-14 | 0.5 |\n| b | 2e-15 | -1.25 |\n",
    "line break in a cell": 'name,flux,z\n"a\nx",1.5e-14,0.5\nb,2e-15,-1.25\n',
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(contents, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_table(path, **options)

    return write_and_read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_numbers(read, spelling):
    table = read(SPELLINGS[spelling])
    assert len(table.colnames) == 3
    assert list(numbers(table, "flux")) == [1.5e-14, 2e-15]
    assert list(numbers(table, "redshift", "z")) == [0.5, -1.25]


@pytest.mark.parametrize("name", ["t.fits", "t.ecsv", "t.vot", "t.tbl"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_astropy_formats_are_known_by_their_content(tmp_path, read, name, pack):
    formats = {"t.vot": "votable", "t.tbl": "ascii.ipac"}
    original = Table({"flux": [1.5, 2.5], "id": ["007", "a b"]})
    original.write(tmp_path / name, format=formats.get(name))
    table = read(pack((tmp_path / name).read_bytes()))
    assert list(table["flux"]) == [1.5, 2.5]
    assert list(table["id"]) == ["007", "a b"]


def test_meta_and_the_preferred_extension(tmp_path):
    tables = [fits.BinTableHDU(Table({"a": [n]}), name=f"T{n}") for n in (1, 2)]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"DETML": 6})), *tables]).writeto(
        tmp_path / "t.fits"
    )
    assert read_table(tmp_path / "t.fits")["a"][0] == 1
    second = read_table(tmp_path / "t.fits", hdu="T2")
    assert (second["a"][0], second.meta["DETML"]) == (2, 6)


def test_text_stays_text(read):
    contents = "pointing,background,run,mask\n0098010101,my data/b.fits,1e3\n12,c.fits,7,m.fits\n"
    table = read(contents, text=["RUN"])
    assert list(table[0]) == ["0098010101", "my data/b.fits", "1e3", ""]
    assert list(numbers(table, "pointing")) == [98010101, 12]


@pytest.mark.parametrize("header", ["pointing background", "# pointing background"])
def test_expected_names_find_the_header_among_rows_of_text(read, header):
    table = read(f'My survey\n{header}\na "my b.fits"\nb c.fits\n', expect=["Pointing"])
    assert list(column(table, "background")) == ["my b.fits", "c.fits"]


@pytest.mark.parametrize("name", ["arches", "deg2", "(north)"])
def test_a_first_row_of_names_is_no_row_of_units(read, name):
    contents = f"pointing,background\n{name},a.fits\n0123456789,b.fits\n"
    table = read(contents, expect=["pointing"], text=["pointing"])
    assert list(column(table, "pointing")) == [name, "0123456789"]


def test_no_header_and_empty_cells(read):
    table = read("1,2\n3,\n5,NA\n7,8\n")
    np.testing.assert_array_equal(numbers(table, "col2"), [2, np.nan, np.nan, 8])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "holds no table"),
        ("a b\n1 2\n3\n4 5\n6 7\n", "line 3 has 1 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,a\n1,2\n", "two columns"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quote is never closed"),
        ("a;b\n1,234;1\n2,500;2\n", "row 1: '1,234' is not a number"),
        ("a;b\n1.234;1,5\n12;2\n", "ambiguous"),
        ("a,b\n1,2\n<3,4\n", "column a, row 2"),
        ("b,c\n1,2\n", "no column a; it has b, c"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04", "save the table as CSV"),
        (b"\x1f\x8b\x08", "cannot read"),
        (b"SIMPLE  =  nonsense", "cannot read"),
    ],
)
def test_bad_tables_name_the_cause(read, contents, message):
    with pytest.raises(SensmapError, match=message):
        numbers(read(contents), "a")


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1),
    st.sampled_from([",", ";", "\t", "  ", ", "]),
)
def test_floats_come_back_exactly(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "floats.txt"
    path.write_text("\n".join(separator.join(map(str, row)) for row in [("x", "y"), *rows]))
    assert [tuple(row) for row in read_table(path)] == rows


def test_signalling_nans_come_out_quiet():
    for bits, kind in ((np.uint32(0x7FA00000), "f4"), (np.uint64(0x7FF4 << 48), "f8")):
        values = numbers(Table({"x": np.array([bits]).view(kind)}), "x")
        assert np.isnan(values + 1).all()


def test_a_wide_table_offers_the_names_nearest_to_a_missing_one():
    table = Table({name: [1] for name in [*(f"OTHER_{n}" for n in range(40)), "EP_TOT_FLUX"]})
    with pytest.raises(SensmapError, match="it has EP_TOT_FLUX, "):
        numbers(table, "ep_flux")


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "#NAME?"])
@pytest.mark.parametrize("mark", ", ")
def test_a_spreadsheets_error_in_the_first_cell_is_no_comment(tmp_path, cell, mark):
    path = tmp_path / "sources.csv"
    path.write_text(f"name,flux\n{cell},1.5\n# a comment\nb,2.5\n".replace(",", mark))
    assert list(read_table(path)["flux"]) == [1.5, 2.5]


def test_a_published_curve_that_mixes_tabs_and_blanks(real_data):
    path = real_data / "xmm-cosmos" / "xmmcosmos-area.dat"
    np.testing.assert_array_equal([list(row) for row in read_table(path)], np.loadtxt(path))
