"""A luminosity function from a catalogue and its coverage."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.api import xlf_inputs
from sensmap.api.population import (
    PopulationResult,
    Report,
    check_same_scale,
    choose_sources,
    fitted_flux_curve,
    interval_columns,
    log_fluxes,
    log_min_flux,
    quantity_of,
)
from sensmap.errors import SensmapError
from sensmap.io.area_curves import CoverageSource, checked_quantity, read_coverage
from sensmap.io.catalogues import Catalogue, read_catalogue
from sensmap.io.clouds import PerSource, read_rate_table, sources_of_samples
from sensmap.io.tables import TableSource
from sensmap.population.clouds import CloudMaker, Domain, Sources
from sensmap.population.counts import ROUNDING_DEX
from sensmap.population.fitting import NOISE, Fit, best_fit, require_ultranest, sample_posterior
from sensmap.population.likelihood import Fate
from sensmap.population.luminosity import EVERYTHING, Region, Sample, build_sample
from sensmap.population.models import NH_CLASSES, GridModel, LuminosityModel
from sensmap.population.universe import RateTable, Universe

LIKELIHOODS = ("exact", "times-area")
_REDSHIFTS = np.array([0.1, 0.3, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12])
_LUMINOSITY_STEP = 0.25
_FEWEST_SOURCES = 10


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
    min_flux: float | None = None,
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
        As for `lognlogs`. A source without a flux or samples stays in, with a flat spectrum.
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
        Whether to sample the posterior and the evidence with UltraNest, and how. Otherwise the
        intervals come from the curvature at the best fit.

    Returns
    -------
    PopulationResult
        Its table has `Z`, `LOG_L`, and `PHI` and `PHI_BINNED` (Mpc⁻³ dex⁻¹) with 68% intervals.
    """
    population, model_file = xlf_inputs.resolve_model(model, smoothness)
    domain = xlf_inputs.checked_domain(luminosity_range, redshift_range)
    texts = [counts] if isinstance(counts, str) else counts
    regions = {text: xlf_inputs.parse_region(text) for text in texts}
    _check_method(likelihood, population, posterior, live_points)
    report, log_cut = Report(), log_min_flux(min_flux) - ROUNDING_DEX
    spectrum, quantity = _spectrum(photon_index, rate_table, checked_quantity(quantity), domain)

    everyone = read_catalogue(catalogue, expect=filter(None, [flux_column, redshift_column]))
    if flux_column is None and samples is None:
        samples = everyone.table
        everyone = sources_of_samples(samples, id_column, everyone.name)
    _check_quantity(quantity_of(everyone, flux_column), quantity)
    survey = read_coverage(coverage, quantity)
    chosen = choose_sources(everyone, survey, report, where, detml_column)
    if flux_column is not None:
        chosen = chosen.subset(~(log_fluxes(chosen, flux_column, allow_empty=True) < log_cut))
    if len(chosen) < _FEWEST_SOURCES:
        raise SensmapError(
            f"a fit needs {_FEWEST_SOURCES} sources or more; there are {len(chosen)}"
        )
    reader = PerSource(chosen, everyone, id_column)
    columns = (flux_column, redshift_column, nh_column)
    sources = xlf_inputs.gather_sources(reader, columns, samples, photoz)
    if len(measured := sources.log_flux[np.isfinite(sources.log_flux)]):
        area = survey.curves[fitted_flux_curve(survey, None)].above(log_cut)
        check_same_scale(measured, area, chosen, survey)

    has_nh = sources.nh_measured or rate_table is not None or population.takes_nh
    domain = replace(domain, has_nh=has_nh)
    _check_sources(sources, domain, regions, likelihood, spectrum, report)
    selection = xlf_inputs.choose_selection(survey, sources, log_cut, response, report)
    cosmology = xlf_inputs.resolve_cosmology(cosmology)
    universe = Universe(cosmology, spectrum)
    maker = CloudMaker(sources, selection, universe, domain, likelihood == "times-area")
    sample = build_sample(maker, population.nh_axis, [f"row {row}" for row in chosen.rows])
    report.meta |= {"MODEL": population.name, "LIKELIHD": likelihood}
    report.meta |= {"COSMOLOG": cosmology.name or str(cosmology)}
    report.meta |= {"GAMMA": spectrum} if rate_table is None else {"SPECTRUM": "rate table"}
    report.meta |= {} if min_flux is None else {"MINFLUX": min_flux}
    _describe_sample(sample, chosen, report)

    options: dict[str, Any] = {"nh_measured": sources.nh_measured, "seed": seed}
    fit = best_fit(population.on_mesh(sample.mesh, sample.likelihood, **options), sample.likelihood)
    if posterior:
        fit = sample_posterior(fit, live_points=live_points, seed=seed, progress=progress)
    _describe_fit(fit, population, report)
    _count(sample, fit, regions, report)
    drawn = None if fit.samples is None else Table(fit.samples, names=list(fit.problem.bounds))
    inputs = [catalogue, rate_table, model_file, *survey.inputs, *reader.files]
    return report.result("XLF", _table(sample, fit), inputs, drawn)


