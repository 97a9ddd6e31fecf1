"""Time crowding, `detect` and `simulate`, each beside what it is compared with.

    python -m scripts.benchmarks.detection [--gammapy PYTHON]

PYTHON is an interpreter that has gammapy, whose TSMapEstimator and peak finder search the same
image with the same PSF.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.io import fits

import sensmap
from scripts.checks.skies import Setting
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf
from sensmap.skies.trials import Trials

PSF = KingPsf(6.44, 1.656)
_LARGE = """
import resource, sys, time, sensmap
start = time.perf_counter()
found = sensmap.detect(sys.argv[1], exposure=sys.argv[2], psf=sys.argv[3])
print(len(found.sources), time.perf_counter() - start, resource.getrusage(0).ru_maxrss / 1e3)
"""


def best_times(*calls, repeats=9):
    """The shortest time of each, with the calls taken in turn."""
    times = np.empty((repeats + 1, len(calls)))
    for row, column in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[column]()
        times[row, column] = time.perf_counter() - start
    return times[1:].min(axis=0)


def crowding(field):
    for curves in ({}, {"percentiles": 10, "completeness": 90}):
        empty, typical = best_times(
            lambda c=curves: sensmap.sensitivity_map(sources="none", **field, **c),
            lambda c=curves: sensmap.sensitivity_map(**field, **c),
            repeats=25,
        )
        print(f"crowding adds {typical / empty - 1:.1%} to a map of {1e3 * empty:.0f} ms {curves}")


def skies(field):
    trials = Trials(sensmap.simulate(skies=1, **field).plan)
    one_map, ten = best_times(
        lambda: sensmap.sensitivity_map(**field), lambda: list(map(trials.search, range(10)))
    )
    print(f"a sky on one core takes {100 * ten:.0f} ms: {ten / 10 / one_map:.2f} maps on all cores")
    start = time.perf_counter()
    sensmap.simulate(skies=500, **field)
    print(f"500 skies take {time.perf_counter() - start:.0f} s")


def against_gammapy(field, python, folder):
    field = field | {"psf": PSF.label}
    result = sensmap.simulate(skies=1, **field)
    trials, (background,) = Trials(result.plan), field.pop("background")
    counts = trials.maker.observe(*trials.sky(1))[0]
    counts = fits.PrimaryHDU(
        trials.detector.frame.image(counts, background.shape), background.header
    )
    (ours,) = best_times(lambda: sensmap.detect(counts, **field))
    print(f"detect takes {1e3 * ours:.0f} ms, for {len(sensmap.detect(counts, **field).sources)}")
    if python is None:
        return
    offsets = np.mgrid[-15:16, -15:16].reshape(2, -1).T.astype(float)
    kernel = PSF.pixel_fractions(Geometry.square(4), np.zeros((1, 2)), offsets)[0, 0]
    arrays = {"counts": counts.data, "background": background.data}
    arrays |= {"exposure": field["exposure"][0].data, "kernel": kernel.reshape(31, 31)}
    np.savez(path := folder / "arrays.npz", **arrays)
    subprocess.run([python, Path(__file__).with_name("gammapy_limits.py"), path], check=True)
    with np.load(path) as file:
        seconds, peaks = float(file["seconds"]), int(file["peaks"])
    print(f"gammapy takes {seconds:.0f} s, for {peaks}: {seconds / ours:.0f} times as long")


def large(folder):
    """A fully exposed tile, with one sky and with ten times its sources."""
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN"})
    header.update(CDELT1=-4 / 3600, CDELT2=4 / 3600, CRPIX1=1620, CRPIX2=1620)
    fits.writeto(folder / "exp.fits", np.full((3240, 3240), 1e3, "f4"), header)
    for number in (2000, 20000):
        random = np.random.default_rng(number)
        counts = random.poisson(0.02, (3240, 3240)).astype("i4")
        photons = (15 * (1 + random.pareto(1.5, number))).astype(int)
        centres = np.repeat(random.uniform(0, 3239, (number, 2)), photons, axis=0) @ (1, 1j)
        radii = 6.44 / 4 * np.sqrt(random.random(len(centres)) ** (1 / (1 - 1.656)) - 1)
        places = np.rint(centres + radii * np.exp(2j * np.pi * random.random(len(centres))))
        y, x = (part.astype(int) % 3240 for part in (places.imag, places.real))
        np.add.at(counts, (y, x), 1)
        fits.writeto(folder / "counts.fits", counts, header, overwrite=True)
        command = [sys.executable, "-c", _LARGE, "counts.fits", "exp.fits", PSF.label]
        command[3:5] = (folder / name for name in command[3:5])
        found, seconds, megabytes = map(float, subprocess.check_output(command).split())
        print(f"3240 x 3240 pixels: {found:.0f} sources in {seconds:.1f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gammapy", metavar="PYTHON")
    args, thirty = parser.parse_args(), Setting(("pn",), "0.5:2", 30).field()
    crowding(thirty)
    skies(thirty)
    with tempfile.TemporaryDirectory() as name:
        against_gammapy(thirty, args.gammapy, Path(name))
        large(Path(name))
