from pathlib import Path

import pytest
from hypothesis import settings

from sensmap.cli.main import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
#: `make data` fills the second.
REAL_DATA = [ROOT.parent / "shared/data", ROOT / "data/real"]
#: Derived from public files, and so without an address of their own to fetch them from.
DERIVED = ("4xmm_rows.csv", "CountsImage_*", "FittedExposure_*", "epic-psf")


class RealFolder(type(ROOT)):
    def __truediv__(self, name):
        path = super().__truediv__(name)
        if any(map(path.match, DERIVED)) and not path.exists():
            pytest.skip(f"{path.name} is not among the files of `make data`")
        return path


@pytest.fixture(scope="session")
def real_data():
    """The folder of real public files, which is not part of the repository."""
    for folder in filter(Path.is_dir, REAL_DATA):
        return RealFolder(folder)
    pytest.skip("the real data files are absent: `make data` fetches them")


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The files of `sensmap example`, which take a blind search to make. Do not change them."""
    folder = tmp_path_factory.mktemp("example") / "new földer"
    assert main(["example", str(folder), "--quiet"]) == 0
    return folder
