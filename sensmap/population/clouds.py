"""Each source as a cloud of weighted samples in (log L, z, log N_H), whatever is known of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.population.mesh import Axis, Floats, cells
from sensmap.population.selection import AreaCurve, SampledResponse
from sensmap.population.universe import MAX_REDSHIFT, NH_RANGE, Universe

# A ≈ 0 means this much less than in the rest of the same cloud. The survey's whole area is no
# yardstick, since a deep field may be a ten-thousandth of it.
_UNSEEN = 1e-3
_NEGLIGIBLE = 1e-6
_BATCH = 100_000
_ONE = np.ones(1)

Points = tuple[Floats, Floats]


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
    photoz: Mapping[int, Points] = field(default_factory=dict)
    samples: Mapping[int, Samples] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.log_flux)

    @property
    def nh_measured(self) -> bool:
        sampled = any(samples.log_nh is not None for samples in self.samples.values())
        return sampled or bool(np.isfinite(self.log_nh).any())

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

    def holds(self, log_l: Floats, redshift: Floats) -> NDArray[np.bool_]:
        inside = (log_l >= self.log_l[0]) & (log_l <= self.log_l[1])
        return inside & (redshift >= self.redshift[0]) & (redshift <= self.redshift[1])


class Fate(Enum):
    """Whether a source enters the fit, or why not."""

    FITTED = "fitted"
    NO_AREA = "where the area is zero"
    OUTSIDE = "outside the model's range of luminosity and redshift"


class Cloud(NamedTuple):
    """One source's samples, with the volume in their weights.

    `unseen` is the share of its weight where A ≈ 0, and `noise` its term for one noise detection.
    """

    log_l: Floats
    redshift: Floats
    log_nh: Floats
    weight: Floats
    fate: Fate
    unseen: float
    noise: float


@dataclass(frozen=True, eq=False)
class CloudMaker:
    """Makes the clouds on demand, since those of poorly known sources are large.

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

    def batches(self) -> Iterator[list[Cloud]]:
        """All the sources' clouds in order, a bounded number of samples at a time."""
        batch, size = [], 0
        for index in range(len(self.sources)):
            batch.append(self.cloud(index))
            size += len(batch[-1].weight)
            if size > _BATCH or index == len(self.sources) - 1:
                yield batch
                batch, size = [], 0

    def cloud(self, index: int) -> Cloud:
        unseen = noise = 0.0
        if index in self.sources.samples:
            log_l, redshift, log_nh, weight = self._from_samples(index)
            area = self._area(log_l, redshift, log_nh)
            seen = area > _UNSEEN * np.average(area, weights=weight)
            unseen = 0.0 if self.times_area else float(weight[~seen].sum())
            weight = weight * (area if self.times_area else seen)
        elif np.isnan(self.sources.log_flux[index]):
            # All that is known is that it was detected, and the chance of that is A.
            log_l, redshift, log_nh, weight = self._spread(
                self._flat_luminosity, index, is_flux=False
            )
            weight *= self._area(log_l, redshift, log_nh)
        else:
            fluxes, noise = self._true_fluxes(self.sources.log_flux[index])
            log_l, redshift, log_nh, weight = self._spread(fluxes, index, is_flux=True)
            noise *= self._noise_density(index) if noise else 0
        keep = self.domain.holds(log_l, redshift) & (weight > 0)
        least = 0 if self.sources.lack_redshift[index] else weight.sum() / 2
        fate = Fate.FITTED if weight[keep].sum() > least else Fate.OUTSIDE
        if not weight.any() and np.all(redshift <= self.domain.redshift[1]):
            fate = Fate.NO_AREA
        keep &= fate is Fate.FITTED
        weight = weight[keep] * self.universe.volume(redshift[keep])
        return Cloud(log_l[keep], redshift[keep], log_nh[keep], weight, fate, unseen, noise)

    def _area(self, log_l: Floats, redshift: Floats, log_nh: Floats) -> Floats:
        return self.selection.area(log_l - self.universe.dimming(redshift, log_nh))

    def _from_samples(self, index: int) -> tuple[Floats, Floats, Floats, Floats]:
        log_l, redshift, log_nh, weight = self.sources.samples[index]
        if redshift is None:
            redshift = np.full_like(log_l, self.sources.redshift[index])
        if log_nh is None:
            columns, shares = self._columns(index)
            log_l, redshift = np.repeat([log_l, redshift], len(columns), axis=1)
            log_nh, weight = np.tile(columns, len(weight)), np.outer(weight, shares).ravel()
        redshift = np.clip(redshift, 1e-6, MAX_REDSHIFT)
        return log_l, redshift, np.clip(log_nh, *NH_RANGE), weight / weight.sum()

    def _spread(
        self, first: Points, index: int, *, is_flux: bool
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Every combination of a flux or luminosity with the source's redshifts and columns."""
        (redshifts, in_z), (columns, in_nh) = self._redshifts(index), self._columns(index)
        places = np.array([np.repeat(redshifts, len(columns)), np.tile(columns, len(redshifts))])
        dimming = self.universe.dimming(*places) if is_flux else np.zeros(places.shape[1])
        redshift, log_nh = np.tile(places, len(first[0]))
        weight = np.outer(first[1], np.outer(in_z, in_nh)).ravel()
        return np.add.outer(first[0], dimming).ravel(), redshift, log_nh, weight

    def _true_fluxes(self, log_flux: float) -> tuple[Points, float]:
        """The likelihood of a measured flux over true fluxes, and under noise."""
        if isinstance(self.selection, AreaCurve):
            return (log_flux * _ONE, _ONE * (self.selection.area(log_flux) > 0)), 0.0
        response = self.selection
        [column] = response.bins(log_flux)
        weight = response.areas[:, column] * response.true.widths
        weight *= log_flux >= response.fitted.knots[0]
        matters = weight >= _NEGLIGIBLE * weight.max()
        noise = 0.0 if response.noise is None else float(response.noise[column])
        return (response.true.points[matters], weight[matters]), noise

    def _redshifts(self, index: int) -> Points:
        if np.isfinite(self.sources.redshift[index]):
            return min(self.sources.redshift[index], MAX_REDSHIFT) * _ONE, _ONE
        steps = self._redshift_cells
        if index not in self.sources.photoz:
            return steps.points, steps.widths / steps.widths.sum()
        return _gathered(*self.sources.photoz[index], steps.knots)

    def _columns(self, index: int) -> Points:
        if np.isfinite(self.sources.log_nh[index]):
            return np.clip(self.sources.log_nh[index], *NH_RANGE) * _ONE, _ONE
        steps = self.domain.nh_cells
        return steps.points, steps.widths / steps.widths.sum()

    def _noise_density(self, index: int) -> float:
        """How likely noise is to be given this source's redshift and column density."""
        redshift, weight = self._redshifts(index)
        mean, width = self._log_redshift_spread
        density = np.exp(-0.5 * ((np.log(redshift) - mean) / width) ** 2) / redshift
        return weight @ density / (np.sqrt(2 * np.pi) * width * self.domain.nh_cells.widths.sum())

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
    def _flat_luminosity(self) -> Points:
        steps = cells(*self.domain.log_l, 0.05)
        return steps.points, steps.widths


def _gathered(redshift: Floats, density: Floats, edges: Floats) -> Points:
    """A tabulated density as one point for each cell that it reaches, at the cell's own mean."""
    fine = np.union1d(redshift, edges[(edges > redshift[0]) & (edges < redshift[-1])])
    middles = (fine[1:] + fine[:-1]) / 2
    mass = np.interp(middles, redshift, density) * np.diff(fine)
    cell = np.searchsorted(edges, middles)
    weight, moment = np.bincount(cell, mass), np.bincount(cell, mass * middles)
    matters = weight > _NEGLIGIBLE * weight.max()
    return np.minimum(moment[matters] / weight[matters], MAX_REDSHIFT), weight[matters] / mass.sum()