def _check_method(likelihood: str, model: object, posterior: bool, live_points: int) -> None:
    if likelihood not in LIKELIHOODS:
        raise SensmapError(f"likelihood must be {' or '.join(LIKELIHOODS)}; got {likelihood!r}")
    if not 64 <= live_points <= 10_000:
        raise SensmapError(f"live-points must be from 64 to 10000; got {live_points}")
    if posterior and isinstance(model, GridModel):
        raise SensmapError("posterior is for parametric models; the grid's is taken as Gaussian")
    if posterior:
        require_ultranest()


def _spectrum(
    photon_index: float | None, table: TableSource | None, quantity: str | None, domain: Domain
) -> tuple[float | RateTable, str]:
    """What turns luminosity into the coverage's quantity, and that quantity."""
    spectrum: float | RateTable = 1.7 if photon_index is None else photon_index
    own = "FLUX"
    if table is not None:
        if photon_index is not None:
            raise SensmapError("give photon-index or rate-table, not both")
        spectrum, own = read_rate_table(table, domain.redshift[1])
    elif photon_index is not None and not -1 <= photon_index <= 5:
        raise SensmapError(f"photon-index must be from -1 to 5; got {photon_index:g}")
    _check_quantity(quantity, own)
    return spectrum, own


def _check_quantity(given: str | None, needed: str) -> None:
    if given not in (None, needed):
        raise SensmapError(
            f"the sources are given as {given}, but luminosity is turned into {needed}: "
            "rates need a rate table with RATE_PER_L, and fluxes a photon index or FLUX_PER_L"
        )


def _check_sources(
    sources: Sources,
    domain: Domain,
    regions: dict[str, Region],
    likelihood: str,
    spectrum: float | RateTable,
    report: Report,
) -> None:
    if likelihood == "times-area" and not sources.samples:
        raise SensmapError("likelihood times-area is for samples from spectral fits")
    for text, region in regions.items():
        if region.log_nh != EVERYTHING and not sources.nh_measured:
            raise SensmapError(f"count {text!r}: no source has a column density")
    narrow = domain.redshift[0] > 0.05 or domain.redshift[1] < 4
    if sources.lack_redshift.any() and (narrow or domain.log_l[0] > 42 or domain.log_l[1] < 46):
        raise SensmapError(
            f"{sources.lack_redshift.sum()} sources have no redshift and may lie outside so narrow "
            "a range; fit the whole range, and read off the part that you need"
        )
    if sources.nh_measured and not isinstance(spectrum, RateTable):
        report.cautions.append(
            "a power law ignores absorption, so obscured sources count as easy to detect; "
            "give --rate-table for their intrinsic numbers"
        )
    if isinstance(spectrum, RateTable) and not sources.nh_measured:
        report.cautions.append("no source has a column density, so Φ rests on a flat log N_H")


