import csv

import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from sensmap import SensmapError
from sensmap.io.outputs import (
    escape,
    header_text,
    read_kind,
    stamped_primary,
    unescape,
    write_table,
)
from tests.small_field import assert_valid_fits


def sample():
    names = ["=1+1", "Müller, 星", "-12:03:04.5", "-x"]
    note = MaskedColumn(list("abcd"), mask=[0, 1, 0, 0])
    return Table({"NAME": names, "S": [1e-15, 2.5, 3, 4], "NOTE": note}, meta={"BY": "é" * 40})


@given(st.text())
def test_any_text_fits_in_a_header_and_comes_back(text):
    assert unescape(escape(text)) == text
    fits.Card("KEY", header_text(text)).verify("exception")


def test_symbols_are_spelled_out():
    assert header_text("ΔC ±3% within 1–15′") == "Delta C +/-3% within 1-15 arcmin"


@pytest.mark.parametrize("suffix", [".fits", ".FITS.gz", ".ecsv", ".csv"])
def test_a_table_comes_back_stamped(tmp_path, suffix):
    path, table = tmp_path / f"my tablé{suffix}", sample()
    write_table(table, path, "PROBE")
    assert read_kind(path) == "PROBE"
    assert list(Table.read(path)["S"]) == list(table["S"])
    assert table.meta == sample().meta and list(table["NAME"]) == list(sample()["NAME"])


def test_text_stays_text(tmp_path):
    for suffix in ("csv", "ecsv", "fits"):
        write_table(sample(), tmp_path / f"t.{suffix}", "PROBE")
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        names = [row["NAME"] for row in csv.DictReader(file)]
    assert names == ["'=1+1", "Müller, 星", "-12:03:04.5", "'-x"]
    assert list(Table.read(tmp_path / "t.ecsv")["NAME"]) == list(sample()["NAME"])
    assert list(map(unescape, fits.getdata(tmp_path / "t.fits")["NAME"])) == list(sample()["NAME"])
    assert_valid_fits(tmp_path / "t.fits")


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(SensmapError, match="must end in"):
        write_table(sample(), tmp_path / "t.xlsx", "PROBE")
    with pytest.raises(SensmapError, match="vector column V"):
        write_table(Table({"V": [[1, 2]]}), tmp_path / "t.csv", "PROBE")
    assert not any(tmp_path.iterdir())


def test_foreign_and_newer_files_are_told_apart(tmp_path):
    fits.PrimaryHDU().writeto(tmp_path / "foreign.fits")
    stamped_primary("MAP", {"SMFORMAT": 2}).writeto(tmp_path / "newer.fits")
    (tmp_path / "text.fits").write_text("hello\n" * 1000)
    (tmp_path / "empty.ecsv").touch()
    causes = {"foreign.fits": "no SMKIND", "newer.fits": "has format 2", "absent": "no such file"}
    causes |= {"text.fits": "not a", "empty.ecsv": "not a"}
    for name, cause in causes.items():
        with pytest.raises(SensmapError, match=cause):
            read_kind(tmp_path / name)
