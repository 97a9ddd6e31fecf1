"""The tutorial's catalogue: made-up sources, as the reference fit finds them in a survey."""

from collections.abc import Mapping

import numpy as np
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Table, vstack
from numpy.typing import NDArray

from sensmap.calibration.choice import MEASURED
from sensmap.coverage.hdus import amplitude_unit
from sensmap.io.outputs import stamped_primary, table_hdu
from sensmap.maps.curves import MEAN
from sensmap.maps.limits import limits_at
from sensmap.missions.bands import PHOTON_INDEX
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.map_options import DEFAULT_DETML
from sensmap.observation.records import Observation
from sensmap.population.models import ldde
from sensmap.population.priors import Prior
from sensmap.population.universe import Universe
from sensmap.simulation.sources import observe_sources
from sensmap.sky.frames import radec_to_pixel
from sensmap.theory.detml import degrees_of_freedom, detml_from_delta_c

#: The true counts in band 4 are a broken power law, roughly like those of real fields.
SOURCE_COUNTS = {
    "SLOPE_LO": (1.6, "dN/dS = S^-SLOPE_LO below S_BREAK"),
    "SLOPE_HI": (2.5, "dN/dS = S^-SLOPE_HI above S_BREAK"),
    "S_BREAK": (5e-15, "[erg cm-2 s-1] true flux of the break"),
    "N_BREAK": (150.0, "[deg-2] sources above S_BREAK"),
    "S_FAINT": (2e-16, "[erg cm-2 s-1] no source is fainter"),
}
# A made-up luminosity function, of the usual shape, which gives the sources their redshifts.
_EVOLUTION = {"log_norm": -5.3, "log_l_star": 43.6, "gamma1": 0.7, "gamma2": 2.4}
_EVOLUTION |= {"p1": 4.2, "p2": -1.5, "z_c": 1.9, "log_l_a": 44.2, "alpha": 0.3}
# RA and Dec of a box around the tutorial's pointings.
_BOX = ((149.65, 150.70), (1.65, 2.70))
_SEED = 1


def catalogue_file(observations: Mapping[str, Observation]) -> fits.HDUList:
    """`example_catalogue`, with the true counts in its header."""
    sources = table_hdu(example_catalogue(observations), "SRCLIST")
    sources.header.update(SOURCE_COUNTS | {"DETML": (DEFAULT_DETML, "detection threshold")})
    return fits.HDUList([stamped_primary("SOURCES"), sources])


def example_catalogue(observations: Mapping[str, Observation], seed: int = _SEED) -> Table:
    """The sources that reach DET_ML 6 in the deepest of the pointings that cover them."""
    random = np.random.default_rng(seed)
    ra, dec, flux = _draw_sources(random)
    pixels, limits, n_images = zip(
        *(_locate(observation, ra, dec) for observation in observations.values()), strict=True
    )
    deepest, parts = np.argmin(limits, axis=0), []
    for index, (name, observation) in enumerate(observations.items()):
        own = (deepest == index) & np.isfinite(limits[index])
        per_flux, places = _rate_per_flux(observation), pixels[index][own]
        rates = flux[own] * per_flux, limits[index][own] * per_flux
        rate, delta_c = observe_sources(observation.field, places, *rates, random)
        detml = np.zeros(len(rate))
        for count in np.unique(n_images[index][own]):
            dof, alike = degrees_of_freedom(int(count)), n_images[index][own] == count
            detml[alike] = detml_from_delta_c(delta_c[alike], dof)
        columns = {"RA": ra[own], "DEC": dec[own], "FLUX": rate / per_flux, "DET_ML": detml}
        columns |= {"FLUX_TRUE": flux[own], "OBS_ID": np.full(len(rate), name)}
        parts.append(Table(columns)[detml >= DEFAULT_DETML])
    table = vstack(parts)
    table.sort("RA")
    table.add_column(np.arange(1, len(table) + 1), name="ID", index=0)
    table.add_column(_draw_redshifts(random, table["FLUX_TRUE"].data), name="Z", index=5)
    table["RA"].unit = table["DEC"].unit = "deg"
    table["FLUX"].unit = table["FLUX_TRUE"].unit = amplitude_unit("FLUX")
    return table


def true_counts() -> Prior:
    """`SOURCE_COUNTS`."""
    faint_slope, bright_slope, knee, number, bound = (value for value, _ in SOURCE_COUNTS.values())
    density = number * (bright_slope - 1) / knee * np.array([10**faint_slope, 1, 10**-bright_slope])
    return Prior.differential([knee / 10, knee, knee * 10], density, faint_bound=bound)


def _draw_sources(random: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    counts, sines = true_counts(), np.sin(np.radians(_BOX[1]))
    per_deg2, area = counts.above(0), np.ptp(_BOX[0]) * np.degrees(np.ptp(sines))
    number = random.poisson(per_deg2 * area)
    ra, sine = (random.uniform(low, high, number) for low, high in (_BOX[0], sines))
    flux = counts.amplitude_with(per_deg2 * random.random(number))
    return ra, np.degrees(np.arcsin(sine)), flux


def _draw_redshifts(random: np.random.Generator, flux: NDArray) -> NDArray[np.float64]:
    """Redshifts as `_EVOLUTION` has them at each flux. Its own counts are not `SOURCE_COUNTS`."""
    universe, z = Universe(Planck18, PHOTON_INDEX), np.arange(0.05, 5, 0.002)
    log_l = np.log10(flux)[:, None] + universe.dimming(z, log_nh=np.zeros_like(z))
    nearer = np.cumsum(ldde(log_l, z, **_EVOLUTION) * universe.volume(z) * (log_l > 41.2), axis=1)
    return z[np.sum(nearer < random.random((len(flux), 1)) * nearer[:, -1:], axis=1)].round(3)


def _locate(observation: Observation, ra: NDArray, dec: NDArray) -> tuple[NDArray, ...]:
    """Each source's pixel, flux limit (infinite off the field) and number of images."""
    pixels = np.floor(np.add(radec_to_pixel(observation.wcs, ra, dec), 0.5)).astype(int).T
    solved = limits_at(
        observation.field, pixels, detml=DEFAULT_DETML, curves=[MEAN], calibration=MEASURED
    )
    limits = solved.rate[MEAN.name].astype(float) / _rate_per_flux(observation)
    return pixels, np.nan_to_num(limits, nan=np.inf), solved.n_images


def _rate_per_flux(observation: Observation) -> float:
    assert observation.total_ecf is not None
    return observation.total_ecf * ECF_UNIT
