"""Check `detect` on simulated skies: its background, its errors, and how it separates pairs.

    python -m scripts.checks.detect_skies [--skies 150]

The true background is the diffuse light, and that of the sources which got no entry and merged
into none. It is given as their mean light, and as the photons that they gave: fewer, since a source
is missed when it happens to give few. Pairs are counted as in real lists: among point-like entries
below DET_ML 1000, as their density over that at 60-120 arcsec.
"""

import argparse

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

import sensmap
from scripts.checks.skies import EPIC, Setting
from sensmap.skies.matching import owners
from sensmap.skies.trials import Trials

SETTINGS = [Setting(("pn",), "0.5:2", ks) for ks in (3, 10, 100)] + [Setting(EPIC, "0.5:2", 25)]
EDGES_ARCSEC = np.array([0, 10, 15, 20, 25, 30, 40, 50, 60, 120])


def true_background(trials, sky, entries, counts):
    """As mean light and as photons, on the field's grid and summed over the images."""
    detector = trials.detector
    distance, nearest = KDTree(entries.positions).query(sky.positions)
    left = distance > detector.blend_radii(entries.positions)[nearest]
    # What lies within an entry's blend but is as faint as the rest is in the background as well.
    owner = owners(sky.positions, sky.rates, entries.positions, entries.rate, 5.0)
    left |= sky.rates < 0.3 * np.nanmedian(trials.plan.limits)
    left[owner[owner >= 0]] = False
    sources = detector.listed(sky.positions[left], sky.rates[left], sky.core_radii[left])
    planes = trials.maker.diffuse + trials.maker.light(sources)
    whole = trials.maker.light(detector.listed(sky.positions, sky.rates, sky.core_radii))
    photons = counts * planes / np.fmax(trials.maker.diffuse + whole, 1e-30)
    shape = detector.field.shape
    return np.array([detector.frame.image(each.sum(axis=0), shape) for each in (planes, photons)])


def pair_counts(entries):
    """By separation, for a fainter member below and above DET_ML 15."""
    own = entries.take((entries.core_radius == 0) & (entries.detml < 1000))
    first, second = np.triu_indices(len(own.x), 1)
    arcsec = 4 * np.hypot(*(own.positions[first] - own.positions[second]).T)
    is_faint = np.fmin(own.detml[first], own.detml[second]) < 15
    return [np.histogram(arcsec[each], EDGES_ARCSEC)[0] for each in (is_faint, ~is_faint)]


def check(setting, skies):
    trials = Trials(sensmap.simulate(skies=1, seed=12, **setting.field()).plan)
    detector, pairs, fitted, true, pulls = trials.detector, 0, 0, 0, []
    for number in range(skies):
        sky, random = trials.sky(number)
        counts = trials.maker.observe(sky, random)
        found = detector.detect([detector.frame.image(c, detector.field.shape) for c in counts])
        entries = found.entries
        pairs += np.array(pair_counts(entries))
        fitted += np.sum(found.backgrounds, axis=0)
        true += true_background(trials, sky, entries, counts)
        owner = owners(sky.positions, sky.rates, entries.positions, entries.rate, 5.0)
        sure = (owner >= 0) & (entries.detml > 30) & (entries.core_radius == 0)
        own, owner = entries.take(sure), owner[sure]
        rate = (1 - sky.rates[owner] / own.rate) * own.counts / own.counts_error
        pulls += list(
            zip(rate, (own.x - sky.positions[owner, 0]) / own.position_error, strict=True)
        )

    true, photons = true
    local = (uniform_filter(fitted, 45) / np.fmax(uniform_filter(true, 45), 1e-9))[true > 0]
    density = pairs / np.diff(EDGES_ARCSEC**2)
    both, middles = density.sum(axis=0), np.hypot(EDGES_ARCSEC[1:], EDGES_ARCSEC[:-1]) / 2**0.5
    print(f"{setting}\n  background over the truth: {fitted.sum() / true.sum():.3f}", end="")
    print(f", or {fitted.sum() / photons.sum():.3f} of its photons", end="")
    print("; in 3' squares, 5% to 95%:", np.percentile(local, [5, 95]).round(3))
    print(
        "  errors of rate and position, measured over stated:",
        np.ptp(np.percentile(pulls, [16, 84], axis=0), axis=0).round(2) / 2,
    )
    print("  pairs up to", EDGES_ARCSEC[1:-2], "arcsec")
    for name, each in zip(("DET_ML 6-15", "above 15"), density, strict=True):
        print(f"    {name:12}", (each / each[-1])[:-2].round(2))
    print(
        f"  half are separated at {np.interp(0.5, (both / both[-1])[:5], middles[:5]):.1f} arcsec"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skies", type=int, default=150)
    for each in SETTINGS:
        check(each, parser.parse_args().skies)
