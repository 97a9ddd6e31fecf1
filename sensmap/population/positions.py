"""Tests of a catalogue's positions: sources listed twice, and covered sky that has none.

Each returns the cause of a clear mismatch in words, or None.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import pdtrc

from sensmap.coverage.curves import Floats
from sensmap.coverage.footprint import find_hits
from sensmap.population.mismatch import CHANCE, Observed
from sensmap.sky.caps import chord
from sensmap.sky.frames import pixel_to_radec, unit_vectors
from sensmap.sky.pixel_areas import pixel_areas

# Two detections of one source mostly lie within the first radius; the second gives the chance.
_CLOSE, _AROUND = chord(np.array([5, 30]) / 3600)
# How much more common close pairs may be than wider ones, through clustering alone.
_PAIR_CLUSTERING = 4
_ALIKE_DEX = 0.2
_NOTABLE_REPEATS = 0.02

# A larger catalogue is thinned, which hides only voids that are a tiny part of it.
_MOST_SOURCES = 200_000
_PROBES = 1000
_CELLS_ACROSS = 300
# A void is an empty circle that should hold this many sources, or clumps of them.
_VOID = 15
_NOTABLE_VOIDS = 0.03


def repeated(observed: Observed) -> str | None:
    """Rows that are listed again, or sources that overlapping observations each detected."""
    known = [observed.log_flux, observed.detml, *(observed.positions or ())]
    rows = np.nan_to_num([each for each in known if each is not None])
    rows = rows[:, np.lexsort(rows)]
    starts = np.flatnonzero(np.append(True, np.diff(rows).any(axis=0)))
    total = rows.shape[1]
    count = total - len(starts)
    if observed.positions is None or np.isnan(observed.log_flux).all():
        # Rounded numbers coincide too, but not all the same number of times.
        times = np.bincount(np.diff(starts, append=total), minlength=6)
        count *= any(times[n] >= max(10, 3 * (times[n - 1] + times[n + 1])) for n in (2, 3, 4))
    if observed.positions is not None and count <= _NOTABLE_REPEATS * total:
        count = _close_twins(observed, unit_vectors(*observed.positions))
    if count <= max(_NOTABLE_REPEATS * total, 1):
        return None
    return f"about {count} of its {total} rows repeat another source; keep one row for each"


def _close_twins(observed: Observed, vectors: Floats) -> int:
    """The pairs within `_CLOSE`, beyond those of chance."""
    tree, rows = KDTree(vectors, balanced_tree=False), np.arange(len(vectors))
    rows = rows[:: 1 + len(rows) // (_MOST_SOURCES // 4)]
    distances, nearest = tree.query(vectors[rows], 2, distance_upper_bound=_CLOSE)
    close = np.isfinite(distances[:, 1])
    pairs = close.sum() // 2
    if pairs < 2:
        return 0
    some = vectors[rows[:: 1 + len(rows) // 5000]]
    inner, outer = (tree.query_ball_point(some, r, return_length=True) for r in (_CLOSE, _AROUND))
    wider = (np.sum(outer - inner) + 2) / 2 * len(rows) / len(some)
    chance = wider * _CLOSE**2 / (_AROUND**2 - _CLOSE**2)
    if pdtrc(pairs - 1, _PAIR_CLUSTERING * chance) > CHANCE:
        return 0
    if np.median(distances[close, 1]) == 0:
        # Positions that were rounded coincide too, but their fluxes are unrelated.
        other = np.where(nearest[:, 0] == rows, nearest[:, 1], nearest[:, 0])[close]
        relative = observed.log_flux - np.nan_to_num(observed.log_limit)
        shuffled = np.random.default_rng(0).permutation(relative)
        alike = np.mean(~(abs(relative[rows[close]] - relative[other]) > _ALIKE_DEX))
        if alike < (1 + np.mean(abs(relative - shuffled) <= _ALIKE_DEX)) / 2:
            return 0
    return round((pairs - chance) * len(vectors) / len(rows))


def empty_sky(observed: Observed) -> str | None:
    """Circles without a source, where the catalogue's own counts predict many."""
    if observed.positions is None or observed.coverage.footprint is None:
        return None
    random, total = np.random.default_rng(0), len(observed.log_flux)
    if total < _VOID:
        return None
    kept = random.permutation(total)[:_MOST_SOURCES]
    sources = unit_vectors(*observed.positions)[kept]
    # Random points follow the expected density, and so many stand for one source.
    per_source = max(2.0, 20_000 / len(kept))
    density = _density(observed)
    points = _random_points(observed, density, per_source * len(kept) / total)
    if len(points) < _VOID * per_source:
        return None
    by_source, by_point = (KDTree(each, balanced_tree=False) for each in (sources, points))
    probes = points[random.integers(len(points), size=_PROBES)]
    radii = by_source.query(probes)[0]
    expected = by_point.query_ball_point(probes, radii, return_length=True) / per_source
    # All of n sources miss a share f of their sky with the chance (1 − f)ⁿ.
    share = np.fmin(expected * per_source / len(points), 0.99)
    surprise = -np.log1p(-share) * len(points) / per_source
    # Sources that fill only part of the sky are that much denser there.
    filled = max(np.mean(surprise < _VOID / 2), 0.1)
    clump = _clumping(sources[:_PROBES], by_source, by_point, per_source * filled)
    in_void = surprise > _VOID * clump
    if in_void.mean() < _NOTABLE_VOIDS:
        return None
    x, y, z = probes[np.argmax(expected)]
    ra, dec = np.degrees([np.arctan2(y, x), np.arcsin(z)])
    return (
        f"part of the coverage has no sources: none lies within "
        f"{np.degrees(radii[np.argmax(expected)]) * 60:.1f} arcmin of RA {ra % 360:.3f}, "
        f"Dec {dec:.3f}, where about {expected.max() * total / len(kept):.0f} should; "
        "make the coverage of the catalogue's own pointings and regions"
    )


