"""Read and check a large catalogue in each format: CPU time, and memory against the file's size.

python -m scripts.benchmarks.catalogues [--rows N ...] [--formats fits csv ...]

Each read runs in a process of its own. Memory is its peak, less that after the imports.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.table import Table

from sensmap.catalogues.measurements import find_measurements
from sensmap.catalogues.reading import read_catalogue

FORMATS = {"fits": "fits", "csv": "csv", "txt": "ascii.basic", "ecsv": "ecsv", "vot": "votable"}


def mock(rows: int) -> Table:
    rng = np.random.default_rng(1)
    table = Table({"SRCID": 2 * 10**14 + np.arange(rows)})
    table["OBS_ID"] = np.char.zfill(rng.integers(10**8, 10**9, rows).astype("U9"), 10)
    table["RA"], table["DEC"] = rng.uniform([0, -90], [360, 90], (rows, 2)).round(6).T
    table["FLUX"] = (1e-15 * (1 + rng.pareto(1.2, rows))).astype(np.float32)
    table["DET_ML"] = (6 * table["FLUX"] / 1e-15).round(2)
    table["EXT"] = np.where(rng.random(rows) < 0.05, 8.0, 0).astype(np.float32)
    table["CLASS"] = rng.choice(["agn", "star"], rows)
    return table


def megabytes(kind: str) -> float:
    match = re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else np.nan


def read_and_check(path: Path) -> tuple[float, float]:
    before, start = megabytes("VmRSS"), time.process_time()
    catalogue = read_catalogue(path).where(["EXT<=0", "CLASS!=star"])
    catalogue.require_distinct()
    catalogue.positions()
    find_measurements(catalogue, None, ["FLUX"])
    return time.process_time() - start, megabytes("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=["fits", "csv"])
    args = parser.parse_args()
    print("format      rows  file MB  CPU s  memory MB")
    for rows in args.rows:
        table = mock(rows)
        for suffix in args.formats:
            with tempfile.TemporaryDirectory() as folder:
                table.write(path := Path(folder, f"sources.{suffix}"), format=FORMATS[suffix])
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, memory = pool.apply(read_and_check, [path])
                size = path.stat().st_size / 1e6
            print(f"{suffix:6} {rows:9} {size:8.0f} {seconds:6.1f} {memory:10.0f}", flush=True)


if __name__ == "__main__":
    main()
