"""Time every command and public function on a small, a usual and a tenfold input.

    python -m scripts.benchmarks.everything [--only TEXT ...] [--sizes small usual] [--keep DIR]

It prints the tables of docs/performance.md. `--keep` saves the inputs for the next run.
"""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import sensmap
from scripts.benchmarks.command import write_bytecode
from scripts.benchmarks.workloads import DEC, RA, SIZES, Workload

# A child starts with its parent's peak memory on record, so a small process launches the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
OPTION_NAMES = {"percentiles": "percentile", "folder": "inject"}
PRIOR = sensmap.Prior.power_law(1.6, faint_bound=1e-17, above=(1e-15, 900))


class Job(NamedTuple):
    """A function, the command that calls it, and how a `Workload` gives their arguments."""

    function: Callable
    variant: str
    sizes: str
    arguments: Callable[[Workload], tuple[list, dict]]
    command: str | None = None
    output: str | None = "out.fits"

    @property
    def label(self) -> str:
        name = self.function.__qualname__
        return f"`{name}`{self.variant and ', '}{self.variant}"


def call(*arguments, **options):
    return list(arguments), options


def field(w, **options):
    return call(w.background, **{"exposure": w.exposure} | options)


def observed(w, **options):
    return call(w.counts, background=w.background, exposure=w.exposure, **options)


def agn(w, **options):
    # The mock has fewer faint sources than a real sky, which shows in 20,000.
    return call(w.agn, coverage=w.maps, flux_column="FLUX", allow_mismatch=True, **options)


def stamp(w):
    """Amplitudes, a background and a PSF image."""
    psf = (1 + np.hypot(*np.mgrid[-15:16, -15:16]) ** 2 / 2.5) ** -1.6
    return call(np.geomspace(1, 1e3, w.pick(1, 1000, 10_000)), 0.07, psf / psf.sum())


def numbers(w, *others):
    return call(np.geomspace(1, 1e3, w.pick(1, 100_000, 1_000_000)), *others)


def ple(log_l, z, log_norm, log_l_star, evolution):
    ratio = 10 ** (log_l - log_l_star) / (1 + z) ** evolution
    return 10**log_norm / (ratio**0.8 + ratio**2.3)


OWN_MODEL = sensmap.LuminosityModel(
    ple, {"log_norm": (-8, -2), "log_l_star": (42, 45), "evolution": (0, 5)}
)
PIXELS, AGN, POINTINGS = "128², 648², 2048²", "100, 2,000, 20,000", "2, 5, 50 pointings"
MAP, Result = sensmap.sensitivity_map, sensmap.SensitivityMap
XLF, UPPER, MAKE = sensmap.luminosity_function, sensmap.upper_limits, "make-sensmap"
JOBS = [
    Job(MAP, "P10", PIXELS, lambda w: field(w, percentiles=10), MAKE),
    Job(MAP, "three cameras", PIXELS, lambda w: call(w.pipeline), MAKE),
    Job(MAP, "regridded", PIXELS, lambda w: field(w, exposure=w.turned_exposure), MAKE),
    Job(MAP, "PSF image", PIXELS, lambda w: field(w, psf=w.psf_image), MAKE),
    Job(MAP, "box", PIXELS, lambda w: field(w, method="box"), MAKE),
    Job(MAP, "masks", "10, 300, 3,000 circles", lambda w: field(w, exclude=w.regions), MAKE),
    Job(MAP, "wide fit", "ecut 5, 15, 47", lambda w: field(w.usual, ecut=w.pick(5, 15, 47)), MAKE),
    Job(Result.write, "", PIXELS, lambda w: call(replace(w.result), w.folder / "out.fits")),
    Job(Result.summary, "", PIXELS, lambda w: call(replace(w.result))),
    Job(Result.plot, "", PIXELS, lambda w: call(replace(w.result), w.folder / "out.png")),
    Job(sensmap.plot_file, "", PIXELS, lambda w: call(w.maps, output=w.folder / "o.png"), "plot"),
    Job(sensmap.reload_setup, "", PIXELS, lambda w: call(w.maps)),
    Job(sensmap.sky_coverage, "", PIXELS, lambda w: call(w.foreign_map), "coverage"),
    Job(MAP, "aperture", PIXELS, lambda w: field(w, method="aperture"), MAKE),
    Job(
        sensmap.detect, "", PIXELS, lambda w: call(w.counts, exposure=w.exposure), "detect", "found"
    ),
    Job(MAP, "extended", PIXELS, lambda w: field(w, extent=20, ext_ml=4), MAKE),
    Job(sensmap.extent_grid, "", PIXELS, lambda w: call(w.extended_maps)),
    Job(UPPER, "map", PIXELS, observed, "upper-limits"),
    Job(UPPER, "positions", "100, 10⁴, 10⁵", lambda w: observed(w, at=w.sources), "upper-limits"),
    Job(sensmap.simulate, "10 skies", PIXELS, lambda w: field(w, skies=10), "simulate"),
    Job(
        sensmap.write_skies,
        "10 skies",
        PIXELS,
        lambda w: field(w, folder=w.folder / "skies", skies=10),
        "simulate",
        None,
    ),
    Job(sensmap.validate, "", PIXELS, field, "validate"),
    Job(sensmap.calibrate, "", PIXELS, field, "calibrate"),
    Job(
        sensmap.calibrate,
        "lists",
        "100, 300, 3,000 lists",
        lambda w: field(w.usual, lists=w.lists),
        "calibrate",
    ),
    Job(
        sensmap.write_injections,
        "",
        "10, 300, 3,000 images",
        lambda w: field(w.usual, folder=w.folder / "injected", images=w.pick(10, 300, 3000)),
        "calibrate",
        None,
    ),
    Job(sensmap.probe, "", "100, 10⁴, 10⁵", lambda w: call(w.maps, w.sources), "probe"),
    Job(sensmap.probe, "survey", POINTINGS, lambda w: call(w.survey, w.survey_sources), "probe"),
    Job(sensmap.probe_position, "", PIXELS, lambda w: call(w.maps, RA + 0.01, DEC + 0.01)),
    Job(sensmap.expected_detections, "", PIXELS, lambda w: call(w.maps, PRIOR, 1e-15, 1e-13)),
    *(
        Job(
            sensmap.survey_coverage,
            overlap,
            POINTINGS,
            lambda w, overlap=overlap: call(w.pointings, output=w.folder / "out", overlap=overlap),
            "survey",
        )
        for overlap in ("deepest", "joint")
    ),
    Job(sensmap.lognlogs, "", AGN, agn, "lognlogs"),
    Job(XLF, "fluxes", AGN, lambda w: agn(w, redshift_column="Z"), "xlf"),
    Job(
        XLF,
        "with N_H",
        AGN,
        lambda w: agn(w, redshift_column="Z", nh_column="LOG_NH", rate_table=w.rate_table),
        "xlf",
    ),
    Job(
        XLF,
        "samples",
        AGN,
        lambda w: call(w.samples, coverage=w.area_curve, rate_table=w.rate_table),
        "xlf",
    ),
    Job(XLF, "own model", AGN, lambda w: agn(w, redshift_column="Z", model=OWN_MODEL)),
    Job(sensmap.write_example, "", "one size", lambda w: call(w.folder / "demo"), "example", None),
    Job(sensmap.synthetic_pointing, "", PIXELS, lambda w: call(size=w.side, pixel_arcsec=w.pixel)),
    Job(sensmap.delta_c_from_detml, "", "1, 10⁵, 10⁶", numbers),
    Job(sensmap.detml_from_delta_c, "", "1, 10⁵, 10⁶", numbers),
    Job(sensmap.mean_correction, "", "1, 10⁵, 10⁶", lambda w: numbers(w, 0.07)),
    Job(sensmap.dispersion_correction, "", "1, 10⁵, 10⁶", lambda w: numbers(w, 0.07)),
    Job(sensmap.conditional_mean, "", "1, 10³, 10⁴", stamp),
    Job(sensmap.conditional_variance, "", "1, 10³, 10⁴", stamp),
]


