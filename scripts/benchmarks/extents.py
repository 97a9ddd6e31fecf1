"""What an extended source's map costs, over a point's.

python -m scripts.benchmarks.extents

It times the solver alone, in CPU seconds on one thread, on the sample field.
"""

import time
from pathlib import Path

from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.observation.map_options import load_setup

DATA = Path(__file__).parents[2] / "data"
REPEATS = 4


def main():
    files = {name: DATA / f"{name}.fits.gz" for name in ("bkg", "exp", "mask")}
    setup = load_setup(
        files["bkg"], exposure=files["exp"], mask=files["mask"], percentiles=10, completeness=90
    )

    def seconds(**options):
        method, times = PsfFit.from_options(**options), []
        for _ in range(REPEATS):
            start = time.process_time()
            method.limit_maps(setup.observation.field, setup.curves, setup.pixel_area, threads=1)
            times.append(time.process_time() - start)
        return min(times)

    point = seconds()
    print(f"A point: {point:.3f} s. Over that:\n| Core radius | Alone | With `--ext-ml 4` |")
    for core in (6, 20, 80):
        alone, cut = (seconds(extent=core, ext_ml=ext_ml) / point for ext_ml in (None, 4))
        print(f"| {core} | {alone:.1f} | {cut:.1f} |")


if __name__ == "__main__":
    main()
