"""Time the likelihood against plain numpy, the fits, and a full posterior.

python -m scripts.benchmarks.population [--posterior]
"""

import argparse
import time
import timeit
import warnings
from collections.abc import Callable

import numpy as np
from astropy.cosmology import Planck18
from astropy.table import Table

import sensmap
from scripts.checks import population_mocks as mocks
from sensmap.coverage.curves import AreaCurve
from sensmap.population.luminosity import build_sample
from sensmap.population.models import LDDE
from sensmap.population.problem import Problem
from sensmap.population.source_points import Domain, PointMaker, Samples, Sources
from sensmap.population.universe import Universe
from tests.population import gaussian_survey

SOURCES, SAMPLES = 2000, 100


def mock(n_sources: int, *, absorbed: bool) -> tuple[Table, Table]:
    """Samples of exactly `n_sources`, and the area curve that yields that many."""
    area = n_sources / 300
    samples, true = mocks.draw_samples(
        np.random.default_rng(1), area, size=SAMPLES, absorbed=absorbed
    )
    kept = np.random.default_rng(2).choice(len(true[0]), n_sources, replace=False)
    return samples[np.isin(samples["ID"], kept)], mocks.area_curve(area * n_sources / len(true[0]))


def likelihoods() -> None:
    """The plain one evaluates LDDE at every sample, and on a 100 × 100 grid for the integral."""
    samples, curve = mock(SOURCES, absorbed=False)
    log_l, z, prior = (samples[n].data.reshape(SOURCES, -1) for n in ("LOG_L", "Z", "PRIOR"))
    selection = AreaCurve(curve["log_flux"].data, curve["area"].data)
    by_source = {n: Samples(log_l[n], z[n], None, 1 / prior[n]) for n in range(SOURCES)}
    sources = Sources(*np.full((3, SOURCES), np.nan), samples=by_source)
    domain = Domain((41, 47), (0.001, 7), has_nh=False)
    maker = PointMaker(sources, selection, Universe(Planck18, 1.7), domain)
    sample = build_sample(maker, LDDE.nh_axis, [""] * SOURCES)
    model = LDDE.on_mesh(sample.mesh, sample.likelihood, nh_measured=False, seed=0)
    ours = Problem(model, sample.likelihood).log_likelihood

    weights = mocks.volume(z) / prior * ((log_l >= 41) & (log_l <= 47))
    used = np.array([fate.value == "fitted" for fate in sample.fates])
    log_l, z, weights = log_l[used], z[used], weights[used]
    edges = np.geomspace(0.001, 7, 101)
    grid_l, grid_z = np.meshgrid(np.arange(41.03, 47, 0.06), np.sqrt(edges[1:] * edges[:-1]))
    reach = selection.area(grid_l - mocks.dimming(grid_z)) * mocks.volume(grid_z)
    reach *= 0.06 * np.diff(edges)[:, None]

    def plain(parameters: np.ndarray) -> float:
        terms = np.sum(weights * mocks.plain_ldde(log_l, z, *parameters), axis=1)
        return np.log(terms).sum() - np.sum(reach * mocks.plain_ldde(grid_l, grid_z, *parameters))

    truth = np.array(list(mocks.LDDE.values()))
    slow, fast = (
        min(timeit.repeat(lambda f=f: f(truth), timer=time.process_time, number=20, repeat=15)) / 20
        for f in (plain, ours)
    )
    trials = truth + np.random.default_rng(3).normal(0, 0.02, (20, len(truth)))
    gaps = np.array([(ours(trial), plain(trial)) for trial in trials]).T
    print(
        f"likelihood, {SOURCES} × {SAMPLES}: {1e3 * fast:.3f} ms, plain numpy {1e3 * slow:.2f} ms"
    )
    print(f"  {slow / fast:.1f} times faster")
    print(f"  the two differ by {np.std(gaps[0] - gaps[1]):.2f} rms, ln L by {np.std(gaps[1]):.1f}")


def timed(label: str, work: Callable[[], object]) -> object:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    print(
        f"{label}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s CPU)",
        flush=True,
    )
    return result


def fit(label: str, n_sources: int, *, absorbed: bool = False, **options: object) -> object:
    samples, curve = mock(n_sources, absorbed=absorbed)
    options |= {"coverage": curve, "rate_table": mocks.rate_table() if absorbed else None}
    label = f"{label}, {n_sources} × {SAMPLES}"
    return timed(label, lambda: sensmap.luminosity_function(samples, **options))


def counts() -> None:
    area = SOURCES / 865
    sources, coverage = gaussian_survey.catalogue(1, area), gaussian_survey.coverage(area)
    timed(
        f"lognlogs through RESPONSE, {len(sources)} sources",
        lambda: sensmap.lognlogs(sources[["flux"]], coverage=coverage, flux_column="flux"),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posterior", action="store_true", help="time only a full posterior")
    warnings.filterwarnings("ignore", ".* left out")
    if parser.parse_args().posterior:
        print(fit("LDDE posterior", SOURCES, posterior=True))
    else:
        likelihoods()
        fit("warm-up", 100, model="grid")
        counts()
        fit("LDDE", SOURCES)
        fit("LDDE with N_H", SOURCES, absorbed=True)
        fit("grid 11 × 11 × 6", SOURCES, absorbed=True, model="grid")
