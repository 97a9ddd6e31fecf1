"""Posteriors of a source's amplitude, for many sources at once.

Arrays have the sources on their last axis. Each source has its own cells in ln S. The likelihood
is taken at their centres and the prior is integrated over them, so that neither a wide cell nor a
sharp prior costs accuracy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, load, load_record, padded, store
from sensmap.crowding.priors import Floats, Prior
from sensmap.maps.selection import Selection, measurement_density, pass_midpoint, pass_probability
from sensmap.population.forward import ForwardKernel

#: The low end, median and high end of a central 68.3% interval.
ONE_SIGMA = (0.158655, 0.5, 0.841345)
CELLS = 48
# How many σ of the likelihood the cells span on either side.
_REACH = 6.0
# ln S that the cells cover evenly. Any more, towards a deep faint bound, gets wider cells.
_EVEN_SPAN = 3.0


@dataclass(frozen=True, eq=False)
class Posteriors:
    """A `likelihood` of ln S times a `prior`, within `edges` of shape (cell + 1, source)."""

    likelihood: Callable[[Floats], Floats]
    prior: Prior
    edges: Floats

    @cached_property
    def _sums(self) -> tuple[Floats, Floats, Floats]:
        """N(>S) at the edges, the likelihood in the cells, and the weight below each edge."""
        above = self.prior.above_log(self.edges)
        likelihood = self.likelihood((self.edges[1:] + self.edges[:-1]) / 2)
        below = np.zeros_like(above)
        np.cumsum(likelihood * (above[:-1] - above[1:]), axis=0, out=below[1:])
        below[:, ~(below[-1] > 0)] = np.nan
        return above, likelihood, below

    def quantiles(self, shares: ArrayLike) -> Floats:
        """Shape (share, source). NaN where the prior has no sources that could give the data."""
        above, likelihood, below = self._sums
        wanted = np.multiply.outer(np.clip(shares, 1e-12, 1), below[-1])
        cell = np.array([np.sum(below[1:-1] < weight, axis=0) for weight in wanted])
        own = cell, np.arange(below.shape[1])
        return self.prior.amplitude_with(above[own] - (wanted - below[own]) / likelihood[own])

    def density(self, amplitudes: Floats) -> Floats:
        """Per unit of amplitude, at `amplitudes` of shape (amplitude, source)."""
        likelihood = self.likelihood(np.log(np.maximum(amplitudes, self.prior.faint_bound)))
        return likelihood * self.prior.density(amplitudes) / self._sums[2][-1]


def given_delta_c(
    forward: ForwardKernel, limit: Floats, delta_c: Floats, prior: Prior, cells: int = CELLS
) -> Posteriors:
    """p(fitted S | ΔC). It is NaN where ΔC lies beyond the forward kernel's rungs."""
    log_limit, delta_c = np.log(limit, dtype=float), delta_c.astype(np.float32)
    low, middle, high = forward.crossing(delta_c, np.array([[_REACH], [0], [-_REACH]], np.float32))
    reached = (middle > forward.rungs[0] + 0.5) & (middle < forward.rungs[-1] - 0.5)
    # Where σ is most of the mean, ΔC has no upper crossing to speak of.
    low, high = np.where(reached, low, np.nan), np.minimum(high, middle + 2)
    return Posteriors(
        lambda log_s: forward.density(delta_c, log_s - log_limit),
        prior,
        _edges(low + log_limit, high + log_limit, prior, cells),
    )


def given_pass(pixels: Selection, prior: Prior, cells: int = CELLS) -> Posteriors:
    """p(fitted S | ΔC ≥ threshold): how the fitted amplitudes of detections are distributed."""
    log_limit, reach = np.log(pixels.limit, dtype=float), _REACH / pixels.pass_slope
    middle = np.log(pass_midpoint(pixels), dtype=float)
    edges = _edges(middle - reach, middle + 1.5 * reach, prior, cells)
    edges[-1] = prior.log_range[1] if prior.converges else np.nan
    unit = pixels._replace(limit=np.float32(1))
    return Posteriors(
        lambda log_s: pass_probability(unit, np.exp(np.minimum(log_s - log_limit, 20), dtype="f4")),
        prior,
        edges,
    )


def given_fitted(pixels: Selection, fitted: Floats, prior: Prior, cells: int = CELLS) -> Posteriors:
    """p(true S | fitted S, detected), which is free of Eddington bias if the prior is right."""
    log_limit, relative = np.log(pixels.limit, dtype=float), fitted / pixels.limit
    low, high = (
        np.log(_true_at(pixels, relative, probit)) + log_limit for probit in (-_REACH, _REACH)
    )
    unit = pixels._replace(limit=np.ones_like(pixels.limit))
    return Posteriors(
        lambda log_s: _measurement_densities(unit, np.exp(log_s - log_limit), relative),
        prior,
        _edges(low, high, prior, cells),
    )


def _true_at(pixels: Selection, fitted: Floats, probit: float) -> Floats:
    """The true amplitude whose median fit lies `probit` σ above `fitted`, in units of the limit."""
    per_amplitude = pixels.scatter**2 * pixels.scatter_growth
    sigma = np.sqrt(pixels.scatter**2 + per_amplitude * (fitted - 1))
    # σ is the mean of its values at both ends, and neither can be negative.
    median = fitted + probit * np.maximum(sigma + probit * per_amplitude / 4, sigma / 2)
    boosted = np.sqrt(np.maximum(np.maximum(median, 0) ** 2 - pixels.search_bias**2, 0))
    return np.where(boosted > 0, np.maximum(boosted - pixels.floor_bias, 1e-30), 1e-30)


def _edges(low: Floats, high: Floats, prior: Prior, cells: int) -> Floats:
    low = np.maximum(low, prior.log_range[0])
    span = np.maximum(high - low, 0)
    even = np.minimum(span, _EVEN_SPAN)
    t = np.linspace(1, 0, cells + 1)[:, None]
    return low + span - even * t - (span - even) * t**4


def _measurement_densities(pixels: Selection, true: Floats, fitted: Floats) -> Floats:
    """`measurement_density` for `true` of shape (amplitude, source)."""
    count = len(fitted)

    def lanes(values: ArrayLike) -> NDArray[np.float32]:
        rows = np.ones((np.shape(values)[0], padded(count)), np.float32)
        rows[:, :count] = values
        return rows

    parameters = lanes(pixels).reshape(len(pixels), -1, WIDTH).transpose(1, 0, 2).copy()
    values = lanes(true)
    _true_to_density(parameters, lanes([fitted])[0], values)
    return values[:, :count].astype(float)


@kernel
def _true_to_density(parameters: NDArray, fitted: NDArray, values: NDArray) -> None:
    for vector in range(len(parameters)):
        pixels, own = load_record(parameters, vector, Selection), load(fitted, vector * WIDTH)
        for row in range(len(values)):
            place = (row, vector * WIDTH)
            store(values, place, measurement_density(pixels, load(values, place), own))
