"""Each source as weighted points in (log L, z, log N_H), whatever is known of it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.curves import AreaCurve
from sensmap.population.flux_response import SampledResponse
from sensmap.population.likelihood import Fate
from sensmap.population.mesh import Axis, Floats, cells
from sensmap.population.spreading import SourcePoints, weight_within
from sensmap.population.universe import MAX_REDSHIFT, NH_RANGE, Universe

# A ≈ 0 means this much less than in the source's other points. The survey's whole area is no
# yardstick, since a deep field may be a ten-thousandth of it.
_UNSEEN = 1e-3
_NEGLIGIBLE = 1e-6
_BATCH = 100_000
_ZERO, _ONE = np.zeros(1), np.ones(1)

Tabulated = tuple[Floats, Floats]


class Samples(NamedTuple):
    """One source's posterior, weighted to a flat prior. None stands for a quantity not sampled."""

    log_l: Floats
    redshift: Floats | None
    log_nh: Floats | None
    weight: Floats


@dataclass(frozen=True, eq=False)
class Sources:
    """What is known of each source; NaN is unknown. The mappings go by a source's index.

    Samples come before a flux, and a redshift before a photometric distribution (z, density).
    """

    log_flux: Floats
    redshift: Floats
    log_nh: Floats
    photoz: Mapping[int, Tabulated] = field(default_factory=dict)
    samples: Mapping[int, Samples] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.log_flux)

    @property
    def nh_measured(self) -> bool:
        sampled = any(samples.log_nh is not None for samples in self.samples.values())
        return sampled or bool(np.isfinite(self.log_nh).any())

    @cached_property
    def sampled(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self)), list(self.samples))

    @cached_property
    def lack_redshift(self) -> NDArray[np.bool_]:
        lack = np.isnan(self.redshift)
        lack[list(self.photoz)] = False
        lack[[i for i, samples in self.samples.items() if samples.redshift is not None]] = False
        return lack


@dataclass(frozen=True)
class Domain:
    """The luminosities and redshifts that the model spans, and whether it has N_H."""

    log_l: tuple[float, float]
    redshift: tuple[float, float]
    has_nh: bool

    def redshift_cells(self, number: int) -> Axis:
        """Cells across which a flux's luminosity changes about equally."""
        edges = np.geomspace(self.redshift[0] + 0.1, self.redshift[1] + 0.1, number + 1) - 0.1
        edges[[0, -1]] = self.redshift
        return Axis(edges, binned=True)

    @cached_property
    def nh_cells(self) -> Axis:
        """Without N_H there is one cell, one dex wide, which leaves every density as it is."""
        return cells(*NH_RANGE, 0.25) if self.has_nh else cells(NH_RANGE[0], NH_RANGE[0] + 1, 1)


class Kinds(NamedTuple):
    """Sources with the same points: one of each kind, each source's kind, and each kind's size."""

    first: NDArray[np.intp]
    of_source: NDArray[np.intp]
    size: NDArray[np.intp]


class Batch(NamedTuple):
    """The points of some sources, with the volume in their weights.

    Only sources that are fitted have weight. `unseen` is the share of each one's weight where
    A ≈ 0, and `noise` its term for one noise detection.
    """

    points: SourcePoints
    fates: NDArray[np.object_]
    unseen: Floats
    noise: Floats


class _Draft(NamedTuple):
    """Sources with no redshift have the most points, and many are the same."""

    log_l: Floats
    redshift: Floats
    log_nh: Floats
    weight: Floats
    shifts: Floats = _ZERO
    shift_weights: Floats = _ONE


