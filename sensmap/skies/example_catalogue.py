"""The tutorial's catalogue: one made-up sky, searched blindly in each pointing of a survey."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from astropy.cosmology import Planck18
from astropy.io import fits
from astropy.table import Table, vstack
from numpy.typing import NDArray

from sensmap.calibration.choice import MEASURED
from sensmap.compiled.threads import run_in_threads
from sensmap.coverage.hdus import amplitude_unit
from sensmap.crowding.priors import Prior
from sensmap.crowding.surroundings import SourceCounts
from sensmap.detection.catalogue import catalogue_table
from sensmap.detection.chain import Detector
from sensmap.io.outputs import stamped_primary, table_hdu
from sensmap.maps.curves import MEAN
from sensmap.maps.limits import solve_limits
from sensmap.missions.bands import PHOTON_INDEX
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.map_options import DEFAULT_DETML
from sensmap.observation.records import Observation
from sensmap.population.models import ldde
from sensmap.population.universe import Universe
from sensmap.skies.drawing import Sky, SkyMaker
from sensmap.skies.matching import owners
from sensmap.sky.frames import radec_to_pixel
from sensmap.sky.pixel_areas import pixel_areas

#: The true counts in band 4 are a broken power law, roughly like those of real fields.
SOURCE_COUNTS = {
    "SLOPE_LO": (1.6, "dN/dS = S^-SLOPE_LO below S_BREAK"),
    "SLOPE_HI": (2.5, "dN/dS = S^-SLOPE_HI above S_BREAK"),
    "S_BREAK": (5e-15, "[erg cm-2 s-1] true flux of the break"),
    "N_BREAK": (150.0, "[deg-2] sources above S_BREAK"),
    "S_FAINT": (5e-17, "[erg cm-2 s-1] no source is fainter"),
}
# A made-up luminosity function, of the usual shape, which gives the sources their redshifts.
_EVOLUTION = {"log_norm": -5.3, "log_l_star": 43.6, "gamma1": 0.7, "gamma2": 2.4}
_EVOLUTION |= {"p1": 4.2, "p2": -1.5, "z_c": 1.9, "log_l_a": 44.2, "alpha": 0.3}
# RA and Dec of a box around the tutorial's pointings.
_BOX = ((149.65, 150.70), (1.65, 2.70))
_SEED = 1
_COLUMNS = ("ID", "RA", "DEC", "FLUX", "DET_ML", "Z", "FLUX_TRUE", "OBS_ID", "EXT")


class ExampleSky(NamedTuple):
    """The survey's catalogue, and for each OBS_ID the counts images that were searched."""

    catalogue: Table
    counts: dict[str, list[NDArray]]

    def catalogue_file(self) -> fits.HDUList:
        """The catalogue, with the true counts in its header."""
        sources = table_hdu(self.catalogue, "SRCLIST")
        sources.header.update(SOURCE_COUNTS | {"DETML": (DEFAULT_DETML, "detection threshold")})
        return fits.HDUList([stamped_primary("SOURCES"), sources])


class _Search(NamedTuple):
    observation: Observation
    limits: NDArray[np.float32]  # of MEAN, as rates
    counts: list[NDArray]
    entries: Table
    #: Each entry's true position, or else its own. So all pointings agree on who lists a source.
    places: NDArray[np.float64]

    def flux_limits(self, places: NDArray) -> NDArray[np.float64]:
        """At (RA, Dec) of shape (2, n). Infinite off the field."""
        x, y = np.rint(radec_to_pixel(self.observation.wcs, *places))
        height, width = self.limits.shape
        rim = np.pad(self.limits, 1, constant_values=np.nan)
        rates = rim[y.clip(-1, height).astype(int) + 1, x.clip(-1, width).astype(int) + 1]
        return np.nan_to_num(rates.astype(float), nan=np.inf) / _rate_per_flux(self.observation)


def example_sky(observations: Mapping[str, Observation], seed: int = _SEED) -> ExampleSky:
    """Draw a sky, search each pointing's photons, and keep the entries where it is the deepest.

    A spurious entry has NaN for `FLUX_TRUE` and `Z`.
    """
    random = np.random.default_rng(seed)
    truth = _draw_sources(random)
    jobs = zip(observations.values(), random.spawn(len(observations)), strict=True)
    searches = list(run_in_threads(lambda job: _search(truth, *job), jobs, None))
    parts = []
    for index, (name, search) in enumerate(zip(observations, searches, strict=True)):
        limits = np.array([other.flux_limits(search.places) for other in searches])
        search.entries["OBS_ID"] = name
        parts.append(search.entries[(limits.argmin(axis=0) == index) & np.isfinite(limits[index])])
    table = vstack(parts)
    table.sort("RA")
    table["ID"] = np.arange(1, len(table) + 1)
    table["Z"], is_real = np.nan, np.isfinite(table["FLUX_TRUE"])
    table["Z"][is_real] = _draw_redshifts(random, table["FLUX_TRUE"].data[is_real])
    counts = {name: search.counts for name, search in zip(observations, searches, strict=True)}
    return ExampleSky(table[_COLUMNS], counts)


def _search(
    truth: tuple[NDArray, NDArray, NDArray], observation: Observation, random: np.random.Generator
) -> _Search:
    (ra, dec, flux), field, per_flux = truth, observation.field, _rate_per_flux(observation)
    areas = pixel_areas(observation.wcs, field.shape)
    maps = solve_limits(
        field, detml=DEFAULT_DETML, curves=[MEAN], calibration=MEASURED, pixel_area=areas, threads=1
    )
    limits, detector = maps.rate[MEAN.name], Detector(field, DEFAULT_DETML)
    source_counts = SourceCounts.tabulate(true_counts().above, SOURCE_COUNTS["S_FAINT"][0], 1e-10)
    maker = SkyMaker(detector, source_counts.scaled(per_flux), limits)
    positions = np.column_stack(radec_to_pixel(observation.wcs, ra, dec))
    sky = Sky(positions, flux * per_flux, np.zeros(len(flux)))
    canvas = detector.new_canvas(maker.observe(sky, random))
    found = detector.entries(canvas, detector.search(canvas))
    found = found.take(np.flatnonzero(found.detml >= DEFAULT_DETML))
    radii = np.fmax(detector.blend_radii(found.positions), found.core_radius)
    owner = owners(sky.positions, sky.rates, found.positions, found.rate, radii)
    entries = catalogue_table(found, observation)
    entries["FLUX_TRUE"] = np.where(owner < 0, np.nan, flux[owner])
    entries["FLUX_TRUE"].unit = amplitude_unit("FLUX")
    counts = [detector.frame.image(plane, field.shape) for plane in canvas.counts]
    places = np.where(owner < 0, [entries["RA"], entries["DEC"]], [ra[owner], dec[owner]])
    return _Search(observation, limits, counts, entries, places)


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


def _rate_per_flux(observation: Observation) -> float:
    assert observation.total_ecf is not None
    return observation.total_ecf * ECF_UNIT
