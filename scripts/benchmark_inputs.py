"""Time the loading of inputs: python scripts/benchmark_inputs.py DATA_FOLDER"""

import argparse
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

from sensmap.io.areas import pixel_areas
from sensmap.io.images import read_image
from sensmap.io.observation import load_observation


def load_with_areas(background, **options):
    observation = load_observation(background, **options)
    areas = pixel_areas(observation.wcs, observation.field.shape)
    for start in range(0, observation.field.shape[0], 32):
        areas(slice(start, start + 32))


def report(name, background, **options):
    def run():
        load_with_areas(background, **options)

    seconds = min(timeit.repeat(run, timer=time.process_time, number=1, repeat=5))
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{name:<36}{seconds * 1e3:8.1f} ms of CPU{peak / 1e6:8.1f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders a1835-mos2 and erosita")
    data = parser.parse_args().data
    folder = data / "a1835-mos2"
    background, exposure = (read_image(*folder.glob(kind)) for kind in ("*BKGMAP*", "*EXPMAP*"))
    pair = background.data, background.header
    shifted = exposure.header.copy()
    shifted["CRPIX1"] += 0.3

    report("Abell 1835 in memory", pair, exposure=(exposure.data, exposure.header))
    report("Abell 1835 from its folder", folder)
    report("Abell 1835, exposure regridded", pair, exposure=(exposure.data, shifted))
    large = np.full((4096, 4096), 0.05, np.float32)
    report("4096² in memory", (large, background.header), exposure=large * 2e5)
    report("eROSITA 3240² from its file", data / "erosita" / "BackgrImage_022.fits.gz")


if __name__ == "__main__":
    main()
