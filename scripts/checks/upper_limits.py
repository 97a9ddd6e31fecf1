"""Inject sources of known flux, and count how often the upper limit lies above it.

usage: python -m scripts.checks.upper_limits [blank] [gaps] [neighbours] [fitted] [extended]

Each image holds a lattice of scenes, and goes through `upper_limits` whole, with its search for
neighbours. A target's flux is a multiple of the median limit on blank sky. The check fails where
the share of limits below the truth exceeds the stated one by more than 3σ.
"""

import sys
from dataclasses import replace

import numpy as np
from astropy.wcs import WCS
from scipy.stats import binom

from sensmap.maps.field import Image, disc_offsets
from sensmap.photometry.loading import Question, load_field
from sensmap.psf.extended import ExtendedPsf
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf

PSF = KingPsf(6, 1.6)
LEVELS = (1e-3, 0.03, 1, 10)
CONFIDENCES = (0.9, 0.9987)
SPACING, SIDE, SECONDS = 48, 20, 1e4
FALSE_ALARM = 0.00135


def source_light(image, places, rates, reach=45):
    """The expected counts of sources at (x, y)."""
    light, offsets = np.zeros(image.background.shape), disc_offsets(reach)
    for place, rate in zip(places, rates, strict=True):
        pixels = np.rint(place).astype(int) + offsets
        pixels = pixels[np.all((pixels >= 0) & (pixels < light.shape[::-1]), axis=1)]
        p = image.psf.pixel_fractions(image.geometry, place[None], pixels - place)[0, 0]
        light[pixels[:, 1], pixels[:, 0]] += rate * p
    return light * image.exposure


class Lattice:
    """Scenes on a flat field. With `gaps`, each target is 0.5 to 3.5 pixels from a gap of 3."""

    def __init__(self, level, seed, *, gaps=False, extent=None, spacing=SPACING, side=SIDE):
        self.random, self.extent = np.random.default_rng(seed), extent
        size = spacing * side
        live = np.ones((size, size), np.float32)
        centres = np.indices((side, side)).reshape(2, -1).T * spacing + spacing // 2
        if gaps:
            live[:, np.isin(np.arange(size) % spacing - spacing // 2, (3, 4, 5))] = 0
        self.targets = centres + self.random.uniform(-1, 2, centres.shape)
        self.image = Image(level * live, PSF, Geometry.square(4), SECONDS * live)
        self.wcs = WCS(naxis=2)
        self.wcs.wcs.ctype, self.wcs.wcs.cdelt = ["RA---TAN", "DEC--TAN"], [-4 / 3600, 4 / 3600]
        self.wcs.wcs.crpix, self.wcs.wcs.crval = [size / 2] * 2, [150, 2]
        shape = PSF if extent is None else ExtendedPsf(PSF, extent)
        self.unit_light = source_light(
            replace(self.image, psf=shape),
            self.targets,
            np.ones(len(centres)),
            45 + 45 * bool(extent),
        )
        self.depth = np.median(self.limits(self.image.background, sources="none")[-1])

    def neighbours(self, distance, rate):
        angles = self.random.uniform(0, 2 * np.pi, len(self.targets))
        places = self.targets + distance * np.column_stack([np.cos(angles), np.sin(angles)])
        return source_light(self.image, places, np.full(len(places), rate))

    def limits(self, mean, *, fitted=False, sources=None, method="psf-fit"):
        """RATE_UPPER of one sky at each of the `CONFIDENCES`. One search serves them all."""
        counted = load_field(
            (self.random.poisson(mean), self.wcs),
            None if fitted else (self.image.background, self.wcs),
            sources,
            exposure=(self.image.exposure, self.wcs),
            psf=PSF.label,
        )
        photometer = counted.photometer(Question.checked(0.9, method, None, self.extent, None))
        return [replace(photometer, confidence=c).at(self.targets).upper for c in CONFIDENCES]

    def coverage(self, label, multiple, skies, neighbours=0, **options):
        """Print a row, and return whether it passes."""
        rate = multiple * self.depth
        mean = self.image.background + rate * self.unit_light + neighbours
        limits = np.hstack([self.limits(mean, **options) for _ in range(skies)])
        misses, trials = np.sum(limits < rate, axis=1), limits.shape[1]
        chances = binom.sf(misses - 1, trials, 1 - np.array(CONFIDENCES))
        shares = ", ".join(f"{1 - miss / trials:.4f}" for miss in misses)
        passes = chances.min() > FALSE_ALARM
        cost = np.median(limits[-1]) / self.depth
        print(
            f"{label}, flux {multiple:g}: covered {shares} of {trials}; median limit {cost:.2f}"
            + "  FAILS" * (not passes),
            flush=True,
        )
        return passes


def blank():
    for level in LEVELS:
        lattice = Lattice(level, 1)
        fit, aperture = (
            np.hstack(
                [
                    lattice.limits(lattice.image.background, sources="none", method=method)[-1]
                    for _ in range(10)
                ]
            )
            for method in ("psf-fit", "aperture")
        )
        print(
            f"b = {level:g}, blank: mean limit {fit.mean() * SECONDS:.1f} counts, the aperture's "
            f"{aperture.mean() * SECONDS:.1f}; {1 - fit.mean() / aperture.mean():.1%} deeper"
        )
        for multiple in (0.5, 1, 2, 10):
            yield lattice.coverage(f"b = {level:g}", multiple, 10, sources="none")


def gaps():
    for level in LEVELS:
        lattice = Lattice(level, 2, gaps=True)
        for multiple in (0.7, 1.5):
            yield lattice.coverage(f"b = {level:g}, beside a gap", multiple, 2)


def neighbours():
    for level in (1e-3, 0.1, 10):
        lattice = Lattice(level, 13)
        for distance, brightness in ((3, 3), (3, 30), (5, 3), (5, 30), (8, 30)):
            light = lattice.neighbours(distance, brightness * lattice.depth)
            label = f"b = {level:g}, neighbour of {brightness} at {distance} pixels"
            for multiple in (1, 3):
                yield lattice.coverage(label, multiple, 1, light)


def fitted():
    for level in LEVELS:
        lattice = Lattice(level, 4)
        for multiple in (0.7, 1.5):
            yield lattice.coverage(f"b = {level:g}, fitted background", multiple, 2, fitted=True)


def extended():
    for level in (0.03, 1):
        lattice = Lattice(level, 5, extent=20, spacing=96, side=10)
        for multiple in (0.7, 2):
            yield lattice.coverage(f"b = {level:g}, core of 5 pixels", multiple, 3, fitted=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (blank, gaps, neighbours, fitted, extended)}
    results = [passes for name in sys.argv[1:] or parts for passes in parts[name]()]
    sys.exit(not all(results))