def _clumping(some: Floats, sources: KDTree, points: KDTree, per_source: float) -> float:
    """The sources in a typical clump: a source's near neighbours, beyond the density around."""
    ranks = [min(1 + int(expected * per_source), points.n) for expected in (3, 9)]
    some = some[:: 1 + len(some) * ranks[1] // 300_000]
    radii = points.query(some, ranks)[0]
    inner, outer = (sources.query_ball_point(some, r, return_length=True).mean() for r in radii.T)
    # Less its standard error, since few sources at the edge of a void look clumped too.
    return float(max(inner - (outer - inner) / 2 - np.sqrt(12 / len(some)), 1))


def _density(observed: Observed) -> Callable[[Floats | float], Floats]:
    """Sources per deg² at a log limit, by the sum of 1/Ω over the catalogue."""
    log_flux, curve = observed.log_flux, observed.curve
    # Where fluxes are not known, N(>S) is taken to fall as 1 / S from each source's limit.
    guessed = observed.log_limit - np.log10(np.random.default_rng(2).random(len(log_flux)))
    log_flux = np.where(np.isnan(log_flux), guessed, log_flux)
    log_flux = np.sort(np.nan_to_num(log_flux, nan=curve.log_flux[-1]))
    # The faintest few would weigh too much.
    area = curve.area(np.maximum(log_flux, log_flux[max(len(log_flux) // 20, 5)]))
    weights = np.divide(1, area, out=np.zeros_like(area), where=area > 0)
    above = np.append(np.cumsum(weights[::-1])[::-1], 0)
    return lambda log_limit: above[np.searchsorted(log_flux, log_limit)]


def _random_points(
    observed: Observed, density: Callable[[Floats | float], Floats], factor: float
) -> Floats:
    """Unit vectors, `factor` times as dense as the sources should be."""
    coverage, random = observed.coverage, np.random.default_rng(1)
    assert coverage.footprint is not None
    maps, outlines = coverage.limit_maps("MEAN"), coverage.footprint.outlines
    parts = []
    for piece in maps or outlines:
        image, wcs = piece.load()
        step = 1 + int(np.sqrt(np.count_nonzero(image > 0))) // _CELLS_ACROSS
        cells = image[::step, ::step]
        area = pixel_areas(wcs, image.shape)(slice(None, None, step))[:, ::step] * step**2
        y, x = np.nonzero(cells > 0)
        # Without maps, the sky is taken to be as shallow as it is anywhere.
        log_limit = np.log10(cells[y, x]) if maps else observed.curve.log_flux_at(0.98)
        numbers = random.poisson(factor * area[y, x] * density(log_limit))
        x, y = (
            np.repeat(at * step, numbers) + random.uniform(-0.5, 0.5, numbers.sum())
            for at in (x, y)
        )
        parts.append(np.array(pixel_to_radec(wcs, x, y)) if len(x) else np.empty((2, 0)))
    ra, dec = np.concatenate(parts, axis=1)
    layers: Floats | NDArray[np.intp] = np.ones(len(ra))
    if not maps:  # Outlines overlap.
        found = [hits.indices for hits in find_hits(outlines, ra, dec)]
        layers = np.bincount(np.concatenate([[], *found]).astype(int), minlength=len(ra))
    return unit_vectors(ra, dec)[random.random(len(ra)) * layers < 1]
