"""Small fields of plain arrays, for the tests of the layers below the files."""

import numpy as np

from sensmap.calibration.choice import NONE
from sensmap.maps.curves import requested_curves
from sensmap.maps.field import Field, Image
from sensmap.maps.limits import solve_limits
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf

#: It has the peak and the sum of the paper's on-axis pn template.
PAPERS_PSF = KingPsf(6.44, 1.656)
CENTRE = np.array([[15, 15]])


def flat_image(background=0.04, shape=(31, 31), psf=PAPERS_PSF, axis=(15, 15), **more):
    return Image(np.full(shape, background), psf, Geometry.square(4, axis), **more)


def flat_field(*args, **kwargs):
    return Field((flat_image(*args, **kwargs),))


def rough_image(level, psf=PAPERS_PSF, seed=0, shape=(45, 70), axis=(-90, 150), share=1.0):
    """Gradients, noise from pixel to pixel, a slanted gap, a dim column and scattered holes."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    background = level * np.exp(0.02 * x - 0.01 * y + rng.normal(0, 0.2, shape))
    exposure = 2e4 * np.exp(-0.01 * x + rng.normal(0, 0.05, shape)) * np.where(x == 20, 0.4, 1)
    exposure[np.abs(y - 0.4 * x - 8 - seed) < 1.6] = 0
    mask = rng.random(shape) > 0.03
    return Image(background, psf, Geometry.square(4, axis), exposure, mask, share)


def solve(field, detml=6, percentiles=(), completeness=(), calibration=NONE, **more):
    """Limit maps in which every pixel has unit area."""
    return solve_limits(
        field,
        detml=detml,
        curves=requested_curves(percentiles, completeness),
        calibration=calibration,
        pixel_area=unit_area(field),
        **more,
    )


def unit_area(field):
    return lambda *window: np.ones(field.shape)[window]


def some_pixels(maps, count, seed=0):
    """Random (x, y) with a limit, of which half are among the shallowest tenth."""
    pixels = np.argwhere(maps.n_images > 0)[:, ::-1]
    shallow = pixels[np.argsort(maps.counts["MEAN"][maps.n_images > 0])[-len(pixels) // 10 :]]
    rng = np.random.default_rng(seed)
    return np.vstack([rng.choice(pixels, count // 2), rng.choice(shallow, count // 2)])
