import shutil
from pathlib import Path

import pytest

import sensmap
from sensmap.compiled.cache_key import source_digest
from sensmap.maps.kernel.solver import solve_block

SOLVER = "sensmap.maps.kernel.solver"


def key_after_editing(folder, name, module):
    copy = folder / "sensmap"
    shutil.copytree(Path(sensmap.__file__).parent, copy, ignore=shutil.ignore_patterns("__pyc*"))
    with (copy / name).open("a") as file:
        file.write("\n")
    return source_digest(module, folder)


@pytest.mark.parametrize(
    "name",
    ["maps/flags.py", "calibration/choice.py", "calibration/laws.json", "compiled/polynomials.py"],
)
def test_editing_what_a_kernel_uses_changes_its_key(tmp_path, name):
    assert key_after_editing(tmp_path, name, SOLVER) != source_digest(SOLVER)


def test_a_module_imported_from_its_folder_counts(tmp_path):
    (tmp_path / "sensmap").mkdir()
    (tmp_path / "sensmap/a.py").write_text("from sensmap import (\n    b,\n)\n")
    (tmp_path / "sensmap/b.py").write_text("LIMIT = 1\n")
    shutil.copytree(tmp_path / "sensmap", tmp_path / "later/sensmap")
    (tmp_path / "later/sensmap/b.py").write_text("LIMIT = 2\n")
    assert source_digest("sensmap.a", tmp_path) != source_digest("sensmap.a", tmp_path / "later")


def test_editing_another_kernel_does_not(tmp_path):
    key = key_after_editing(tmp_path, "simulation/fitter.py", SOLVER)
    assert solve_block.py_func.__qualname__ == f"solve_block_{key}"
