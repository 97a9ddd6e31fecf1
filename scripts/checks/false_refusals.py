"""How often matching catalogues are refused, and mismatched ones let through.

    python -m scripts.checks.false_refusals --mocks 400

Sources from known counts are placed on the tutorial's fields, at random or clustered. Each gets
its fitted flux and DET_ML from Poisson counts in a disc, with none of the selection model that
the coverage was summed from. Then come lists that the reference fit made from photons,
and those of blind searches of crowded skies.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from scipy.ndimage import gaussian_filter
from scipy.optimize import brentq

import sensmap
from scripts.checks.isolated_sources import observe_sources
from scripts.checks.skies import Setting
from sensmap.catalogues.reading import read_catalogue
from sensmap.detection.chain import DEFAULT_EXT_ML
from sensmap.population.matching import MatchOptions, match_catalogue
from sensmap.population.report import Report
from sensmap.skies.trials import Plan, Trials

#: RA and Dec of a box round the tutorial's pointings.
BOX = np.array([(149.65, 150.70), (1.65, 2.70)])
#: Every source is in a group of this mean size and σ in arcmin.
CLUMPS = {"clumps": (5, 1.0), "tight clumps": (10, 0.5)}
SKIES = ("uniform", "log-normal", *CLUMPS)
_NODES = 128


def draw_positions(rng, number, sky, box=BOX):
    """`log-normal` varies by 40% on scales of 5′."""
    if sky in CLUMPS:
        size, sigma = CLUMPS[sky]
        parents = rng.uniform(-0.05, 1.05, (int(1.21 * number / size), 2))
        places = np.repeat(parents, rng.poisson(size, len(parents)), axis=0)
        places += rng.normal(0, sigma / 60 / np.ptp(box, axis=1), places.shape)
        places = rng.permutation(places[np.all((places > 0) & (places < 1), axis=1)])
    else:
        width = _NODES * 2.5 / 60 / np.ptp(box, axis=1)
        field = gaussian_filter(rng.normal(size=(_NODES, _NODES)), width, mode="wrap")
        density = np.exp(0.4 * (sky == "log-normal") * field / field.std()).ravel()
        nodes = rng.choice(len(density), rng.poisson(number), p=density / density.sum())
        places = (np.column_stack(np.divmod(nodes, _NODES)) + rng.random((len(nodes), 2))) / _NODES
    return (box[:, 0] + places * np.ptp(box, axis=1)).T


def draw_fluxes(rng, number, deepest, typical):
    """A broken power law of random slopes and break, from a quarter of the `deepest` limit."""
    faint, bright, knee = rng.uniform(1.2, 2.0), rng.uniform(2.2, 2.8), 10 ** rng.uniform(0, 1)
    x = np.geomspace(0.25 * deepest / typical, 3e3, 800)
    per_dex = (x / knee) ** (1 - np.where(x < knee, faint, bright))
    return typical * np.interp(rng.random(number), np.cumsum(per_dex) / per_dex.sum(), x)


def observe(rng, relative, background, threshold):
    """The fitted amplitude over the limit, and DET_ML, from the counts in a disc."""

    def delta_c(counts):
        return 2 * (counts * np.log(counts / background) - counts + background)

    needed = sensmap.delta_c_from_detml(threshold)
    at_limit = brentq(lambda counts: delta_c(counts) - needed, background, 1e6) - background
    counts = np.fmax(
        rng.poisson(background + relative * at_limit) + rng.uniform(-0.5, 0.5, len(relative)),
        background,
    )
    # A real fit's flux is not a function of its likelihood alone.
    fitted = (counts - background) / at_limit * rng.lognormal(0, 0.1, len(counts))
    detml, hopeful = np.zeros(len(counts)), delta_c(counts) > needed
    detml[hopeful] = sensmap.detml_from_delta_c(delta_c(counts[hopeful]))
    return fitted, detml


def mock_catalogue(rng, coverage, number, sky="uniform", box=BOX):
    """The detections among about `number` sources in the box."""
    ra, dec = draw_positions(rng, number, sky, box)
    limits = coverage.limits_at("MEAN", ra, dec)
    ra, dec, limits = (each[limits > 0] for each in (ra, dec, limits))
    curve = coverage.curves["MEAN"]
    true = draw_fluxes(rng, len(ra), *(10 ** curve.log_flux_at(share) for share in (0.001, 0.5)))
    fitted, detml = observe(rng, true / limits, 10 ** rng.uniform(0, 2.5), coverage.detml)
    table = Table({"RA": ra, "DEC": dec, "FLUX": fitted * limits, "DET_ML": detml})
    return table[detml >= coverage.detml]


def fitted_catalogue(rng, maps, number):
    """As `mock_catalogue`, on one map, with photons that the reference fit is run on."""
    limits, per_flux = maps.flux["MEAN"], maps.rate_per_flux
    pixels = rng.choice(np.argwhere(limits > 0)[:, ::-1], number)
    local = limits[pixels[:, 1], pixels[:, 0]].astype(float)
    true = draw_fluxes(rng, number, np.nanmin(limits), np.nanmedian(limits))
    field = maps.setup.observation.field
    rate, delta_c = observe_sources(field, pixels, true * per_flux, local * per_flux, rng)
    ra, dec = maps.wcs.pixel_to_world_values(*(pixels + rng.uniform(-0.5, 0.5, pixels.shape)).T)
    detml = sensmap.detml_from_delta_c(np.fmax(delta_c, 0))
    return Table({"RA": ra, "DEC": dec, "FLUX": rate / per_flux, "DET_ML": detml})[detml >= 6]


def check_fitted(rng):
    """From a few counts at the limit to hundreds: whole lists, and parts of them."""
    for seconds in (200, 2_000, 20_000, 500_000):
        pointing = sensmap.synthetic_pointing(exposure=seconds)
        images = {"exposure": pointing.exposure, "mask": pointing.mask}
        maps = sensmap.sensitivity_map(pointing.background, **images)
        table, causes = fitted_catalogue(rng, maps, 4000), []
        for size in (*[40] * 5, *[150] * 4, len(table)):
            part = table[rng.permutation(len(table))[:size]]
            for columns in (part.colnames, ["RA", "DEC", "FLUX"], ["FLUX"]):
                causes.append(verdict(part[columns], maps.coverage))
        refused = list(filter(None, causes))
        print(f"reference fit, {seconds} s: {len(refused)} of {len(causes)} refused", *refused)


def blind_catalogues(setting, seed, number):
    """The map of a typical sky, and the blind chain's lists of whole skies of the setting's."""
    maps = sensmap.sensitivity_map(**setting.field())
    limits, counts = maps.rate["MEAN"], setting.counts.scaled(maps.rate_per_flux)
    field = maps.setup.observation.field
    trials = Trials(Plan(field, 6.0, DEFAULT_EXT_ML, counts, limits, limits, None, seed, ""))
    tables = []
    for index in range(number):
        canvas = trials.detector.new_canvas(trials.maker.observe(*trials.sky(index)))
        found = trials.detector.entries(canvas, trials.detector.search(canvas))
        ra, dec = maps.wcs.pixel_to_world_values(*found.positions.T)
        flux = found.rate / maps.rate_per_flux
        tables.append(Table({"RA": ra, "DEC": dec, "FLUX": flux, "DET_ML": found.detml}))
    return maps.coverage, tables


def check_blind(seed, number):
    """Poor and rich skies must pass, and the fit must find how rich they are."""
    for kiloseconds, density in product((10, 100), (0.5, 1, 2)):
        setting = Setting(("pn",), "0.5:2", kiloseconds, density)
        coverage, tables = blind_catalogues(setting, seed, number)
        refused, found = list(filter(None, (verdict(table, coverage) for table in tables))), []
        for table in tables:
            report = Report()
            options = MatchOptions("FLUX", allow_mismatch=True)
            match = match_catalogue(read_catalogue(table), coverage, report, options)
            found.append(match.coverage.sky.crowding.counts.above[0])
        richness = np.mean(found) / coverage.sky.crowding.counts.above[0]
        words = f"{len(refused)} of {number} refused; density found {richness:.2f}"
        print(f"blind search, {setting}: {words}", *refused)


def verdict(table, coverage, **options):
    """The cause of a refusal, or None."""
    try:
        match_catalogue(read_catalogue(table), coverage, Report(), MatchOptions("FLUX", **options))
    except sensmap.SensmapError as error:
        return str(error)
    return None


def _scaled(table, factor):
    return Table(dict(table.columns) | {"FLUX": table["FLUX"] * factor})


def _detected_again(rng, table, share):
    again = table[rng.random(len(table)) < share]
    for name in ("RA", "DEC"):
        again[name] += rng.normal(0, 2 / 3600, len(again))
    again["FLUX"] *= rng.lognormal(0, 0.25, len(again))
    return vstack([table, again])


#: Each spoils a catalogue of the whole survey.
FAULTS = {
    "one pointing of four": lambda rng, t: t[np.hypot(t["RA"] - 150.35, t["DEC"] - 2) < 0.25],
    "the eastern 30% missing": lambda rng, t: t[t["RA"] < np.quantile(t["RA"], 0.7)],
    "every row twice": lambda rng, t: vstack([t, t]),
    "15% detected again": lambda rng, t: _detected_again(rng, t, 0.15),
    "fluxes x 1.5": lambda rng, t: _scaled(t, 1.5),
    "fluxes / 1.5": lambda rng, t: _scaled(t, 1 / 1.5),
    "fluxes x 2, no DET_ML": lambda rng, t: _scaled(t, 2)["RA", "DEC", "FLUX"],
    "fluxes / 2, no DET_ML": lambda rng, t: _scaled(t, 0.5)["RA", "DEC", "FLUX"],
    "fluxes x 2, nothing else": lambda rng, t: _scaled(t, 2)[["FLUX"]],
    "fluxes / 2, nothing else": lambda rng, t: _scaled(t, 0.5)[["FLUX"]],
    "cut at DET_ML 10": lambda rng, t: t[t["DET_ML"] > 10],
    "its faintest fifth cut": lambda rng, t: t[t["FLUX"] > np.quantile(t["FLUX"], 0.2)],
}


def coverages(folder):
    """The tutorial's survey; one of its maps; and that survey with depths from 0.1 to 10 times."""
    sensmap.write_example(folder / "demo")
    manifest = Table.read(folder / "demo/manifest.csv")
    for role in ("background", "exposure", "mask"):
        manifest[role] = [str(folder / "demo" / name) for name in manifest[role]]
    _, pointing = np.unique(manifest["pointing"], return_inverse=True)
    tiered = Table(dict(manifest.columns) | {"ecf": np.array([30, 3, 1, 0.3])[pointing]})
    found = {
        "survey": sensmap.survey_coverage(folder / "demo/manifest.csv", folder / "survey"),
        "map": sensmap.sensitivity_map(folder / "demo/survey/9000000201"),
        "tiered": sensmap.survey_coverage(tiered, folder / "tiered"),
    }
    return {name: held_in_memory(result.coverage) for name, result in found.items()}


