"""Random small fields for measuring the laws. The target is the central pixel."""

import numpy as np

from sensmap.maps.field import Field, Image
from sensmap.missions.bands import BANDS
from sensmap.missions.epic.ecf import psf_energy_kev, relative_rate
from sensmap.missions.epic.psf import CAMERAS, epic_psf
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import GaussianPsf, KingPsf

CENTRE = 25
Y, X = np.mgrid[-CENTRE : CENTRE + 1, -CENTRE : CENTRE + 1]


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def looking_off_axis(pixel_arcsec, offaxis_arcmin, azimuth):
    distance = offaxis_arcmin * 60 / pixel_arcsec
    axis = (CENTRE - distance * np.cos(azimuth), CENTRE - distance * np.sin(azimuth))
    return Geometry.square(pixel_arcsec, axis)


def band_psf(camera, band):
    return epic_psf(camera, psf_energy_kev(BANDS[band]))


def gap(angle, near, width):
    """The live share of each pixel beside a dead strip that starts `near` pixels away."""
    across = X * np.cos(angle) + Y * np.sin(angle)
    return 1 - np.clip(np.minimum(across - near, near + width - across) + 0.5, 0, min(width, 1))


def random_defects(rng):
    """Exposure and background, relative to an unharmed chip's."""
    live = np.ones(X.shape)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
        near, kind = log_uniform(rng, 0.7, 9) - 0.8, rng.random()
        if kind < 0.55:
            live *= gap(angle, near, rng.uniform(1, 5))
        elif kind < 0.7:
            live *= gap(angle, near, 100)
        elif kind < 0.9:
            live *= gap(angle, rng.uniform(-0.7, 3), rng.uniform(0.3, 1))
        else:
            radius = rng.uniform(1, 10)
            x, y = (radius + near + 0.5) * np.array([np.cos(angle), np.sin(angle)])
            live *= np.hypot(X - x, Y - y) > radius
    live[CENTRE, CENTRE] = max(live[CENTRE, CENTRE], 0.3)
    style = rng.random()
    if style < 0.45:  # a mask
        live = 1.0 * (live >= min(0.5, live[CENTRE, CENTRE]))
    elif style < 0.75:  # a pipeline mask, which drops the pixels with little exposure
        live *= live >= 0.3
    if style > 0.93:  # a background map with no exposure map
        return 1.0 * (live > 0.2), live
    return live, live


def make_image(background, psf, geometry, defects=(1.0, 1.0), share=1.0):
    exposure, dips = (np.broadcast_to(pattern, X.shape) for pattern in defects)
    return Image(background * dips, psf, geometry, 1.0 * exposure, share=share)


def random_psf(rng):
    """A PSF and a geometry."""
    kind = rng.random()
    if kind < 0.45:
        pixel = rng.choice([4, 4, 4, 4, 4, 4.35, 2.5, log_uniform(rng, 1.5, 8)])
        geometry = looking_off_axis(pixel, 16.5 * rng.random() ** 0.7, rng.uniform(0, 2 * np.pi))
        return band_psf(rng.choice(CAMERAS), rng.integers(2, 6)), geometry
    if kind < 0.9:
        psf = KingPsf(4 * log_uniform(rng, 0.75, 5.5), 1.25 + log_uniform(rng, 0.1, 1.2))
        return psf, Geometry.square(4)
    return GaussianPsf(4 * log_uniform(rng, 1.8, 10)), Geometry.square(4)


def random_ecut(rng):
    return 15 if rng.random() < 0.8 else log_uniform(rng, 3.5, 22)


def single_field(rng):
    wide = rng.random() < 0.25
    background = log_uniform(rng, 1e-4, 300) if wide else log_uniform(rng, 0.002, 14)
    if rng.random() < 0.2:
        background = background * np.exp(rng.normal(0, 0.02) * X + rng.normal(0, 0.02) * Y)
    defects = random_defects(rng) if rng.random() < 0.55 else (1.0, 1.0)
    return Field((make_image(background, *random_psf(rng), defects),), random_ecut(rng))


def gap_field(rng):
    """More of the commonest hard case: ordinary settings, with a defect close to the source."""
    psf, geometry = random_psf(rng)
    while isinstance(psf, GaussianPsf):
        psf, geometry = random_psf(rng)
    core = np.exp(-np.hypot(X, Y) / 2)
    defects = random_defects(rng)
    while not 0.6 < np.average(defects[1], weights=core) < 0.93:
        defects = random_defects(rng)
    return Field((make_image(log_uniform(rng, 0.002, 14), psf, geometry, defects),))


def joint_field(rng):
    parts = pipeline_images(rng) if rng.random() < 0.5 else arbitrary_images(rng)
    total = sum(share for *_, share in parts)
    images = tuple(make_image(*rest, share / total) for *rest, share in parts)
    return Field(images, 15 if rng.random() < 0.9 else random_ecut(rng))


def pipeline_images(rng):
    """Cameras × bands with catalogue ECFs, and backgrounds that differ as real ones do."""
    cameras, bands = [], []
    while len(cameras) * len(bands) < 2:
        cameras = rng.permutation(CAMERAS)[: rng.choice([1, 2, 3, 3])]
        bands = rng.permutation(5)[: rng.choice([1, 1, 2, 3, 4, 5, 5])] + 1
    level, offaxis = log_uniform(rng, 0.003, 3), 16 * rng.random() ** 0.7
    by_band = np.array([0, 0.8, 0.8, 0.8, 1.0, 1.8]) * np.exp(rng.normal(0, 0.4, 6))
    geometry = looking_off_axis(4, offaxis, rng.uniform(0, 2 * np.pi))
    unequal, same_background = rng.random() < 0.5, rng.random() < 0.25
    parts = []
    for camera in cameras:
        time = log_uniform(rng, 0.04, 1) if unequal else rng.uniform(0.7, 1)
        defects = random_defects(rng) if rng.random() < 0.25 else (1.0, 1.0)
        for band in bands:
            own = 1 if same_background else time * by_band[band] * (1 if camera == "pn" else 0.3)
            share = time * relative_rate(camera, "Medium", BANDS[band])
            parts.append((level * own, band_psf(camera, band), geometry, defects, share))
    return parts


def arbitrary_images(rng):
    count = rng.choice([2, 2, 2, 3, 3, 3, 4, 5, 6, 7, 8, 10, 12, 15, 15, 24])
    level, psf = log_uniform(rng, 0.002, 12 if count < 7 else 3), random_psf(rng)
    times = log_uniform(rng, rng.choice([1, 0.3, 0.04, 0.04]), 1, count)
    if rng.random() < 0.25:
        times = np.where(np.arange(count) < rng.integers(1, count), 1, log_uniform(rng, 0.04, 0.3))
    backgrounds = level * times ** rng.choice([0, 1, 1])
    backgrounds = backgrounds * np.exp(rng.normal(0, rng.choice([0, 0, 0.3, 0.8]), count))
    mixed, common = rng.random() < 0.2, random_defects(rng) if rng.random() < 0.15 else (1.0, 1.0)
    return [
        (
            background,
            *(random_psf(rng) if mixed else psf),
            random_defects(rng) if rng.random() < 0.08 else common,
            time,
        )
        for background, time in zip(backgrounds, times, strict=True)
    ]


def training_field(kind, index):
    stream, make = {"single": (1, single_field), "joint": (2, joint_field), "gap": (5, gap_field)}[
        kind
    ]
    return make(np.random.default_rng([stream, index]))
