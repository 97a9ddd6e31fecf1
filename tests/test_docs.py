"""The docs are run: the tutorial, the Python page, and the examples in docstrings."""

import doctest
import pkgutil
import re
import shlex
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from scipy.stats import poisson

import sensmap
from sensmap.cli import main, make_sensmap
from sensmap.io.outputs import read_kind, write_table
from sensmap.io.tables import read_table
from sensmap.plotting.kinds import FILE_DRAWERS, TABLE_DRAWERS
from sensmap.skies.example_catalogue import true_counts

# The search classes two of the tutorial's entries as extended.
pytestmark = pytest.mark.filterwarnings("ignore:2 sources left out, extended")
ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("data/*.md")]
HOW_TO = sorted(f"docs/how-to/{page.name}" for page in ROOT.glob("docs/how-to/*.md"))
PROGRAMS = {"sensmap": main.main, "make-sensmap": make_sensmap.main}
KINDS = sorted(FILE_DRAWERS | TABLE_DRAWERS)


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.M | re.S)


def commands(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def run(command):
    program, *words = shlex.split(command)
    assert PROGRAMS[program](words) == 0, command


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the tutorial's commands have run."""
    folder = tmp_path_factory.mktemp("tutorial")
    with chdir(folder):
        for command in commands("docs/tutorial.md"):
            run(command)
    return folder


def test_the_tutorial_recovers_the_true_counts(tutorial):
    table = Table.read(tutorial / "counts.ecsv")
    fitted = {table.meta[f"PAR{n}"]: n for n in range(1, 5)}
    for name, truth in {"slope_faint": 1.6, "slope_bright": 2.5, "log_break": -14.3}.items():
        value, error = (table.meta[f"{key}{fitted[name]}"] for key in ("VAL", "ERR"))
        assert value == pytest.approx(truth, abs=2 * error)
    rows = table[(table["S"] > 1e-15) & (table["S"] < 1e-14)]
    error = (rows["FIT_N_CUM_HI"] - rows["FIT_N_CUM_LO"]) / 2
    truth = true_counts().above(rows["S"].data)
    assert np.all(abs(rows["FIT_N_CUM"] - truth) < 2 * error) and np.all(error < 0.16 * truth)
    assert np.all(rows["N_CUM"][:3] > rows["FIT_N_CUM_HI"][:3])
    assert table["AREA"][-1] == pytest.approx(0.65, abs=0.005)


def test_the_tutorials_limits_keep_their_promises(tutorial):
    curves = Table.read(tutorial / "check.fits", "CURVES")
    assert np.all(abs(curves["MEASURED"] - curves["PROMISED"]) < 0.02 + 2.5 * curves["ERROR"])
    # Nothing is at the target, so its upper limit is near the flux that would have been detected.
    (limit,) = Table.read(tutorial / "upper.ecsv")["FLUX_UPPER"]
    assert 1e-15 < limit < 5e-15


@pytest.fixture(scope="module")
def written(tutorial):
    """A file of each kind."""
    with chdir(tutorial):
        field = "demo/bkg.fits --exposure demo/exp.fits"
        run(f"sensmap calibrate {field} --inject sims --images 1")
        run(f"sensmap calibrate {field} --fits 1000 -o grid.ecsv")
        run(f"sensmap validate {field} --fits 200 -o check.ecsv")
        seen = "demo/counts.fits --background demo/bkg.fits --exposure demo/exp.fits"
        run(f"sensmap upper-limits {seen} --sources none --method aperture -o upper.fits")
        Path("epochs.csv").write_text("pointing,counts,exposure\na,demo/counts.fits,demo/exp.fits")
        run("sensmap upper-limits epochs.csv --at 150.02,2.01 -o curve.ecsv")
        run("sensmap coverage field.fits -o area.fits")
    files = [path for path in tutorial.rglob("*") if path.suffix in (".fits", ".ecsv", ".FTZ")]
    return {read_kind(path): path for path in sorted([*files, tutorial / "survey/pointings.csv"])}


def test_validate_finds_what_it_promises(written, tutorial):
    table = Table.read(tutorial / "check.ecsv")
    curves, noise = table[table["CURVE"] != "NOISE"], table[table["CURVE"] == "NOISE"]
    assert np.all(abs(curves["MEASURED"] - curves["PROMISED"]) < 0.02 + 2 * curves["ERROR"])
    # About one empty field in a thousand passes, so the detections are a small Poisson number.
    trials = noise["N_PIXELS"] * table.meta["FITS"]
    low, high = poisson.interval(0.99, trials @ noise["PROMISED"])
    assert 0 < low <= round(trials @ noise["MEASURED"]) <= high


def has_data(figure):
    figure.draw_without_rendering()
    return any(axes.has_data() for axes in figure.axes)


def test_every_kind_that_is_written_has_a_picture_and_is_documented(written):
    section = text("docs/file-format.md").partition("## Kinds of file")[2].partition("\n## ")[0]
    assert sorted(written) == KINDS == sorted(re.findall(r"^\| `(\w+)` \|", section, re.M)[1:])


@pytest.mark.parametrize("kind", KINDS)
def test_plot_draws_every_kind(written, kind):
    assert has_data(sensmap.plot_file(written[kind]))


@pytest.mark.parametrize("kind", ["COVERAGE", "LOGNLOGS", "PROBE", "VALIDATE", "XLF"])
def test_plot_draws_a_table_that_has_lost_its_meta_to_csv(written, kind, tmp_path):
    write_table(read_table(written[kind]), tmp_path / "t.csv", kind)
    assert has_data(sensmap.plot_file(tmp_path / "t.csv"))


def test_plot_draws_both_files_of_an_injection_and_a_two_column_curve(written, tutorial):
    assert sensmap.plot_file(tutorial / "sims/counts_0001.FTZ").axes[0].images
    (dots,) = sensmap.plot_file(tutorial / "sims/positions.fits").axes[0].collections
    assert 2 * len(dots.get_offsets()) == len(Table.read(tutorial / "sims/positions.fits"))
    (line,) = sensmap.plot_file(tutorial / "area.dat").axes[0].lines
    np.testing.assert_array_equal(line.get_ydata(), np.loadtxt(tutorial / "area.dat")[:, 1])
    (tutorial / "other.dat").write_text("-15 0\n-14 1\n")
    with pytest.raises(sensmap.SensmapError, match="not a file that sensmap wrote"):
        sensmap.plot_file(tutorial / "other.dat")


@pytest.mark.parametrize("page", ["docs/plots.md", *HOW_TO])
def test_the_commands_of_a_page_run_on_the_tutorials_files(tutorial, page):
    with chdir(tutorial):
        for command in commands(page):
            run(command)
        exec("".join(blocks(page, "python")), {"sensmap": sensmap})


def test_the_python_page_runs_and_names_all_that_is_public(tutorial):
    names = {}
    with chdir(tutorial):
        exec("".join(blocks("docs/python.md", "python")), names)
    assert names["threshold"] == pytest.approx(14.3, abs=0.05)
    assert names["low"] < 2e-15 and 0 < names["chance"] < 1
    page = text("docs/python.md")
    assert [name for name in sensmap.__all__ if name[0] != "_" and name not in page] == []


def test_the_examples_in_docstrings_run(tutorial):
    """Where an example shows no output, it need only run."""
    modules = [
        import_module(module.name)
        for module in pkgutil.walk_packages(sensmap.__path__, "sensmap.")
        if not module.name.endswith("__main__")
    ]
    tests = [test for module in modules for test in doctest.DocTestFinder().find(module)]
    runner, silent = doctest.DocTestRunner(), {doctest.ELLIPSIS: True}
    # The example of sensitivity_map writes the file that others read.
    with chdir(tutorial / "demo"):
        for test in sorted(tests, key=lambda test: not test.name.endswith("sensitivity_map")):
            for example in test.examples:
                if not example.want:
                    example.want, example.options = "...", silent
            runner.run(test)
    assert runner.failures == 0 and runner.tries > 15


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_the_scripts_that_a_page_names_exist(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    for script in re.findall(r"\b(?:scripts|sensmap|tests)/[\w/]+\.py", text(page)):
        assert (ROOT / script).is_file(), script
    for module in re.findall(r"-m (scripts[\w.]*\w)", text(page)):
        assert (ROOT / f"{module.replace('.', '/')}.py").is_file(), module
