"""Time `sensitivity_map` beside the paper's per-pixel recipe and beside gammapy, on two threads.

    python -m scripts.benchmarks.maps [BKG EXP] [--gammapy PYTHON]

By default the field is the one in data/. PYTHON is an interpreter that has gammapy 2.1, which needs
an environment of its own: `pip install gammapy==2.1 "regions<0.12"`.
"""

import argparse
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from scipy.optimize import brentq
from scipy.stats import norm

import sensmap
from sensmap.maps.field import Field, Image, disc_offsets
from sensmap.observation.loading import load_observation
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene

THRESHOLD = float(sensmap.delta_c_from_detml(6))
OFFSETS = disc_offsets(15)
KING = KingPsf(6.44, 1.656)
SAMPLE, ROUNDS = 1500, 15


def seconds(work, repeats=15):
    """The median wall time of a warm call."""
    work()
    starts = [time.perf_counter()]
    for _ in range(repeats):
        work()
        starts.append(time.perf_counter())
    return median(np.diff(starts))


def papers_recipe(b, p, px, py, z):
    """The limit in counts at one pixel: numpy sums under scipy's brentq, with the closed forms."""
    log_b = np.log10(p @ b / p.sum())

    def excess(s):
        mu = b + s * p
        log_ratio = np.log(mu / b)
        value = 2 * np.sum(mu * log_ratio - s * p) + (0.59 - 1.02 * log_b) * max(s, 4) ** -0.4
        if z:
            scores = np.array([p, s * px, s * py])
            g = scores @ log_ratio
            variance = mu @ log_ratio**2 - g @ np.linalg.solve((scores / mu) @ scores.T, g)
            value += z * 2 * np.sqrt(max(variance, 0)) * (1 - (1.49 + 0.39 * log_b) / max(s, 4))
        return value - THRESHOLD

    return brentq(excess, 0.1, 500)


def against_recipe(background, exposure):
    def ours(**options):
        return sensmap.sensitivity_map(background, exposure=exposure, threads=2, **options)

    (image,) = load_observation(background, exposure=exposure).field.images
    usable = np.pad(image.usable(), 15)
    b, e = (np.pad(array.astype(float), 15) for array in (image.background, image.exposure))
    pixels = np.random.default_rng(0).permutation(np.argwhere(image.usable()))
    # The recipe is given each pixel's PSF for nothing.
    stamps = image.psf.pixel_fractions(image.geometry, pixels[:SAMPLE, ::-1] * 1.0, OFFSETS * 1.0)
    stamps, z = stamps.astype(float), norm.ppf(0.1)

    def by_recipe(y, x, stamp):
        cells = (y + 15 + OFFSETS[:, 1], x + 15 + OFFSETS[:, 0])
        kept = usable[cells]
        stamp, weights = stamp[:, kept], e[cells][kept]
        mean_exposure = stamp[0] @ weights / stamp[0].sum()
        template = stamp * weights / mean_exposure
        return [papers_recipe(b[cells][kept], *template, k) / mean_exposure for k in (0, z)]

    # The two take turns, since a shared machine changes its pace.
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        rates = [by_recipe(*pixel, stamp) for pixel, stamp in zip(pixels, stamps, strict=False)]
        recipe = (time.perf_counter() - start) * len(pixels) / SAMPLE
        rounds.append((recipe, seconds(lambda: ours(percentiles=[10]), 7)))
    (recipe, took), ratios = np.median(rounds, axis=0), np.divide(*np.transpose(rounds))

    same = ours(percentiles=[10], calibration="closed-form").rate
    solved = np.column_stack([same[name][*pixels[:SAMPLE].T] for name in ("MEAN", "P10")])
    worst = np.abs(solved / rates - 1).max(axis=0)
    print(f"{len(pixels):,} pixels. The recipe, from {SAMPLE} of them: {recipe:.1f} s")
    print(f"  worst difference with its calibration: MEAN {worst[0]:.3%}, P10 {worst[1]:.3%}")
    print(
        f"  MEAN and P10: {took * 1000:.0f} ms, {median(ratios):.0f} times the recipe "
        f"({ratios.min():.0f} to {ratios.max():.0f} in {ROUNDS} rounds)"
    )
    for label, options in {
        "MEAN": {},
        "MEAN and C90": {"completeness": [90]},
        "MEAN, 3 P and 3 C curves": {"percentiles": [2.3, 10, 30], "completeness": [10, 50, 90]},
    }.items():
        took = seconds(lambda options=options: ours(**options))
        print(f"  {label:26}{took * 1000:5.0f} ms")


