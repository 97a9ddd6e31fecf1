"""Time `sensmap probe`, from start to written file, and measure its memory.

python scripts/benchmark_probe.py [--sizes 1000 100000 1000000]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table

import sensmap
from sensmap.io.frames import pixel_to_radec

# A child starts with its parent's peak memory on record, so a small process launches the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def write_catalogue(result, size: int, path: Path, *, measured: bool) -> None:
    """Positions on the field, with fluxes and likelihoods from the limit to far above it."""
    random = np.random.default_rng(size)
    y, x = random.choice(np.argwhere(result.n_images), size).T
    table = Table(pixel_to_radec(result.wcs, x, y), names=("RA", "DEC"))
    if measured:
        brightness = np.minimum(1 + random.pareto(1.0, size), 1e4)
        table["FLUX"], table["DET_ML"] = brightness * result.flux["MEAN"][y, x], 6 * brightness**1.3
    table.write(path, overwrite=True)


def run(*words) -> str:
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "sensmap", "probe", *words]
    wall, cpu, kilobytes = map(float, subprocess.check_output(command).split())
    return f"{wall:6.1f} s {cpu:6.1f} s CPU {kilobytes / 1024:6.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sensmap.write_example(folder)
        fields = {
            "pn": {"background": folder / "bkg.fits", "exposure": folder / "exp.fits"},
            "3 cameras": {"background": next((folder / "survey").iterdir())},
        }
        maps, sources = folder / "maps.fits", folder / "sources.fits"
        command = maps, sources, "-o", folder / "out.fits", "--overwrite", "--quiet"
        for field, inputs in fields.items():
            result = sensmap.sensitivity_map(**inputs, percentiles=[10])
            result.write(maps, overwrite=True)
            write_catalogue(result, 100, sources, measured=True)
            run(*command)  # Compiles.
            for size in sizes:
                for measured in (False, True):
                    write_catalogue(result, size, sources, measured=measured)
                    what = "sources" if measured else "positions"
                    print(f"{field:10}{size:8} {what:10}{run(*command)}", flush=True)


if __name__ == "__main__":
    main()
