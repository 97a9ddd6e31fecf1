"""What an extended source's map costs, over a point's.

python -m scripts.benchmarks.extents

It times `sensitivity_map` with P10 and C90 on the sample field, in memory and on two threads.
"""

import time
from pathlib import Path

from astropy.io import fits

import sensmap

DATA = Path(__file__).parents[2] / "data"
REPEATS = 6


def main():
    background, exposure = (
        fits.PrimaryHDU(*fits.getdata(DATA / f"{name}.fits.gz", header=True))
        for name in ("bkg", "exp")
    )

    def seconds(**options):
        options |= {"exposure": exposure, "percentiles": 10, "completeness": 90, "threads": 2}
        times = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            sensmap.sensitivity_map(background, **options)
            times.append(time.perf_counter() - start)
        return min(times)

    point = seconds()
    print(f"A point: {point:.3f} s. Over that:\n| Core radius | Alone | With `--ext-ml 4` |")
    for core in (6, 20, 80):
        alone, cut = (seconds(extent=core, ext_ml=ext_ml) / point for ext_ml in (None, 4))
        print(f"| {core} | {alone:.1f} | {cut:.1f} |")


if __name__ == "__main__":
    main()
