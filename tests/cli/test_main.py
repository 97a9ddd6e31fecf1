import subprocess
import sys

import numba
import pytest

from sensmap import __version__
from sensmap.cli.main import COMMANDS, main
from sensmap.cli.options import stem
from sensmap.cli.running import announce_compilation, run_command


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_help_has_an_example(capsys, command):
    assert main([*command, "--help"]) == 0
    _, _, example = capsys.readouterr().out.rpartition("\nexample")
    assert " ".join(["sensmap", *command]) in example


def test_no_help_imports_a_heavy_library():
    script = """
import sys
from sensmap.cli import main, make_sensmap
assert not any([make_sensmap.main(["-h"]), *(main.main([name, "-h"]) for name in main.COMMANDS)])
sys.exit(" ".join({"numpy", "numba", "astropy", "matplotlib", "tqdm"} & set(sys.modules)) or None)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"sensmap {__version__}\n"


@pytest.mark.parametrize("words", [[], ["plt"], ["plot"], ["--bogus"], ["plot", "a", "--bogus"]])
def test_a_usage_error_is_one_line(capsys, words):
    assert main(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "error:" in line and "--help" in line


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (MemoryError(), "not enough memory for this job"),
        (OSError(28, "No space left on device", "a\nb"), "a b: No space left on device"),
    ],
)
def test_the_machines_limits_are_one_line(capsys, error, line):
    def work():
        raise error

    assert run_command("tool", work) == 1
    assert capsys.readouterr().err == f"tool: error: {line}\n"


def test_the_wait_is_explained_only_when_there_is_one(capsys):
    double = numba.njit(lambda x: 2 * x)
    for quiet, values, lines in ((False, (1, 1.5), 1), (False, (1,), 0), (True, (1j,), 0)):
        with announce_compilation(quiet=quiet):
            assert [double(value) for value in values] == [2 * value for value in values]
        assert capsys.readouterr().err.count("Compiling") == lines


@pytest.mark.parametrize(
    "name", ["a/b.1.fits", "b.1.fits.gz", "b.1.FTZ:MASK", "a:c/b.1.ds[1]", "b.1.fits.fz"]
)
def test_stem(name):
    assert stem(name) == "b.1"
