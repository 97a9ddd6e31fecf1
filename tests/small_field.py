"""A small synthetic field on disk, and checks on written files, for the tests of the main job."""

import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from sensmap.io.outputs import write_fits
from sensmap.missions.epic.synthetic_files import synthetic_pointing


def write_field(folder, names=("bkg.fits", "exp.fits", "mask.fits"), size=48, **settings):
    """The paths, as text, of a background, an exposure map and a mask with a CCD gap."""
    pointing = synthetic_pointing(size=size, **settings)
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, name) for name in names]
    for hdu, path in zip(
        (pointing.background, pointing.exposure, pointing.mask), paths, strict=True
    ):
        path.unlink(missing_ok=True)
        write_fits(hdu, path)
    return [str(path) for path in paths]


def write_pipeline_folder(folder, cameras=("pn", "MOS1", "MOS2"), bands=(4,), size=32):
    """Backgrounds, exposure maps and masks: one mask for each camera, as the pipeline has."""
    Path(folder).mkdir(exist_ok=True)
    lists = [], [], []
    for camera in cameras:
        for band in bands:
            files = synthetic_pointing(camera=camera, band=band, size=size).pipeline_files()
            for paths, (name, hdus) in zip(lists, files.items(), strict=True):
                if "DETMSK" not in name or band == bands[0]:
                    write_fits(hdus, Path(folder, name))
                    paths.append(str(Path(folder, name)))
    return lists


def assert_valid_fits(path):
    if shutil.which("fitsverify") is None:
        pytest.skip("fitsverify is not installed")
    with Path(path).open("rb") as file:
        report = subprocess.run(["fitsverify", "-"], stdin=file, capture_output=True, text=True)
    assert "0 warning(s) and 0 error(s)" in report.stdout, report.stdout + report.stderr


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@contextmanager
def room_for(size):
    """Make writes fail in the kernel beyond `size` bytes of a file, as they do on a full disk."""
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)
