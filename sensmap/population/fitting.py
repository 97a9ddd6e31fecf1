"""The best fit of a model, and intervals from its posterior or its curvature."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from sensmap.errors import SensmapError
from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Floats
from sensmap.population.problem import TINY, Model, Problem, dense, scale_rows

ONE_SIGMA = special.ndtr([-1.0, 0.0, 1.0])

#: How many draws stand for a posterior.
N_SAMPLES = 1000
_BATCH = 25


class Interval(NamedTuple):
    """Values with the ends of their central 68% intervals."""

    low: Floats
    value: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Fit:
    """The best parameters with their covariance, and the posterior if it was sampled."""

    problem: Problem
    best: Floats
    covariance: Floats
    samples: Floats | None = None
    log_evidence: tuple[float, float] | None = None

    @property
    def density(self) -> Floats:
        """The best-fitting density at the nodes."""
        return self.problem.model.density(self.problem.split(self.best)[0])

    @property
    def n_noise(self) -> float:
        return self.problem.split(self.best)[1]

    @property
    def log_likelihood(self) -> float:
        return self.problem.log_likelihood(self.best)

    @property
    def cost(self) -> float:
        return self.problem.cost(self.best)[0]

    @property
    def method(self) -> str:
        """Where the intervals come from."""
        if self.samples is None:
            return "Laplace"
        return "emcee" if self.log_evidence is None else "UltraNest"

    @property
    def ranges(self) -> Interval:
        """The parameters, with their 68% intervals."""
        if self.samples is not None:
            return self.summary(self.samples, self.best)
        errors, box = np.sqrt(np.diag(self.covariance)), self.problem.box
        return Interval(*np.clip([self.best - errors, self.best, self.best + errors], *box))

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """Each parameter's value and standard error: the posterior's rms about the best fit."""
        values, errors = self.ranges.value, np.sqrt(np.diag(self.covariance))
        if self.samples is not None:
            centre = values if self.log_evidence is None else self.samples.mean(axis=0)
            errors = np.sqrt(np.mean((self.samples - centre) ** 2, axis=0))
        pairs = zip(values.tolist(), errors.tolist(), strict=True)
        return dict(zip(self.problem.bounds, pairs, strict=True))

    @property
    def is_at_bound(self) -> NDArray[np.bool_]:
        return np.abs(self.problem.box - self.best).min(axis=0) < 1e-6

    @property
    def at_bounds(self) -> list[str]:
        """The model's parameters whose best value is an end of their range."""
        pairs = zip(self.problem.model.bounds, self.is_at_bound, strict=False)
        return [name for name, is_at_end in pairs if is_at_end]

    def interval(self, sums: Any) -> Interval:
        """Quantities that are sums over the density: ``sums @ density``, a row for each."""
        value = sums @ self.density
        if self.samples is not None:
            return self.summary(self.sums_at(sums, self.samples), value)
        slopes = scale_rows(sums @ sparse.diags_array(self.density), 1 / np.maximum(value, TINY))
        down, up = np.clip(self.excursions(slopes), -50, 50)
        return Interval(value * np.exp(down), value, value * np.exp(up))

    def sums_at(self, sums: Any, points: Floats) -> Floats:
        """``sums @ density``, with a row for each row of parameters."""
        own = points[:, : len(self.problem.model.bounds)]
        batches = np.array_split(own, len(own) // _BATCH + 1)
        return np.hstack([sums @ self.problem.model.densities(rows).T for rows in batches]).T

    def summary(self, draws: Floats, best: Floats) -> Interval:
        """The central 68% of draws, stretched to hold the best fit; UltraNest's is its median."""
        low, median, high = np.quantile(draws, ONE_SIGMA, axis=0)
        value = best if self.log_evidence is None else median
        return Interval(np.minimum(low, value), value, np.maximum(high, value))

    def gaussian_draws(self, seed: int) -> Floats:
        """Parameters drawn from the covariance, whatever their bounds."""
        normal = np.random.default_rng(seed).normal(size=(N_SAMPLES, len(self.best)))
        return self.best + normal @ np.linalg.cholesky(self.covariance).T

    def excursions(self, slopes: Any) -> tuple[Floats, Floats]:
        """How far quantities go down and up while ln L, as a parabola, stays within ½ of its top.

        `slopes` has each one's derivatives in ln(density) as a row.
        """
        own = self.problem.split(self.best)[0]
        in_parameters = dense(slopes @ self.problem.linearised(own)[1])
        shared = in_parameters @ self.covariance[: len(own)]
        variance = np.sum(shared[:, : len(own)] * in_parameters, axis=1)
        if len(own) == len(self.best):
            return -np.sqrt(np.abs(variance)), np.sqrt(np.abs(variance))
        # Noise trades against faint sources, but only until there is none of it.
        error, pull = np.sqrt(self.covariance[-1, -1]), max(self.problem.cost(self.best)[1][-1], 0)
        most = np.hypot(pull * error, 1) - pull * error
        moves = np.linspace(max(-self.n_noise / error, -1), most, 101)[:, None]
        room = np.maximum(1 - moves**2 - 2 * pull * error * np.maximum(moves, 0), 0)
        along = shared[:, -1] / error
        across = np.sqrt(room * np.maximum(variance - along**2, 0))
        return np.min(moves * along - across, axis=0), np.max(moves * along + across, axis=0)


def best_fit(model: Model, likelihood: Likelihood) -> Fit:
    """The highest maximum that L-BFGS-B reaches from the model's starts, with Laplace errors."""
    problem = Problem(model, likelihood)
    starts = model.starts
    if likelihood.noise is not None:
        # The prior's long tail can hold a second maximum, with far more noise than it expects.
        usual = min(likelihood.blank_noise or 0.02 * likelihood.n_sources, likelihood.n_sources / 2)
        starts = np.vstack([starts, starts[len(starts) // 2]])
        n_noise = np.append(np.full(len(model.starts), usual), 0.4 * likelihood.n_sources)
        starts = np.column_stack([starts, n_noise])
    tries = [_climb(problem, start, tolerance=1e-2) for start in starts]
    return polished(problem, min(tries, key=lambda attempt: attempt[1])[0])


def polished(problem: Problem, best: Floats) -> Fit:
    """The maximum near a point. Starting afresh frees a climb that stalled on a kink."""
    cost = problem.cost(best)[0]
    for _ in range(10):
        previous = cost
        best, cost = _climb(problem, best, tolerance=1e-6)
        if previous - cost < 1e-3:
            return Fit(problem, best, np.linalg.inv(problem.information(best)))
    raise SensmapError("the fit does not converge; try a simpler model or narrower bounds")


def _climb(problem: Problem, start: Floats, tolerance: float) -> tuple[Floats, float]:
    """Climb in units of each parameter's error, until a step gains less than `tolerance`."""
    scale = 1 / np.sqrt(np.diag(problem.information(start)))
    level = problem.cost(start)[0]

    def scaled(offset: Floats) -> tuple[float, Floats]:
        cost, gradient = problem.cost(start + scale * offset)
        return cost - level, gradient * scale

    def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
        costs.append(intermediate_result.fun)
        if len(costs) > 5 and costs[-6] - costs[-1] < tolerance:
            raise StopIteration

    costs: list[float] = []
    found = optimize.minimize(
        scaled,
        np.zeros_like(start),
        jac=True,
        method="L-BFGS-B",
        bounds=((problem.box - start) / scale).T,
        callback=stop_when_level,
        options={"maxcor": 25, "maxiter": 3000, "ftol": 0},
    )
    return np.clip(start + scale * found.x, *problem.box), found.fun + level


def require_ultranest() -> None:
    """Refuse, before any work, to sample a posterior without the sampler."""
    try:
        import ultranest  # noqa: F401
    except ImportError:
        raise SensmapError("a posterior needs UltraNest: pip install ultranest") from None
