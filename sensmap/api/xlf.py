"""A luminosity function from a catalogue and its coverage."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.api.population_result import PopulationResult
from sensmap.astropy_types import amplitude, takes_astropy
from sensmap.catalogues.reading import read_catalogue
from sensmap.compiled.blas import one_blas_thread
from sensmap.coverage.reading import CoverageSource, checked_quantity, read_coverage
from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource
from sensmap.population.counts import ROUNDING_DEX
from sensmap.population.fitting import best_fit
from sensmap.population.luminosity import build_sample
from sensmap.population.matching import (
    MatchOptions,
    log_min_flux,
    match_catalogue,
    quantity_of,
)
from sensmap.population.models import LuminosityModel
from sensmap.population.report import Report
from sensmap.population.sample_files import PerSource, sources_of_samples
from sensmap.population.sampling import sample_posterior, with_errors
from sensmap.population.source_points import PointMaker
from sensmap.population.universe import Universe
from sensmap.population.xlf_inputs import (
    check_method,
    check_quantity,
    check_sources,
    checked_domain,
    choose_selection,
    gather_sources,
    parse_region,
    resolve_cosmology,
    resolve_model,
    resolve_spectrum,
)
from sensmap.population.xlf_results import (
    FEWEST_SOURCES,
    count_in_regions,
    describe_fit,
    describe_sample,
    phi_table,
)


@takes_astropy
@one_blas_thread()
def luminosity_function(
    catalogue: TableSource,
    *,
    coverage: CoverageSource,
    flux_column: str | None = None,
    redshift_column: str | None = None,
    nh_column: str | None = None,
    samples: TableSource | None = None,
    photoz: TableSource | None = None,
    id_column: str | None = None,
    quantity: str | None = None,
    where: str | Iterable[str] = (),
    detml_column: str | None = None,
    position_columns: Sequence[str] | None = None,
    min_flux: float | None = None,
    allow_mismatch: bool = False,
    response: bool = True,
    photon_index: float | None = None,
    rate_table: TableSource | None = None,
    cosmology: Any = "Planck18",
    likelihood: str = "exact",
    model: str | LuminosityModel = "ldde",
    smoothness: float | None = None,
    luminosity_range: Sequence[float] = (41.0, 47.0),
    redshift_range: Sequence[float] = (0.001, 7.0),
    counts: str | Iterable[str] = (),
    posterior: bool = False,
    live_points: int = 200,
    seed: int = 0,
    progress: bool = False,
) -> PopulationResult:
    """Fit Φ(L, z, N_H) to sources known by their fluxes or by posterior samples.

    Parameters
    ----------
    catalogue
        A row for each source. With neither `flux_column` nor `samples`, it is the samples.
    coverage, flux_column, quantity, where, detml_column, min_flux, response
        As for `lognlogs`. A source without a flux or samples stays in, with a flat spectrum. A
        bound on `redshift_column` in `where` narrows `redshift_range` too.
    position_columns, allow_mismatch
        As for `lognlogs`.
    redshift_column, nh_column
        Redshift and log₁₀ N_H. Where one is empty, the source gets a flat distribution.
    samples
        Posterior samples: a table with `ID`, `LOG_L` and perhaps `Z`, `LOG_NH`, `WEIGHT` and
        `PRIOR` (the interim prior's density); or the catalogue's column of such files.
    photoz
        Redshift distributions for sources without a redshift, likewise, with `Z` and `PDF`.
    id_column
        What links those tables to the catalogue, if not `ID` or `NAME`.
    photon_index
        For the K-correction, without absorption. The default is 1.7.
    rate_table
        In its place: `Z`, `LOG_NH` and `RATE_PER_L` (count/s per erg/s) or `FLUX_PER_L`.
    cosmology
        An astropy cosmology or its name, or ``"H0,OMEGA_M"`` for a flat one.
    likelihood
        ``exact``, or ``times-area`` for samples from fits that do not know of the detection.
    model
        ``ldde``, ``grid``, a `LuminosityModel`, or ``FILE.py[:NAME]`` that defines one.
    smoothness
        How much tighter than usual the grid's prior is.
    luminosity_range, redshift_range
        What the model spans, in log₁₀ erg/s and z.
    counts
        Regions in which to count sources, such as ``"L>44,z>2,NH>24"``.
    posterior, live_points, seed, progress
        Whether to sample the whole prior with UltraNest, which gives the evidence, and how.
        Otherwise emcee samples around the best fit, with the same `seed`.

    Returns
    -------
    PopulationResult
        Its table has `Z`, `LOG_L`, and `PHI` and `PHI_BINNED` (Mpc⁻³ dex⁻¹) with 68% intervals.
    """
    population, model_file = resolve_model(model, smoothness)
    domain = checked_domain(luminosity_range, redshift_range)
    texts = [counts] if isinstance(counts, str) else counts
    regions = {text: parse_region(text) for text in texts}
    check_method(likelihood, population, posterior, live_points)
    spectrum, quantity = resolve_spectrum(
        photon_index, rate_table, checked_quantity(quantity), domain
    )

    expected = filter(None, [flux_column, redshift_column])
    everyone = read_catalogue(catalogue, expect=expected, position_columns=position_columns)
    if flux_column is None and samples is None:
        samples = everyone.table
        everyone = sources_of_samples(samples, id_column, everyone.name)
    check_quantity(quantity_of(everyone, flux_column), quantity)
    survey = read_coverage(coverage, quantity)
    report, min_flux = Report(), amplitude(min_flux, survey.unit, "min_flux")
    exact_z = redshift_column if samples is None and photoz is None else None
    choice = MatchOptions(flux_column, where, detml_column, min_flux, allow_mismatch, True, exact_z)
    match = match_catalogue(everyone, survey, report, choice)
    chosen, survey, min_flux = match.sources, match.coverage, match.min_flux
    log_cut = log_min_flux(min_flux) - ROUNDING_DEX
    domain = checked_domain(
        luminosity_range,
        np.clip(match.redshift_range, domain.redshift[0], domain.redshift[1]).tolist(),
    )
    if len(chosen) < FEWEST_SOURCES:
        raise SensmapError(f"a fit needs {FEWEST_SOURCES} sources or more; there are {len(chosen)}")
    reader = PerSource(chosen, everyone, id_column)
    columns = (flux_column, redshift_column, nh_column)
    sources = gather_sources(reader, columns, samples, photoz)

    has_nh = sources.nh_measured or rate_table is not None or population.takes_nh
    domain = replace(domain, has_nh=has_nh)
    check_sources(sources, domain, regions, likelihood, spectrum, report)
    selection = choose_selection(survey, sources, log_cut, response, report)
    cosmology = resolve_cosmology(cosmology)
    universe = Universe(cosmology, spectrum)
    maker = PointMaker(sources, selection, universe, domain, likelihood == "times-area")
    sample = build_sample(maker, population.nh_axis, [f"row {row}" for row in chosen.rows])
    report.meta |= {"MODEL": population.name, "LIKELIHD": likelihood}
    report.meta |= {"COSMOLOG": cosmology.name or str(cosmology)}
    report.meta |= {"GAMMA": spectrum} if rate_table is None else {"SPECTRUM": "rate table"}
    report.meta |= {} if min_flux is None else {"MINFLUX": min_flux}
    describe_sample(sample, chosen, report)

    options: dict[str, Any] = {"nh_measured": sources.nh_measured, "seed": seed}
    fit = best_fit(population.on_mesh(sample.mesh, sample.likelihood, **options), sample.likelihood)
    if posterior:
        fit = sample_posterior(fit, live_points=live_points, seed=seed, progress=progress)
    elif isinstance(population, LuminosityModel):
        fit = with_errors(fit, seed)
    describe_fit(sample, fit, population, report)
    count_in_regions(sample, fit, regions, report)
    drawn = None if fit.samples is None else Table(fit.samples, names=list(fit.problem.bounds))
    inputs = [catalogue, rate_table, model_file, *survey.inputs, *reader.files]
    return PopulationResult.of("XLF", phi_table(sample, fit), report, inputs, drawn)
