"""Time aperture maps and upper limits against the PSF-fit map, and aperture sums beside photutils.

usage: python -m scripts.benchmarks.upper_limits [--cpu] [COUNTS BACKGROUND EXPOSURE]

By default the field is a synthetic pn exposure with 100 sources. `--cpu` uses one thread and CPU
time, for a busy machine. photutils is timed if it is installed.
"""

import sys
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from astropy.table import Table

import sensmap
from scripts.benchmarks.command import COMMAND, IMPORTS, run, write_bytecode
from scripts.checks.upper_limits import source_light
from sensmap.observation.loading import load_observation
from sensmap.photometry.loading import load_field
from sensmap.photometry.positions import Reader
from sensmap.sky.frames import pixel_to_radec

POSITIONS, ROUNDS = 100_000, 3
IS_CPU = "--cpu" in sys.argv
CLOCK, THREADS = (time.process_time, 1) if IS_CPU else (time.perf_counter, 2)


def synthetic_files(folder):
    pointing, random = sensmap.synthetic_pointing(), np.random.default_rng(1)
    result = sensmap.sensitivity_map(pointing.background, exposure=pointing.exposure)
    (image,) = result.setup.observation.field.images
    places = random.choice(np.argwhere(image.usable())[:, ::-1], 100) + random.uniform(
        -0.5, 0.5, (100, 2)
    )
    rates = 15 * random.pareto(1.2, 100) / image.exposure.max() + 15 / image.exposure.max()
    counts = random.poisson(
        (image.background + source_light(image, places, rates)) * image.usable()
    )
    hdus = (
        fits.PrimaryHDU(counts.astype("i4"), pointing.background.header),
        pointing.background,
        pointing.exposure,
    )
    paths = [folder / f"{name}.fits" for name in ("counts", "bkg", "exp")]
    for hdu, path in zip(hdus, paths, strict=True):
        hdu.writeto(path)
    return paths


def seconds(jobs):
    """The median time of each job. They take turns, after one round to compile."""
    times = {name: [] for name in jobs}
    for _ in range(ROUNDS + 1):
        for name, job in jobs.items():
            start = CLOCK()
            job()
            times[name].append(CLOCK() - start)
    return {name: median(each[1:]) for name, each in times.items()}


def time_functions(files, pixels, wcs):
    counts, background, exposure = (fits.PrimaryHDU(*fits.getdata(f, header=True)) for f in files)
    at = Table(pixel_to_radec(wcs, *pixels.T), names=["RA", "DEC"])
    common = {"exposure": exposure, "threads": THREADS}

    def sensitivity(**options):
        return lambda: sensmap.sensitivity_map(background, **common, **options)

    def upper(**options):
        return lambda: sensmap.upper_limits(counts, **{"background": background} | common | options)

    times = seconds(
        {
            "PSF-fit map": sensitivity(),
            "aperture map": sensitivity(method="aperture"),
            "upper-limit map, sources none": upper(sources="none"),
            "upper-limit map, sources none, aperture": upper(sources="none", method="aperture"),
            "upper-limit map": upper(),
            "upper-limit map, no background": upper(background=None),
            "100,000 positions, sources none": upper(at=at, sources="none"),
            "100,000 positions": upper(at=at),
            "100,000 positions, aperture": upper(at=at, method="aperture"),
        }
    )
    for name, own in times.items():
        print(f"{name:42}{own:6.3f} s, {own / times['PSF-fit map']:5.2f} times the PSF-fit map")


def time_commands(files, ra, dec, scratch):
    """The position is the first at which no source is near, and then the first at which one is."""
    counts, background, exposure = files
    start = [sys.executable, "-m", "sensmap", "upper-limits", counts]
    start += ["--background", background, "--exposure", exposure]
    positions = {}
    for at in zip(ra[:100], dec[:100], strict=True):
        table = sensmap.upper_limits(counts, background=background, exposure=exposure, at=at).table
        is_quiet = "none is near" in table.meta["BACKGRND"]
        positions.setdefault("quiet sky" if is_quiet else "a source near", "--at={},{}".format(*at))
        if len(positions) == 2:
            break
    jobs = {f"one position, {name}": (IMPORTS, [*start, at]) for name, at in positions.items()}
    output = ["-o", Path(scratch, "out.fits"), "--overwrite"]
    sensitivity = [*COMMAND, background, "--exposure", exposure, *output]
    jobs["upper-limit map"] = sensitivity, start + output
    for name, (peer, words) in jobs.items():
        pairs = [(run(peer), run(words)) for _ in range(ROUNDS + 1)][1:]
        theirs, ours = (median(pair[which][IS_CPU] for pair in pairs) for which in (0, 1))
        versus = "bare imports" if peer is IMPORTS else "make-sensmap"
        print(f"{'command: ' + name:42}{ours:6.3f} s, {ours / theirs:5.2f} times {versus}")


def time_photutils(files, counted, pixels):
    """Counts in circles of one radius, which is all that photutils takes in one call."""
    from photutils.aperture import CircularAperture, aperture_photometry

    field = load_observation(files[1], psf="king:6,1.6").field
    counts = (counted.counts[0] * field.covered()).astype(float)
    sums = {}

    def ours():
        reader = Reader(field, [counts], pixels, 0.75)
        found = np.empty((2, len(pixels)))
        for rows in reader.batches():
            own = reader.read(rows).sums
            found[:, rows] = own.counts, own.radius
        sums["sensmap"], sums["radius"] = found[0], found[1, 0]

    def theirs():
        circles = CircularAperture(pixels, sums["radius"])
        sums["photutils"] = aperture_photometry(counts, circles, method="center")["aperture_sum"]

    times = seconds({"sensmap": ours, "photutils": theirs})
    print(
        f"{len(pixels):,} aperture sums on one core: sensmap {times['sensmap']:.3f} s, photutils "
        f"{times['photutils']:.3f} s; {np.sum(sums['sensmap'] != sums['photutils'])} differ"
    )


if __name__ == "__main__":
    write_bytecode()
    with TemporaryDirectory() as scratch:
        files = [word for word in sys.argv[1:] if word != "--cpu"] or synthetic_files(Path(scratch))
        counted = load_field(files[0], files[1], exposure=files[2])
        field, wcs = counted.observation.field, counted.observation.wcs
        random = np.random.default_rng(2)
        pixels = random.choice(np.argwhere(field.covered())[:, ::-1], POSITIONS)
        pixels = pixels + random.uniform(-0.5, 0.5, pixels.shape)
        time_functions(files, pixels, wcs)
        time_commands(files, *pixel_to_radec(wcs, *pixels.T), scratch)
        if find_spec("photutils"):
            time_photutils(files, counted, pixels)
