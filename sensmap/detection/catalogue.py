"""A source list on the sky, with units."""

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from sensmap.coverage.hdus import amplitude_unit
from sensmap.detection.measurements import Entries
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.records import Observation
from sensmap.sky.frames import pixel_to_radec


def catalogue_table(entries: Entries, observation: Observation) -> Table:
    """The table of ``sources.fits``."""
    arcsec = observation.field.images[0].geometry.pixel_arcsec
    columns: dict[str, tuple[NDArray, str | None, str]] = {
        "ID": (np.arange(1, len(entries.x) + 1), None, "by falling likelihood")
    }
    if observation.wcs.has_celestial:
        ra, dec = pixel_to_radec(observation.wcs, entries.x, entries.y)
        columns |= {"RA": (ra, "deg", "ICRS"), "DEC": (dec, "deg", "ICRS")}
    columns |= {
        "RADEC_ERR": (entries.position_error * arcsec * 2**0.5, "arcsec", "of both axes together"),
        "X_IMA": (entries.x + 1, "pix", "counted from 1"),
        "Y_IMA": (entries.y + 1, "pix", "counted from 1"),
    }
    amplitudes = {"COUNTS": entries.counts, "RATE": entries.rate}
    if observation.total_ecf:
        amplitudes["FLUX"] = entries.rate / (observation.total_ecf * ECF_UNIT)
    for name, values in amplitudes.items():
        unit = amplitude_unit(name, observation.exposure_unit)
        columns[name] = values, unit, "the source's total, in all the images of its fit"
        columns[f"{name}_ERR"] = values * entries.counts_error / entries.counts, unit, "1 sigma"
    columns |= {
        "DET_ML": (entries.detml, None, "detection likelihood"),
        "EXT": (entries.core_radius * arcsec, "arcsec", "core radius; 0 for a point"),
        "EXT_ML": (entries.ext_ml, None, "extent likelihood; 0 for a point"),
        "MASKFRAC": (entries.on_chip, None, "share of the fit's PSF on usable pixels"),
        "N_IMAGES": (entries.images, None, "images in the fit"),
    }
    return Table(
        [
            Column(values, name, unit=unit, description=meaning)
            for name, (values, unit, meaning) in columns.items()
        ]
    )
