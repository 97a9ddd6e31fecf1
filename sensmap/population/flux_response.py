"""What a survey can detect: an area curve, or the whole measurement model.

Fluxes are log₁₀ throughout, and may as well be rates or counts. Areas are in deg².
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.coverage.coverage import Coverage
from sensmap.coverage.curves import NO_AREA, AreaCurve
from sensmap.population.mesh import Axis, Floats

# For files that do not record their trials: those of a 20 ks pn field with 4″ pixels.
_USUAL_TRIALS = 2e4


@dataclass(frozen=True, eq=False)
class FluxResponse:
    """The area over which a source of a true flux is detected with a fitted flux in each bin.

    Attributes
    ----------
    log_true
        The true flux of each row. The first is so faint that its detections are noise alone.
    log_edges
        The evenly spaced edges of the bins of fitted flux.
    areas
        Shape (true, fitted).
    trials
        Per deg², what turns the first row into the detections on blank sky, if that is known.
    log_cut
        The fitted flux at which the catalogue is cut.
    """

    log_true: Floats
    log_edges: Floats
    areas: Floats
    trials: float | None = None
    log_cut: float = -np.inf

    @classmethod
    def of(cls, coverage: Coverage) -> "FluxResponse":
        """The response of a coverage that has one."""
        assert coverage.response is not None
        matrix = coverage.response
        return cls(
            np.log10(matrix.true), np.log10(matrix.fitted_edges), matrix.area, coverage.trials
        )

    def above(self, log_cut: float) -> "FluxResponse":
        """The response for a catalogue that is cut at a fitted flux."""
        return replace(self, log_cut=log_cut)

    @cached_property
    def source_areas(self) -> Floats:
        """`areas` without the detections that noise would have given anyway.

        What is left grows as the flux, which counts as steep as S⁻² would outrun. So where a
        source adds less than the noise itself, its detections fade into the noise term too.
        """
        noise = self.areas[0]
        excess = np.maximum(self.areas - noise, 0)
        ratio = np.divide(excess, noise, out=np.full_like(excess, 9), where=9 * noise > excess)
        return excess * -np.expm1(-(ratio**2))

    @cached_property
    def source_curve(self) -> AreaCurve:
        """The area for detecting a source of a true flux, without noise and without the cut."""
        from scipy.interpolate import PchipInterpolator

        log_true = np.linspace(self.log_true[0], self.log_true[-1], 10 * len(self.log_true) - 9)
        areas = PchipInterpolator(self.log_true, self.source_areas.sum(axis=1))(log_true)
        return AreaCurve(log_true, np.maximum(areas, 0))

    def sampled(self, true: Axis) -> "SampledResponse":
        """The response in narrow bins of true flux, which may reach past the last row."""
        step = self.log_edges[1] - self.log_edges[0]
        more = np.arange(self.log_edges[-1] + step, true.knots[-1] + 2 * step, step)
        fitted = Axis(np.append(self.log_edges, more), binned=True)
        # Past the last row the fitted flux is the true one.
        shapes = fitted.shares(true.knots[:-1], true.knots[1:]) * step / true.widths[:, None]
        for row in np.flatnonzero(true.points < self.log_true[-1]):
            shapes[row] = np.diff(self._distribution(true.points[row], fitted.knots))
        kept = fitted.shares(self.log_cut, np.inf)[0]
        areas = self.source_curve.area(true.points)[:, None] * shapes * kept
        noise = np.append(self.areas[0], np.zeros(len(more))) * kept
        if noise.sum() <= NO_AREA * self.source_curve.total:
            return SampledResponse(true, fitted, areas, None, None)
        blank = noise.sum() * (self.trials or _USUAL_TRIALS)
        return SampledResponse(true, fitted, areas, noise / noise.sum(), blank)

    @cached_property
    def _rows(self) -> tuple[Floats, Floats, Floats]:
        """True flux, mean fitted flux and cumulative distribution of the rows that have area."""
        totals = self.source_areas.sum(axis=1)
        shapes = self.source_areas[totals > 0] / totals[totals > 0, None]
        means = shapes @ Axis(self.log_edges, binned=True).points
        return self.log_true[totals > 0], means, np.pad(shapes.cumsum(axis=1), [(0, 0), (1, 0)])

    def _distribution(self, log_true: float, log_fitted: Floats) -> Floats:
        """The cumulative distribution of fitted flux, from the rows on either side.

        Each slides to the mean in between, since a blend of two narrow rows would have two peaks.
        """
        rows, means, cumulative = self._rows
        indices, shares = Axis(rows).locate(np.clip(log_true, rows[0], rows[-1]))
        pair, weights = indices[:, 0], shares[:, 0]
        shifts = weights @ means[pair] - means[pair]
        slid = [
            np.interp(log_fitted - shift, self.log_edges, cumulative[row])
            for row, shift in zip(pair, shifts, strict=True)
        ]
        return weights @ slid


@dataclass(frozen=True, eq=False)
class SampledResponse:
    """The sources' areas of shape (true, fitted), and the noise's share in each fitted bin.

    `blank_noise` is the number of detections that blank sky would give.
    """

    true: Axis
    fitted: Axis
    areas: Floats
    noise: Floats | None
    blank_noise: float | None

    def area(self, log_true: Floats | float) -> Floats:
        return np.interp(log_true, self.true.points, self.areas.sum(axis=1), left=0)

    def bins(self, log_fitted: ArrayLike) -> NDArray[np.intp]:
        return self.fitted.locate(log_fitted)[0][0]

    def can_give(self, log_fitted: Floats) -> NDArray[np.bool_]:
        """Whether a source of any true flux can be detected with these fitted fluxes."""
        possible = self.areas.max(axis=0) > 0
        return possible[self.bins(log_fitted)] & (log_fitted >= self.fitted.knots[0])
