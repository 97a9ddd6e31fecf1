"""A list's sources as a field sees them: pixels, rates and core radii."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.measurements import MapImage, find_measurements
from sensmap.catalogues.reading import Catalogue, read_catalogue
from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource
from sensmap.maps.field import Field
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.records import Observation
from sensmap.sky.frames import radec_to_pixel

# Sources this many pixels off the grid may still shine onto it.
_MARGIN = 4


class Listed(NamedTuple):
    """(x, y) counted from zero, total rates, core radii in pixels, and DET_ML or NaN."""

    positions: NDArray[np.float64]
    rates: NDArray[np.float64]
    core_radii: NDArray[np.float64]
    detml: NDArray[np.float64]


def read_listed(source: TableSource, observation: Observation) -> Listed:
    """Those of a list's sources that lie on the observation's grid and were measured in it."""
    catalogue, field = read_catalogue(source), observation.field
    if len(catalogue) == 0:
        return Listed(np.empty((0, 2)), *np.empty((3, 0)))
    positions = _positions(catalogue, observation)
    near = np.all((positions > -_MARGIN) & (positions < np.add(field.shape[::-1], _MARGIN)), axis=1)
    if not near.any():
        raise SensmapError(
            f"{catalogue.name}: is of other sky: none of its sources is on the field"
        )
    catalogue, positions = catalogue.subset(near), positions[near]

    pairs = zip(observation.inputs, field.images, strict=True)
    images = [MapImage(own.camera, own.band, image.share, own.obs_id) for own, image in pairs]
    quantities = ["COUNTS", "RATE", "FLUX"][: 1 + field.has_exposure + bool(observation.total_ecf)]
    measured = find_measurements(catalogue, images, quantities)
    if measured.amplitudes is None:
        cause = measured.mismatch or f"it has no {' or '.join(reversed(quantities))}"
        raise SensmapError(f"{catalogue.name}: gives no brightness for these images: {cause}")
    if measured.quantity in ("RATE", "FLUX"):
        per_unit = 1 if measured.quantity == "RATE" else (observation.total_ecf or 0) * ECF_UNIT
        rates = measured.amplitudes * per_unit
    else:
        rates = measured.amplitudes / _counts_per_rate(field, positions)
    arcsec = field.images[0].geometry.pixel_arcsec
    detml = np.full(len(rates), np.nan) if measured.detml is None else measured.detml
    listed = Listed(positions, rates, np.nan_to_num(catalogue.extents(arcsec)) / arcsec, detml)
    return Listed(*(column[rates > 0] for column in listed))


def _positions(catalogue: Catalogue, observation: Observation) -> NDArray[np.float64]:
    pixels = catalogue.pixel_positions()
    if pixels is None or (catalogue.has_positions and observation.wcs.has_celestial):
        if not observation.wcs.has_celestial:
            raise SensmapError(f"{catalogue.name}: needs X_IMA and Y_IMA, for a map off the sky")
        pixels = radec_to_pixel(observation.wcs, *catalogue.positions())
    return np.column_stack(pixels)


def _counts_per_rate(field: Field, positions: NDArray) -> NDArray[np.float64]:
    """Near each position; NaN where nothing near it is exposed."""
    steps = np.argwhere(np.ones((3, 3))) * 2 - 2
    near = np.rint(positions).astype(int)[:, None] + steps
    x, y = np.moveaxis(near.clip(0, np.subtract(field.shape[::-1], 1)), 2, 0)
    total = np.zeros(len(positions))
    for image in field.images:
        exposure = np.ones(x.shape) if image.exposure is None else image.exposure[y, x]
        total += image.share * np.nan_to_num(exposure).max(axis=1)
    return np.where(total > 0, total, np.nan)