@dataclass(frozen=True, eq=False)
class PointMaker:
    """Makes the points on demand, since poorly known sources have many.

    Attributes
    ----------
    selection
        An area curve takes fluxes as exact. A response spreads each over its true fluxes.
    times_area
        Whether samples are multiplied by A, to stand in for the detection that they have lost.
    """

    sources: Sources
    selection: AreaCurve | SampledResponse
    universe: Universe
    domain: Domain
    times_area: bool = False

    @cached_property
    def kinds(self) -> Kinds:
        """Sources with no redshift have the most points, and many are the same."""
        sources, own = self.sources, np.zeros(len(self.sources))
        for tabulated in (sources.samples, sources.photoz):
            own[list(tabulated)] = np.add(list(tabulated), 1)
        flux = sources.log_flux
        if isinstance(self.selection, SampledResponse):
            flux = np.where(self._reaches, self._bins, flux)
        known = np.array([own, self._reaches, flux, sources.redshift, sources.log_nh])
        known[np.isnan(known)] = np.inf  # which, unlike NaN, equals itself
        _, first, kind = np.unique(known, axis=1, return_index=True, return_inverse=True)
        return Kinds(first, kind.ravel(), np.bincount(kind.ravel()))

    def batches(self) -> Iterator[Batch]:
        """The points of all `kinds` in order, a bounded number of places at a time."""
        drafts, size, examples = [], 0, self.kinds.first
        for done, index in enumerate(examples.tolist(), start=1):
            drafts.append(self._draft(index))
            size += len(drafts[-1].weight) + len(drafts[-1].shifts)
            if size > _BATCH or done == len(examples):
                yield self._batch(drafts, examples[done - len(drafts) : done])
                drafts, size = [], 0

    def _batch(self, drafts: list[_Draft], rows: NDArray[np.intp]) -> Batch:
        log_l, redshift, log_nh, weight, *shifts = map(np.concatenate, zip(*drafts, strict=True))
        starts, shift_starts = (np.cumsum([0, *(len(d[n]) for d in drafts)]) for n in (3, 4))
        redshift, log_nh = np.clip(redshift, 1e-6, MAX_REDSHIFT), np.clip(log_nh, *NH_RANGE)

        def by_source(values: NDArray) -> Floats:
            return np.add.reduceat(values, starts[:-1], dtype=float)

        def by_place(values: NDArray) -> NDArray:
            return np.repeat(values, np.diff(starts))

        is_sampled, has_flux = self.sources.sampled[rows], self._has_flux[rows]
        noise = self._noise[rows] * by_source(weight * self._noise_density(redshift))
        dimming = self.universe.dimming(redshift, log_nh)
        area = self.selection.area(log_l - dimming)
        typical = by_source(weight * area) / by_source(weight)
        seen = area > _UNSEEN * by_place(typical)
        is_exact = is_sampled & (not self.times_area)
        unseen = is_exact * by_source(weight * ~seen) / by_source(weight)
        # With no flux or samples, all that is known is that it was detected, with the chance A.
        weight *= np.where(by_place(has_flux), 1, np.where(by_place(is_exact), seen, area))
        log_l += by_place(has_flux) * dimming

        whole = by_source(weight) * np.add.reduceat(shifts[1], shift_starts[:-1])
        weight *= (redshift >= self.domain.redshift[0]) & (redshift <= self.domain.redshift[1])
        points = SourcePoints(starts, log_l, redshift, log_nh, weight, shift_starts, *shifts)
        least = np.where(self.sources.lack_redshift[rows], 0, whole / 2)
        is_fitted = weight_within(points, self.domain.log_l) > least
        no_area = (whole == 0) & (by_source(redshift > self.domain.redshift[1]) == 0)
        weight *= by_place(is_fitted) * self.universe.volume(redshift)
        fates = np.array([Fate.OUTSIDE, Fate.FITTED, Fate.NO_AREA])[is_fitted + 2 * no_area]
        return Batch(points, fates, unseen, noise)

    def _draft(self, index: int) -> _Draft:
        if index in self.sources.samples:
            log_l, redshift, log_nh, weight = self.sources.samples[index]
            if redshift is None:
                redshift = np.full_like(log_l, self.sources.redshift[index])
            if log_nh is None:
                return self._with_columns(index, log_l, redshift, weight / weight.sum())
            return _Draft(log_l, redshift, log_nh, weight / weight.sum())
        redshift, weight = self._redshifts(index)
        if self._has_flux[index]:
            places = self._with_columns(index, np.zeros(len(weight)), redshift, weight)
            return _Draft(*places[:4], *self._true_fluxes(index))
        log_l, widths = self._flat_luminosity
        pairs = np.repeat(log_l, len(weight)), np.tile(redshift, len(log_l))
        return self._with_columns(index, *pairs, np.outer(widths, weight).ravel())

    def _with_columns(self, index: int, log_l: Floats, redshift: Floats, weight: Floats) -> _Draft:
        """Every combination of these places with the source's column densities."""
        log_nh = self.sources.log_nh[index]
        columns, shares = (log_nh * _ONE, _ONE) if math.isfinite(log_nh) else self._flat_columns
        places = log_l.repeat(len(columns)), redshift.repeat(len(columns))
        log_nh = columns[None].repeat(len(weight), axis=0).ravel()
        return _Draft(*places, log_nh, (weight[:, None] * shares).ravel())

    def _true_fluxes(self, index: int) -> Tabulated:
        """The likelihood of a source's measured flux, over true fluxes."""
        log_flux, reaches = self.sources.log_flux[index : index + 1], self._reaches[index]
        if isinstance(self.selection, AreaCurve) or not reaches:
            return log_flux, reaches * _ONE
        return self._responses[self._bins[index]]

    @cached_property
    def _has_flux(self) -> NDArray[np.bool_]:
        return ~self.sources.sampled & ~np.isnan(self.sources.log_flux)

    @cached_property
    def _reaches(self) -> NDArray[np.bool_]:
        """Whether the survey can give each source's flux."""
        if isinstance(self.selection, AreaCurve):
            return self.selection.area(self.sources.log_flux) > 0
        return self.sources.log_flux >= self.selection.fitted.knots[0]

    @cached_property
    def _bins(self) -> NDArray[np.intp]:
        assert isinstance(self.selection, SampledResponse)
        return self.selection.bins(self.sources.log_flux)

    @cached_property
    def _responses(self) -> list[Tabulated]:
        """For each bin of fitted flux, the true fluxes that matter, and their weights."""
        assert isinstance(self.selection, SampledResponse)
        true = self.selection.true
        weights = self.selection.areas.T * true.widths
        matter = weights >= _NEGLIGIBLE * weights.max(axis=1, keepdims=True)
        return [(true.points[kept], own[kept]) for own, kept in zip(weights, matter, strict=True)]

    @cached_property
    def _noise(self) -> Floats:
        """How likely noise is to be given each source's flux."""
        if isinstance(self.selection, AreaCurve) or self.selection.noise is None:
            return np.zeros(len(self.sources))
        return self._has_flux * self.selection.noise[self._bins]

    def _redshifts(self, index: int) -> Tabulated:
        if math.isfinite(self.sources.redshift[index]):
            return self.sources.redshift[index : index + 1], _ONE
        steps = self._redshift_cells
        if index not in self.sources.photoz:
            return steps.points, steps.widths / steps.widths.sum()
        return _gathered(*self.sources.photoz[index], steps.knots)

    def _noise_density(self, redshift: Floats) -> Floats:
        """How likely noise is to be given these redshifts, and any one column density."""
        mean, width = self._log_redshift_spread
        density = np.exp(-0.5 * ((np.log(redshift) - mean) / width) ** 2) / redshift
        return density / (np.sqrt(2 * np.pi) * width * self.domain.nh_cells.widths.sum())

    @cached_property
    def _log_redshift_spread(self) -> tuple[float, float]:
        """A chance counterpart's redshift is taken to be spread, log-normally, like the others."""
        known = self.sources.redshift[np.isfinite(self.sources.redshift)]
        typical = [np.average(z, weights=density) for z, density in self.sources.photoz.values()]
        log_z = np.log([*known, *typical] or [1.0])
        return float(log_z.mean()), max(float(log_z.std()), 0.5)

    @cached_property
    def _redshift_cells(self) -> Axis:
        return self.domain.redshift_cells(200)

    @cached_property
    def _flat_columns(self) -> Tabulated:
        steps = self.domain.nh_cells
        return steps.points, steps.widths / steps.widths.sum()

    @cached_property
    def _flat_luminosity(self) -> Tabulated:
        steps = cells(*self.domain.log_l, 0.05)
        return steps.points, steps.widths


def _gathered(redshift: Floats, density: Floats, edges: Floats) -> Tabulated:
    """A tabulated density as one point for each cell that it reaches, at the cell's own mean."""
    fine = np.union1d(redshift, edges[(edges > redshift[0]) & (edges < redshift[-1])])
    middles = (fine[1:] + fine[:-1]) / 2
    mass = np.interp(middles, redshift, density) * np.diff(fine)
    cell = np.searchsorted(edges, middles)
    weight, moment = np.bincount(cell, mass), np.bincount(cell, mass * middles)
    matters = weight > _NEGLIGIBLE * weight.max()
    return np.minimum(moment[matters] / weight[matters], MAX_REDSHIFT), weight[matters] / mass.sum()
