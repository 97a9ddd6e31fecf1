"""Time `make-sensmap`, first run and warm, against bare imports, and its memory on 4096².

usage: python -m scripts.benchmarks.command [BACKGROUND EXPOSURE]   (default: the field in data/)
"""

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits

import sensmap

IMPORTS = [sys.executable, "-c", "import numba, astropy.io.fits, astropy.wcs"]
COMMAND = [sys.executable, "-c", "from sensmap.cli.make_sensmap import main; exit(main())"]
REPEATS, FIRST_RUNS = 21, 5
MEGABYTE = 2**20


def write_bytecode():
    """As pip does. Under PYTHONDONTWRITEBYTECODE, a checkout would be parsed anew by each run."""
    compileall.compile_dir(Path(sensmap.__file__).parent, quiet=1)


def run(words, **variables):
    """Wall seconds and CPU seconds."""
    start = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def peak_memory(words):
    """Megabytes, from a small parent: a child's peak starts at the size of whoever forked it."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", script, *words]))
    return peak / (MEGABYTE if sys.platform == "darwin" else 1024)


def make(folder, background, exposure):
    options = ["--percentile", "10", "--threads", "2", "-o", folder / "out.fits", "--overwrite"]
    return [*COMMAND, background, *(["--exposure", exposure] if exposure else []), *options]


def exposed_square(folder, size):
    header = sensmap.synthetic_pointing(size=1).background.header
    header["CRPIX1"] = header["CRPIX2"] = (size + 1) / 2
    ramp = np.linspace(0.5, 1, size, dtype=np.float32)
    paths = folder / "bkg.fits", folder / "exp.fits"
    for path, level in zip(paths, (0.04, 3e4), strict=True):
        fits.writeto(path, level * np.outer(ramp, ramp), header, overwrite=True)
    return paths


def compare_with_imports(folder, files):
    run(make(folder, *files))
    pairs = [(run(IMPORTS), run(make(folder, *files))) for _ in range(REPEATS)]
    for index, clock in enumerate(("wall", "CPU")):
        bare, whole = (median(pair[which][index] for pair in pairs) for which in (0, 1))
        print(f"{clock:4}  imports {bare:.2f} s, command {whole:.2f} s: {whole / bare:.2f} times")


def time_first_runs(folder, files):
    words = [*make(folder, *files), "--quiet"]
    times = [run(words, NUMBA_CACHE_DIR=str(folder / f"cache{n}"))[0] for n in range(FIRST_RUNS)]
    print(f"with nothing compiled: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")


def measure_large_images(folder):
    start_up = peak_memory(make(folder, *exposed_square(folder, 32)))
    for size, with_exposure in ((1024, True), (4096, True), (4096, False)):
        background, exposure = exposed_square(folder, size)
        start = time.perf_counter()
        used = peak_memory(make(folder, background, with_exposure and exposure)) - start_up
        seconds = time.perf_counter() - start
        files = [background, folder / "out.fits", *([exposure] if with_exposure else [])]
        data = sum(path.stat().st_size for path in files) / MEGABYTE
        print(
            f"{size}², {'with' if with_exposure else 'no'} exposure: {seconds:.1f} s; "
            f"{used:.0f} MB above start-up, {used / data:.2f} times inputs plus outputs"
        )


if __name__ == "__main__":
    example = [Path(__file__).parents[2] / "data" / f"{name}.fits.gz" for name in ("bkg", "exp")]
    write_bytecode()
    with TemporaryDirectory() as scratch:
        time_first_runs(Path(scratch), sys.argv[1:] or example)
        compare_with_imports(Path(scratch), sys.argv[1:] or example)
        measure_large_images(Path(scratch))