def _describe_sample(sample: Sample, catalogue: Catalogue, report: Report) -> None:
    for fate in (Fate.NO_AREA, Fate.OUTSIDE):
        report.leave_out(catalogue, sample.fates == fate, fate.value)
    sources, domain, fitted = sample.maker.sources, sample.maker.domain, sample.fates == Fate.FITTED
    if 2 * np.sum(sample.fates == Fate.NO_AREA) > len(fitted) or fitted.sum() < _FEWEST_SOURCES:
        raise SensmapError(
            f"only {fitted.sum()} of {len(fitted)} sources have area and lie in the model's range; "
            "check the units and the ranges"
        )
    kinds = {
        "NSAMPLED": (sources.sampled, "with samples"),
        "NNOZ": (sources.lack_redshift, "with a flat redshift"),
        "NNOSPEC": (~sources.sampled & np.isnan(sources.log_flux), "with a flat spectrum"),
    }
    report.meta |= {"NFITTED": int(fitted.sum())}
    report.meta |= {key: int(np.sum(kind & fitted)) for key, (kind, _) in kinds.items()}
    ends = (*domain.log_l, *domain.redshift)
    report.meta |= dict(zip(("LOGLMIN", "LOGLMAX", "ZMIN", "ZMAX"), ends, strict=True))
    parts = [
        f", {report.meta[key]} {words}" for key, (_, words) in kinds.items() if report.meta[key]
    ]
    report.lines.append(
        f"{fitted.sum()} sources{''.join(parts)}; selection by {report.meta['SELECTN']}"
    )


def _describe_fit(fit: Fit, model: LuminosityModel | GridModel, report: Report) -> None:
    method = "Laplace" if fit.samples is None else "UltraNest"
    report.meta["BANDS"] = method
    report.lines.append(f"Model {model.name}, with 68% intervals by {method}")
    is_grid = isinstance(model, GridModel)
    report.add_fit(fit, [name for name in fit.problem.bounds if name == NOISE or not is_grid])
    if isinstance(model, GridModel):
        report.meta["SMOOTH"] = model.smoothness
    if fit.log_evidence is not None:
        report.meta["LOGZ"], report.meta["LOGZERR"] = fit.log_evidence
        report.lines.append("Evidence: ln Z = {:.2f} ± {:.2f}".format(*fit.log_evidence))


def _count(sample: Sample, fit: Fit, regions: dict[str, Region], report: Report) -> None:
    for number, (text, region) in enumerate(regions.items(), start=1):
        seen, error = sample.members(fit, region)
        low, sky, high = (float(value[0]) for value in sample.sky_density(fit, region))
        values = {"REGION": text, "NSEEN": seen, "ESEEN": error}
        values |= {"NSKY": sky, "NSKYLO": low, "NSKYHI": high}
        report.meta |= {f"{key}{number}": value for key, value in values.items()}
        report.lines.append(
            f"{text}: {seen:.1f} ± {error:.1f} in the catalogue; "
            f"{sky:.3g} ({low:.3g} to {high:.3g}) per deg² on the sky"
        )


def _table(sample: Sample, fit: Fit) -> Table:
    domain, step = sample.maker.domain, _LUMINOSITY_STEP
    log_l = step * np.arange(np.ceil(domain.log_l[0] / step), domain.log_l[1] // step + 1)
    redshift = _REDSHIFTS[(domain.redshift[0] <= _REDSHIFTS) & (domain.redshift[1] >= _REDSHIFTS)]
    redshift = redshift if len(redshift) else np.mean(domain.redshift, keepdims=True)
    l_edges, z_edges = (
        np.concatenate([ends[:1], (rows[1:] + rows[:-1]) / 2, ends[1:]])
        for rows, ends in ((log_l, domain.log_l), (redshift, domain.redshift))
    )
    phi, binned = sample.phi(fit, log_l, redshift), sample.binned(fit, l_edges, z_edges)
    best = sample.phi(replace(fit, samples=None), log_l, redshift).value.reshape(binned.seen.shape)
    columns = {"Z": np.tile(redshift, len(log_l)), "LOG_L": np.repeat(log_l, len(redshift))}
    columns |= interval_columns("PHI", phi) | interval_columns("PHI_BINNED", binned.ratio, best)
    columns |= {"N_SOURCES": binned.seen.ravel(), "N_MODEL": binned.expected.ravel()}
    columns |= {"Z_LO": np.tile(z_edges[:-1], len(log_l)), "Z_HI": np.tile(z_edges[1:], len(log_l))}
    if sample.maker.sources.nh_measured:
        for low, high in pairwise(NH_CLASSES.knots):
            part = sample.phi(fit, log_l, redshift, (low, high))
            columns |= interval_columns(f"PHI_NH{low:g}_{high:g}", part)
    table = Table(columns, units={name: "Mpc-3" for name in columns if name.startswith("PHI")})
    table.sort(["Z", "LOG_L"])
    return table
