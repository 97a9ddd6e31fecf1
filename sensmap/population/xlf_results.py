"""A luminosity function's table, and the lines that describe its sample and its fit."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from astropy.table import Table

from sensmap.catalogues.reading import Catalogue
from sensmap.errors import SensmapError
from sensmap.population.fitting import Fit
from sensmap.population.goodness import of_sources
from sensmap.population.likelihood import Fate
from sensmap.population.luminosity import Region, Sample
from sensmap.population.models import NH_CLASSES, GridModel, LuminosityModel
from sensmap.population.problem import NOISE
from sensmap.population.report import Report, interval_columns

_REDSHIFTS = np.array([0.1, 0.3, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12])
_LUMINOSITY_STEP = 0.25
FEWEST_SOURCES = 10


def describe_sample(sample: Sample, catalogue: Catalogue, report: Report) -> None:
    for fate in (Fate.NO_AREA, Fate.OUTSIDE):
        report.leave_out(catalogue, sample.fates == fate, fate.value)
    sources, domain, fitted = sample.maker.sources, sample.maker.domain, sample.fates == Fate.FITTED
    if 2 * np.sum(sample.fates == Fate.NO_AREA) > len(fitted) or fitted.sum() < FEWEST_SOURCES:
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


def describe_fit(
    sample: Sample, fit: Fit, model: LuminosityModel | GridModel, report: Report
) -> None:
    report.lines.append(f"Model {model.name}, with 68% intervals by {fit.method}")
    is_grid = isinstance(model, GridModel)
    report.add_fit(fit, [name for name in fit.problem.bounds if name == NOISE or not is_grid])
    report.add_goodness(of_sources(fit, sample.mesh))
    if isinstance(model, GridModel):
        report.meta["SMOOTH"] = model.smoothness
    if fit.log_evidence is not None:
        report.meta["LOGZ"], report.meta["LOGZERR"] = fit.log_evidence
        report.lines.append("Evidence: ln Z = {:.2f} ± {:.2f}".format(*fit.log_evidence))


def count_in_regions(sample: Sample, fit: Fit, regions: dict[str, Region], report: Report) -> None:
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


def phi_table(sample: Sample, fit: Fit) -> Table:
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