def against_gammapy(background, exposure, python):
    """The MEAN limit with one King PSF and no calibration, which is what gammapy can solve."""

    def ours():
        options = {"psf": KING.label, "calibration": "none", "threads": 2}
        return sensmap.sensitivity_map(background, exposure=exposure, **options)

    (image,) = load_observation(background, exposure=exposure).field.images
    kernel = np.zeros((31, 31))
    stamp = KING.pixel_fractions(image.geometry, np.zeros((1, 2)), OFFSETS * 1.0)[0, 0]
    kernel[OFFSETS[:, 1] + 15, OFFSETS[:, 0] + 15] = stamp
    b, e = (np.where(image.usable(), array, 0) for array in (image.background, image.exposure))
    with TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays.npz")
        np.savez(arrays, background=b, exposure=e, kernel=kernel, delta_c=THRESHOLD)
        subprocess.run([python, Path(__file__).with_name("gammapy_limits.py"), arrays], check=True)
        with np.load(arrays) as result:
            theirs, rate = float(result["seconds"]), result["rate"]
    took, worst = seconds(ours), np.nanmax(np.abs(ours().rate["MEAN"] / rate - 1))
    print(f"gammapy {theirs:.0f} s, sensmap {took * 1000:.0f} ms: {theirs / took:.0f} times")
    print(f"  worst difference {worst:.3%}")


def scaling():
    times = {}
    for count in (1, 3, 15):
        pointings = [
            sensmap.synthetic_pointing(camera=camera, band=band)
            for band in ((4,) if count < 15 else range(1, 6))
            for camera in ("pn", "MOS1", "MOS2")[:count]
        ]
        maps = {name: [getattr(p, name) for p in pointings] for name in ("background", "exposure")}
        times[count] = seconds(
            lambda maps=maps: sensmap.sensitivity_map(**maps, percentiles=[10], threads=2), 5
        )
        print(
            f"{count:2} images: {times[count] * 1000:.0f} ms, {times[count] / times[1]:.1f} times"
        )
    for size in (1024, 4096):
        flat = np.full((size, size), 0.04, np.float32) * np.linspace(0.5, 1, size, dtype=np.float32)
        header = sensmap.synthetic_pointing(size=1).background.header
        header["CRPIX1"] = header["CRPIX2"] = size / 2
        hdu = fits.PrimaryHDU(flat, header)
        took = seconds(lambda hdu=hdu: sensmap.sensitivity_map(hdu, percentiles=[10], threads=2), 2)
        print(f"{size}² fully exposed: {took:.2f} s, {took / size**2 * 1e9:.0f} ns a pixel")


def reference_fitter():
    for background, counts in ((0.04, 8), (10, 90)):
        image = Image(np.full((31, 31), background), KING, Geometry.square(4))
        scene, true = Scene.at(Field((image,)), 15, 15), np.full(int(1e6 / counts), counts)
        took = seconds(lambda scene=scene, true=true: inject_and_fit(scene, true, threads=2), 3)
        print(f"Reference fitter at b = {background}: {len(true) / took:,.0f} fits a second")


def main():
    data = Path(__file__).parents[2] / "data"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=[data / "bkg.fits.gz", data / "exp.fits.gz"])
    parser.add_argument("--gammapy", metavar="PYTHON")
    args = parser.parse_args()
    background, exposure = (fits.PrimaryHDU(*fits.getdata(f, header=True)) for f in args.files)
    against_recipe(background, exposure)
    scaling()
    reference_fitter()
    if args.gammapy:
        against_gammapy(background, exposure, args.gammapy)


if __name__ == "__main__":
    main()
