"""How often a blind search finds a source on blank sky.

A smooth Gaussian field has λ e^−DET_ML / 4π peaks in a pixel that pass the threshold, where
λ = Σ|∇p|² / 2Σp² is the PSF's sharpness. A law that `scripts/calibration/noise_law.py` fits to
`sensmap detect` corrects that for few counts, coarse pixels and several images.
"""

import json
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.measure import covered_sample
from sensmap.maps.curves import MEAN
from sensmap.maps.field import Field, disc_offsets
from sensmap.maps.methods.base import Method
from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.maps.selection import detection_probability

Floats = NDArray[np.float64]

# The source's places within its pixel, over which the sums are averaged.
_PHASES = np.array([[0.125, 0.375], [-0.375, 0.125]])
# With far more counts than this in the beam, noise is Gaussian.
_MANY_COUNTS = 20.0
_PLACES, _LEAST_CHANCE = 8, 1e-12


def variables(field: Field, pixels: NDArray[np.integer], detml: float) -> Floats:
    """At each (x, y): λ, the background counts in the beam 1 / Σp², the images, the beam over a
    Gaussian's of the same λ, and DET_ML."""
    x, y = pixels.T
    offsets = (disc_offsets(field.ecut) + _PHASES[:, None]).reshape(-1, 2)
    sharpness, counts, images, beams = np.zeros((4, len(pixels)))
    for image in field.images:
        usable = image.usable((y, x))  # type: ignore[arg-type]
        stamps = image.psf.pixel_fractions(image.geometry, pixels.astype(float), offsets)
        value, along_x, along_y = np.sum(stamps**2, axis=2).T / len(_PHASES)
        sharpness += usable * (along_x + along_y) / (2 * value)
        counts += np.where(usable, image.background[y, x], 0) / value
        images += usable
        beams += usable / value
    wings = sharpness * beams / (2 * np.pi * images**2)
    return np.array([sharpness / images, counts, images, wings, np.full(len(x), detml)])


def gaussian_density(values: Floats) -> Floats:
    """Detections in a pixel, for `variables` of one image with many counts and fine pixels."""
    return values[0] * np.exp(-values[-1]) / (4 * np.pi)


def terms(values: Floats) -> dict[str, Floats]:
    """What the log of the correction to `gaussian_density` is linear in."""
    sharpness, counts, images, wings, detml = values
    sparse, joint, strict = np.log1p(_MANY_COUNTS / counts), np.log(images), np.log(detml / 6)
    return {
        "one": np.ones_like(sparse),
        "sparse": sparse,
        "sparse sparse": sparse * sparse,
        "coarse": sharpness,
        "coarse sparse": sharpness * sparse,
        "wings": np.log(wings),
        "wings sparse": np.log(wings) * sparse,
        "joint": joint,
        "joint joint": joint * joint,
        "joint sparse": joint * sparse,
        "strict": strict,
        "strict sparse": strict * sparse,
        "strict joint": strict * joint,
    }


def noise_density(values: Floats) -> Floats:
    """Detections in a pixel of blank sky. Past the measured ranges, the correction is held.

    With fewer counts still, it goes on falling.
    """
    law = json.loads(files(__package__).joinpath("noise.json").read_text())
    low, high = np.transpose(law["ranges"])
    low[1] = 0
    held = terms(np.clip(values.T, low, high).T)
    return gaussian_density(values) * np.exp(sum(c * held[n] for n, c in law["terms"].items()))


def noise_trials(field: Field, method: Method) -> float:
    """Per deg², the noise detections over the chance that a fit at one place finds noise.

    Times the floor of `AREA_TRUE`, it is the number of detections on blank sky. Methods that the
    law was not measured for are given one trial in each beam.
    """
    y, x = covered_sample(field)
    pixels = np.column_stack([x, y])[np.linspace(0, len(x) - 1, _PLACES).astype(int)]
    pixel_arcsec = field.images[0].geometry.pixel_arcsec
    extent = method.extent if isinstance(method, PsfFit) else None
    if isinstance(method, PsfFit) and extent is None:
        alone = method.limits_at(Field(field.images, field.ecut), pixels, [MEAN], threads=1)
        chances = detection_probability(alone.selection, np.zeros(len(pixels), np.float32))
        is_known = chances > _LEAST_CHANCE
        if is_known.any():
            densities = noise_density(variables(field, pixels[is_known], method.detml))
            return float(densities.sum() / chances[is_known].sum() * (3600 / pixel_arcsec) ** 2)
    sharpness, _, _, wings, _ = variables(field, pixels, 0)
    beam = np.mean(2 * np.pi * wings / sharpness) * pixel_arcsec**2
    # That of a β model is 8π r_c².
    return float(3600**2 / (beam + (8 * np.pi * extent.core_arcsec**2 if extent else 0)))
