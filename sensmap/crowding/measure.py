"""A field's `Beam`, from a sample of its pixels."""

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.beam import RADII, Beam
from sensmap.maps.curves import MEAN
from sensmap.maps.field import DEFAULT_ECUT, Field, Image, disc_offsets
from sensmap.maps.limits import thresholds
from sensmap.maps.methods.psf_fit import PsfFit

#: Sources are modelled down to this DET_ML, as the pipelines do, even if a list is cut higher.
MODEL_DETML = 6.0
_LATTICE, _PSFS = 24, 8
_TURNS = np.exp(1j * np.pi * (np.arange(4) + 0.3) / 4)


def measure_beam(field: Field, method: PsfFit) -> Beam:
    """By rate. It depends on the field alone, and not on which of its pixels are asked about."""
    y, x = covered_sample(field)
    background, exposure = np.stack([_at(image, y, x) for image in field.images], axis=1)
    counts_per_rate = exposure.sum(axis=0)
    shares = exposure.sum(axis=1) / counts_per_rate.sum()
    order = np.argsort(counts_per_rate, kind="stable")
    spread = order[((np.arange(_PSFS) + 0.5) / _PSFS * len(order)).astype(int)]
    places = np.column_stack([x[spread], y[spread]])

    def psfs(offsets: NDArray) -> NDArray:
        """p as (image, place, offset)."""
        sources, offsets = places.astype(float), offsets.astype(float)
        return np.array(
            [i.psf.pixel_fractions(i.geometry, sources, offsets)[:, 0] for i in field.images]
        )

    areas = 1 / (shares @ np.sum(psfs(disc_offsets(DEFAULT_ECUT)) ** 2, axis=2))
    area = float(areas.mean())
    rings = np.sqrt(area / np.pi) * np.outer(RADII, _TURNS).ravel()
    profile = np.tensordot(shares, psfs(np.column_stack([rings.real, rings.imag])), 1)
    in_beam = background.sum(axis=0) * area

    middle = spread[_PSFS // 2]
    pixel = np.array([[x[middle], y[middle]]])
    solved = method.limits_at(Field(field.images, field.ecut), pixel, [MEAN], threads=1)
    delta_c, modelled = (
        thresholds(detml, len(field.images))[-1]
        for detml in (method.detml, min(method.detml, MODEL_DETML))
    )
    limit = solved.rate[MEAN.name][0] * solved.counts_per_rate[0] * solved.on_chip[0] ** 0.5
    noise_share = float(np.clip(np.sqrt(delta_c * in_beam[middle]) / limit, 0.02, 1))
    own = solved.selection
    return Beam(
        area=area * (field.images[0].geometry.pixel_arcsec / 3600) ** 2,
        background=float(np.median(in_beam / counts_per_rate)),
        noise_share=noise_share,
        modelled=float(modelled / delta_c) ** (1 - noise_share / 2),
        detection=np.concatenate([own.half, own.steepness, own.widening, own.noise], dtype=float),
        profile=area * profile.reshape(_PSFS, len(RADII), -1).mean(axis=(0, 2)),
    )


def covered_sample(field: Field) -> tuple[NDArray, NDArray]:
    """The y and x of covered pixels on a lattice, which is made finer until it has enough."""
    step = max(int(np.sqrt(np.prod(field.shape))) // _LATTICE, 1)
    while True:
        lattice = slice(step // 2, None, step)
        y, x = np.nonzero(field.covered((lattice, lattice)))
        if len(y) >= 3 * _LATTICE or step == 1:
            return y * step + step // 2, x * step + step // 2
        step = max(step // 3, 1)


def _at(image: Image, y: NDArray, x: NDArray) -> NDArray[np.float64]:
    """The background, and the counts for a unit of the total rate."""
    exposure = np.ones(len(x)) if image.exposure is None else image.exposure[y, x]
    usable = image.usable((y, x))  # type: ignore[arg-type]
    return np.where(
        usable, np.array([image.background[y, x], exposure], float) * [[1], [image.share]], 0
    )
