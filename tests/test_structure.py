"""The public names, and the direction of the imports."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from inspect import isfunction
from pathlib import Path

import pytest

import sensmap
from sensmap.cli.main import COMMANDS

PACKAGE = Path(sensmap.__file__).parent
ROOT = Path(__file__).parents[1]
SCRIPTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("scripts/**/*.py"))
    if path.stem != "gammapy_limits"  # It runs in gammapy's own environment.
]
#: Each may import only from those before it.
LAYERS = """
    version errors astropy_types compiled theory psf sky io missions calibration maps crowding
    observation coverage catalogues simulation detection population survey skies probing photometry
    plotting api cli __main__
""".split()  # noqa: SIM905
PUBLIC = """
    LuminosityModel Prior SensitivityMap SensmapError SurveyCoverage UpperLimitMap __version__
    calibrate conditional_mean conditional_variance delta_c_from_detml detect detml_from_delta_c
    dispersion_correction expected_detections extent_grid lognlogs luminosity_function
    mean_correction plot_file probe probe_position reload_setup sensitivity_map simulate
    sky_coverage survey_coverage synthetic_pointing upper_limits validate write_example
    write_injections write_skies
"""


def imported_modules(path):
    """The package's modules that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if name in IMPORTABLE)


IMPORTABLE = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
    if path.stem != "__init__"
}
IMPORTS = {name: set(imported_modules(path)) for name, path in IMPORTABLE.items()}


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_the_public_names_are_these():
    assert dir(sensmap) == PUBLIC.split()
    assert all(getattr(sensmap, name).__doc__ for name in sensmap.__all__)
    with pytest.raises(AttributeError):
        _ = sensmap.sensitivity


def test_imports_run_one_way():
    pairs = [(name, other) for name, others in IMPORTS.items() for other in others]
    assert len(pairs) > 300
    assert [(name, other) for name, other in pairs if layer(other) > layer(name)] == []


def test_the_map_code_never_reaches_population():
    reached, pending = set(), {"sensmap.api.sensitivity", "sensmap.cli.make_sensmap"}
    while pending:
        reached |= pending
        pending = set().union(*(IMPORTS[name] for name in pending)) - reached
    assert "sensmap.maps.kernel.solver" in reached
    assert [name for name in reached if name.startswith("sensmap.population")] == []


def test_source_counts_do_not_wait_for_numba():
    script = "import sys, sensmap; sensmap.lognlogs; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_benchmark_leaves_out_no_function_and_no_command():
    jobs = import_module("scripts.benchmarks.everything").JOBS
    functions = {name for name in sensmap.__all__ if isfunction(getattr(sensmap, name))}
    assert functions <= {job.function.__name__ for job in jobs}
    assert {"make-sensmap", *COMMANDS} <= {job.command for job in jobs}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_still_finds_what_it_imports(script):
    assert import_module(script).__doc__


def test_the_architecture_page_lists_the_folders_in_their_order():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    folders = [name for name in LAYERS if (PACKAGE / name / "__init__.py").exists()]
    assert re.findall(r"^\| `(\w+)/` \|", page, re.M) == folders


def test_each_module_that_the_architecture_page_names_exists():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"[\w/]+\.pyi?\b", page)
    files = [
        path for top in ("sensmap", "scripts", "tests") for path in (ROOT / top).rglob("*.py*")
    ]
    assert [name for name in named if not any(path.match(name) for path in files)] == []
