"""Time some jobs on 1, 2, 4, … threads, up to all the cores."""

import os
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import sensmap
from scripts.benchmarks.command import exposed_square
from scripts.benchmarks.workloads import Workload


def maps(background, exposure):
    return lambda threads: sensmap.sensitivity_map(
        background, exposure=exposure, percentiles=[10], threads=threads
    )


def jobs(folder):
    usual, tenfold = Workload("usual", folder), Workload("tenfold", folder)
    cameras = [usual.pointing(camera) for camera in ("pn", "MOS1", "MOS2")]
    files, sources, pointings = usual.maps, tenfold.sources, tenfold.pointings
    return {
        "One camera, 648²": maps(usual.images.background, usual.images.exposure),
        "Three cameras, 648²": maps([c.background for c in cameras], [c.exposure for c in cameras]),
        "One camera, 2048²": maps(tenfold.images.background, tenfold.images.exposure),
        "One camera, 4096², fully exposed": maps(*exposed_square(folder, 4096)),
        "`validate`": lambda n: sensmap.validate(
            usual.background, exposure=usual.exposure, threads=n
        ),
        "`probe`, 10⁵ sources": lambda n: sensmap.probe(files, sources, threads=n),
        "`survey`, 50 pointings": lambda n: sensmap.survey_coverage(
            pointings, folder / f"survey{n}", threads=n
        ),
    }


def main():
    counts = [2**power for power in range(os.cpu_count().bit_length())]
    print(
        "| Seconds on threads |",
        " | ".join(map(str, counts)),
        "|\n" + "|---" * len(counts) + "|---|",
    )
    with TemporaryDirectory() as scratch:
        for label, job in jobs(Path(scratch)).items():
            repeat = 1 if "survey" in label else 7 if "648" in label else 2
            times = [
                min(timeit.repeat(lambda n=n, job=job: job(n), number=1, repeat=repeat))
                for n in counts
            ]
            print(f"| {label} |", " | ".join(f"{each:.3g}" for each in times), "|", flush=True)


if __name__ == "__main__":
    main()
