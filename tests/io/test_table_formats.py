import gzip

import numpy as np
import pytest

from sensmap import SensmapError
from sensmap.io.tables import amplitude_column, numbers, read_table

RULE = "-" * 80 + "\n"
LAYOUT = (
    f"Byte-by-byte Description of file: table*.dat\n{RULE}"
    f"   Bytes Format Units      Label     Explanations\n{RULE}"
    "   1-  4 A4     ---        Name      Name\n"
    "   6-  8 F3.1   ---        z         ? Redshift\n"
    "  10- 12 F3.1   10-17W/m2  Flux      Flux\n"
    f"  14- 18 F5.1   [mW/m2]    Hard      Log of a flux\n{RULE}"
)
ROWS = "XS 1 0.5 1.0 -14.0\nXS 2     2.0 -13.0\n"


def votable(*tables):
    def element(name, fields, rows):
        head = "".join(f"<FIELD {field}/>" for field in fields)
        body = "".join("<TR>" + "".join(f"<TD>{c}</TD>" for c in row) + "</TR>" for row in rows)
        return f'<TABLE name="{name}">{head}<DATA><TABLEDATA>{body}</TABLEDATA></DATA></TABLE>'

    inside = "".join(element(*table) for table in tables)
    return f'<?xml version="1.0"?>\n<VOTABLE version="1.3"><RESOURCE>{inside}</RESOURCE></VOTABLE>'


@pytest.mark.parametrize("name", ["paper_mrt.txt", "table1.dat", "table1.dat.gz"])
def test_journal_tables(tmp_path, name):
    (tmp_path / "ReadMe").write_text(LAYOUT)
    title = f"Title: Made up\nAuthors: None\nTable: Sources\n{'=' * 80}\n{LAYOUT}"
    contents = (title * name.endswith(".txt") + ROWS).encode()
    (tmp_path / name).write_bytes(gzip.compress(contents) if name.endswith(".gz") else contents)
    table = read_table(tmp_path / name)
    assert list(table["Name"]) == ["XS 1", "XS 2"]
    np.testing.assert_array_equal(numbers(table, "z"), [0.5, np.nan])
    np.testing.assert_allclose(amplitude_column(table, "flux"), [1e-14, 2e-14])
    np.testing.assert_allclose(amplitude_column(table, "hard"), [1e-14, 1e-13])


def test_votable_fields_go_by_name_and_keep_their_text(tmp_path):
    fields = ['ID="col0" name="flux_b" datatype="double"', 'name="ML" datatype="char"']
    fields.append('name="NAME" datatype="char" arraysize="*"')
    (tmp_path / "t").write_text(votable(("a", fields, [(1e-14, "6.5", "one"), (2e-14, "25", "")])))
    table = read_table(tmp_path / "t")
    assert [list(numbers(table, name)) for name in ("flux_b", "ML")] == [[1e-14, 2e-14], [6.5, 25]]
    assert table["NAME"].dtype.kind == "U" and table["NAME"][0] == "one"


def test_one_of_several_tables_is_found_by_its_column_or_its_name(tmp_path):
    flux, path = ['name="flux" datatype="double"'], tmp_path / "t.vot"
    notes = ("notes", ['name="n" datatype="int"'], [(1,)])
    path.write_text(votable(notes, ("soft", flux, [(1,)])))
    assert read_table(path, expect=["FLUX"])["flux"][0] == 1
    path.write_text(votable(notes, ("soft", flux, [(1,)]), ("J/A+A/hard", flux, [(2,)])))
    with pytest.raises(SensmapError, match=r"notes, soft, J/A\+A/hard; choose one"):
        read_table(path, expect=["flux"])
    assert [read_table(f"{path}[{own}]")["flux"][0] for own in ("J/A+A/hard", 2)] == [2, 1]
