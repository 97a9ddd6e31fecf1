"""The sky that a map's options and headers stand for."""

from typing import Any

import numpy as np

from sensmap.coverage.coverage import Energies, band_union
from sensmap.coverage.hdus import amplitude_unit
from sensmap.crowding.effects import Crowding
from sensmap.crowding.measure import measure_beam
from sensmap.crowding.surroundings import SourceCounts
from sensmap.crowding.typical_sky import typical_counts
from sensmap.errors import SensmapError
from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.map_options import Setup
from sensmap.observation.records import Observation

# A table of source counts is read from this far below the background in a beam to as far above.
_PRIOR_RANGE = 1e-3, 1e7


def is_crowded(setup: Setup) -> bool:
    """Whether other sources are allowed for. That is measured for fits of point sources only."""
    sky, method = setup.sky, setup.method
    if sky.is_empty:
        if sky.counts is not None or sky.prior is not None:
            raise SensmapError("sources none is an empty sky, and takes no counts or prior")
        return False
    if isinstance(method, PsfFit) and method.name == PsfFit.name and method.extent is None:
        return True
    if setup.options.keys() & {"sources", "prior"} or (sky.counts and not sky.is_default):
        raise SensmapError("sources, counts and prior are for PSF fits of point sources only")
    return False


def has_own_sources(setup: Setup) -> bool:
    """Whether the field needs `find_own_sources` before it is solved."""
    return is_crowded(setup) and (setup.sky.sources is not None or setup.sky.counts is not None)


def field_crowding(setup: Setup) -> Crowding | None:
    """By rate. None for an empty sky, and for a method that has no crowding."""
    if not is_crowded(setup):
        return None
    assert isinstance(setup.method, PsfFit)
    observation = setup.observation
    beam = measure_beam(observation.field, setup.method)
    rate_per_flux = observation.total_ecf and observation.total_ecf * ECF_UNIT
    counts = None
    if setup.sky.prior is not None:
        quantity = (
            "FLUX" if rate_per_flux else "RATE" if observation.field.has_exposure else "COUNTS"
        )
        unit, per_unit = amplitude_unit(quantity, observation.exposure_unit), rate_per_flux or 1.0
        ends = np.multiply(_PRIOR_RANGE, beam.background / per_unit)
        counts = _prior_counts(setup.sky.prior, quantity, unit, *ends).scaled(per_unit)
    elif rate_per_flux and (band := observed_band(observation)):
        counts = typical_counts(band).scaled(rate_per_flux)
    return Crowding(beam, counts, has_own_sources(setup))


def observed_band(observation: Observation) -> Energies | None:
    bands = [image.band for image in observation.inputs]
    return band_union(None if band is None else (band.low, band.high) for band in bands)


def _prior_counts(prior: Any, quantity: str, unit: str, low: float, high: float) -> SourceCounts:
    from sensmap.crowding.prior_files import read_prior
    from sensmap.crowding.priors import Prior

    if not isinstance(prior, Prior):
        prior = read_prior(prior, faint_bound=low, quantity=quantity, unit=unit)
    if not (prior.is_per_deg2 and prior.converges):
        raise SensmapError(
            f"prior {prior.description}: crowding needs a finite number of sources per deg²"
        )
    return SourceCounts.tabulate(prior.above, low, high)