def best_of(measure: Callable[[], tuple]) -> tuple:
    """The quickest of up to five runs. The first may compile or import, so there are always two."""
    runs = [measure(), measure()]
    while len(runs) < 5 and sum(run[0] for run in runs) < 3:
        runs.append(measure())
    return min(runs)


def time_function(job: Job, workload: Workload) -> tuple[float]:
    arguments, options = job.arguments(workload)
    if "overwrite" in signature(job.function).parameters:
        options["overwrite"] = True
    start = time.perf_counter()
    job.function(*arguments, **options)
    return (time.perf_counter() - start,)


def time_command(job: Job, workload: Workload) -> tuple[float, float]:
    """Seconds, and the megabytes of its largest process."""
    words, options = job.arguments(workload)
    options = ({"output": workload.folder / job.output} if job.output else {}) | options
    for name, value in options.items():
        words.append("--" + OPTION_NAMES.get(name, name).replace("_", "-"))
        words += [] if value is True else list(np.ravel(value))
    program = [MAKE] if job.command == MAKE else ["sensmap", job.command]
    program[0] = Path(sys.executable).with_name(program[0])
    launch = [sys.executable, "-c", LAUNCHER, *program, *words, "--overwrite"]
    seconds, megabytes = map(float, subprocess.check_output(list(map(str, launch))).split())
    return seconds, megabytes


def written(seconds: float) -> str:
    value = float(f"{seconds:.2g}")
    return f"{value:g} s" if value >= 0.1 else f"{value * 1000:.2g} ms"


def row(job: Job, workloads: list[Workload]) -> str:
    sized = workloads[:1] if job.sizes == "one size" else workloads
    python = [best_of(lambda w=w: time_function(job, w))[0] for w in sized]
    cells = [job.label, job.sizes, ", ".join(map(written, python)), "", ""]
    if job.command:
        seconds, memory = zip(
            *(best_of(lambda w=w: time_command(job, w)) for w in sized), strict=True
        )
        cells[3:] = ", ".join(map(written, seconds)), ", ".join(f"{each:.0f}" for each in memory)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT")
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    write_bytecode()
    print("| Function | Sizes | In Python | As a command | Its MB |\n|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        workloads = [Workload(size, args.keep or Path(scratch)) for size in args.sizes]
        for job in JOBS:
            if any(text in job.label for text in args.only):
                print(row(job, workloads), flush=True)


if __name__ == "__main__":
    main()
