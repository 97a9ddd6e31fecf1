"""The parser alone. Whole calls are in test_esensmap.py."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sensmap.cli.running import UsageError
from sensmap.cli.sas import is_sas_syntax, parameter_list, parse_sas, split_list

FILES = ["expimagesets=e.ds", "bkgimagesets=b.ds", "sensimageset=s.ds"]
PLAIN = {"exposure": ["e.ds"], "background": ["b.ds"], "output": "s.ds"}
PLAIN |= {"detml": 10, "overwrite": True, "outunit": "rate"}


def parse(*words, **environment):
    return parse_sas([*FILES, *words], environment).values


@pytest.mark.parametrize(
    ("words", "selected"),
    [
        (["bkgimagesets=b.ds"], True),
        (["b.ds", "--mlmin=10"], True),
        (["b.ds", "--mlmin", "10"], True),
        (["MLMIN=10"], True),
        (["b.ds", "--ecf=2", "--detml=6", "-o", "s.fits"], False),
        (["run/mlmin=10/b.ds"], False),
    ],
)
def test_a_name_that_only_sas_has_selects_the_syntax(words, selected):
    assert is_sas_syntax("make-sensmap", words) == selected
    assert is_sas_syntax("esensmap", words)


@pytest.mark.parametrize(
    "words",
    [
        "",
        "-w",
        "-w 3",
        "--warning=3",
        "-w SomeCode",
        "-a ccf -i ccf.cif -f a.CCF -o odf/",
        "--ccfpath=ccf --ccf ccf.cif --ccffiles=a.CCF --odf=odf -oodf",
        "-t --trace",
        "ecf=",
        "ecf=''",
        "ecf=0",
        "--ecf=0.0",
        "outunit=RATE",
        "--mlmin=10",
        "mlmin='10'",
        "detml=1e1",
    ],
)
def test_words_that_change_nothing(words):
    assert parse(*words.split()) == PLAIN
    assert parse_sas([*words.split(), *FILES], {}).values == PLAIN


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["-V", "2"], {"quiet": False}),
        (["-V0"], {"quiet": True}),
        (["--verbosity=0"], {"quiet": True}),
        (["quiet=yes", "-V", "4"], {"quiet": True}),
        (["-c"], {"overwrite": False}),
        (["--overwrite", "--noclobber"], {"overwrite": False}),
        (["-c", "--overwrite"], {"overwrite": False}),
        (["ecf=1.5  2\n3"], {"ecf": [1.5, 2, 3]}),
        (["--ecf", "1", "--ecf=2"], {"ecf": [1, 2]}),
        (
            ["percentile=10 50", "percentile=5", "--percentile", "1"],
            {"percentiles": [10, 50, 5, 1]},
        ),
        (["sky-background=1e-3"], {"sky_background": [1e-3]}),
        (["sky_background=1e-3"], {"sky_background": [1e-3]}),
        (["optical_axis=1 -2 3 4"], {"optical_axis": [(1, -2), (3, 4)]}),
        (["--optical-axis", "1", "-2"], {"optical_axis": [(1, -2)]}),
        (["method=box", "threads=2"], {"method": "box", "threads": 2}),
        (["psf=king:6,1.5", "plot=my map.png"], {"psf": ["king:6,1.5"], "plot": "my map.png"}),
    ],
)
def test_options_and_our_own_parameters(words, values):
    assert parse(*words) == PLAIN | values


@pytest.mark.parametrize(("word", "wanted"), [("-m", "help"), ("--dialog", "parameters")])
def test_the_manual_and_the_dialog_are_printed(word, wanted):
    assert parse_sas([word], {}).request == wanted


def test_sas_clobber():
    assert parse(SAS_CLOBBER="0")["overwrite"] is False
    assert parse(SAS_CLOBBER="1")["overwrite"] is True
    assert parse("--overwrite", SAS_CLOBBER="0")["overwrite"] is True


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["detmaskset=m.ds"], "did you mean detmasksets"),
        (["MLMIN=3"], "did you mean mlmin"),
        (["zzz=1"], "-p lists"),
        (["mlmin=10", "detml=10"], "mlmin and detml mean the same"),
        (["mlmin=10", "mlmin=6"], "given twice"),
        (["bkgimagesets=c.ds"], "given twice"),
        (["mlmin=ten"], "mlmin must be a number"),
        (["detmasksets="], "empty"),
        (["ecf=1 ''"], "empty"),
        (["detmasksets=a ''"], "empty"),
        (["detmasksets='a b"], "never closed"),
        (["m2.ds"], "a list must be quoted"),
        (["-x"], "unknown option"),
        (["-V"], "needs a value"),
        (["-o", "mlmin=6"], "needs a value"),
        (["-V", "loud"], "verbosity"),
        (["outunit=counts"], "rate, flux or both"),
        (["threads=0"], "whole number"),
        (["quiet=maybe"], "yes or no"),
        (["optical_axis=1 2 3"], "pairs"),
    ],
)
def test_refusals(words, cause):
    with pytest.raises(UsageError, match=cause):
        parse(*words)


def test_missing_parameters_are_named():
    with pytest.raises(UsageError, match="expimagesets and sensimageset"):
        parse_sas(["bkgimagesets=b.ds"], {})


def test_every_listed_parameter_is_known():
    for line in parameter_list().splitlines():
        with pytest.raises(UsageError, match=r"empty value|no value is given"):
            parse_sas([line.partition("=")[0] + "="], {})


@pytest.mark.parametrize(
    ("text", "items"),
    [
        (" a  b\n\tc ", ["a", "b", "c"]),
        ("'a b' \"c\" d:MASK", ["a b", "c", "d:MASK"]),
        ("'a b'", ["a", "b"]),
        ("\"'a' 'b'\"", ["a", "b"]),
        ("O'Neil/a D'Or/b", ["O'Neil/a", "D'Or/b"]),
        ("x" * 200 + " " + "y" * 200, ["x" * 200, "y" * 200]),
    ],
)
def test_lists(text, items):
    assert split_list(text) == items


def test_one_file_with_blanks_is_not_a_list(tmp_path):
    path = tmp_path / "my field.ds"
    path.touch()
    for text in (f"{path}", f"'{path}'"):
        assert split_list(text) == [str(path)]
    assert split_list(f"'{path}:MASK'") == [f"{path}:MASK"]


def test_a_list_that_starts_with_a_block_is_still_a_list(tmp_path):
    (tmp_path / "a.ds").touch()
    items = [f"{tmp_path}/a.ds:MASK", "b.ds"]
    assert split_list(" ".join(items)) == items


NAME = st.text("abé星/._-:=[]$", min_size=1, max_size=8).map("no-such-{}".format)
BLANK = st.text(" \t\n", min_size=1, max_size=3)


@given(st.lists(st.tuples(NAME, st.sampled_from(["", "'", '"']), BLANK), min_size=1, max_size=6))
def test_any_spacing_and_quoting_gives_the_same_list(items):
    text = "".join(f"{quote}{name}{quote}{blank}" for name, quote, blank in items)
    assert parse(f"detmasksets={text}")["mask"] == [name for name, _, _ in items]


@given(st.permutations([*([word] for word in FILES), ["-V", "2"], ["-c"], ["-w"], ["mlmin=6"]]))
def test_order_does_not_matter(groups):
    words = [word for group in groups for word in group]
    assert parse_sas(words, {}).values == PLAIN | {"detml": 6, "quiet": False, "overwrite": False}


PIECES = ["-", "--", "=", "'", '"', " ", "\n", "\0", "1", "nan", "²", "V", "w", "o", "c", "yes"]
PIECES += [line.partition("=")[0] for line in parameter_list().splitlines()]
WORD = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.text(max_size=6)


@settings(max_examples=400)
@given(st.lists(WORD, max_size=3))
def test_nonsense_is_parsed_or_refused(words):
    try:
        call = parse_sas([*FILES, *words], {})
    except UsageError as error:
        assert str(error)
    else:
        assert call.request or call.values["background"][0] == "b.ds"