def held_in_memory(coverage):
    """So that thousands of mocks do not each read the mosaics."""
    pieces = [replace(piece, load=cache(piece.load)) for piece in coverage.limit_maps("MEAN")]
    return replace(coverage, limit_images=lambda _: pieces)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mocks", type=int, default=400, help="for each kind of sky")
    parser.add_argument("--skies", type=int, default=8, help="for each blind search")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    with tempfile.TemporaryDirectory() as folder:
        fields = coverages(Path(folder))
        for sky in SKIES:
            causes, sizes = Counter(), []
            for index in range(args.mocks):
                name = list(fields)[index % len(fields)]
                table = mock_catalogue(rng, fields[name], int(10 ** rng.uniform(3, 4.3)), sky)
                columns = [table.colnames, ["RA", "DEC", "FLUX"], ["FLUX"]][
                    rng.choice(3, p=(0.6, 0.3, 0.1))
                ]
                options = {"min_flux": np.median(table["FLUX"])} if rng.random() < 0.2 else {}
                sizes.append(len(table))
                if cause := verdict(table[columns], fields[name], **options):
                    causes[f"{name}, {len(table)} sources: {cause.partition(': ')[2][:110]}"] += 1
            span = f"{min(sizes)} to {max(sizes)} sources"
            print(f"{sky}: {causes.total()} of {args.mocks} refused; {span}")
            print(*(f"    {cause}\n" for cause in causes), sep="", end="")
        check_fitted(rng)
        check_blind(args.seed, args.skies)
        survey = fields["survey"]
        for size in (100, 400):
            tables = [
                mock_catalogue(rng, survey, 20_000, "log-normal")[:size]
                for _ in range(args.mocks // 16)
            ]
            print(f"Refused, of {len(tables)} catalogues of {size} sources:")
            for name, spoil in FAULTS.items():
                print(f"    {name:<28}{sum(bool(verdict(spoil(rng, t), survey)) for t in tables)}")


if __name__ == "__main__":
    main()
