"""Best fits and posteriors of a model under the Poisson likelihood, and intervals from either."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from sensmap.errors import SensmapError
from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Floats
from sensmap.population.problem import TINY, Model, Problem, dense, scale_rows

ONE_SIGMA = special.ndtr([-1.0, 0.0, 1.0])

_MOST_SAMPLES = 1000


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
    def parameters(self) -> dict[str, tuple[float, float]]:
        """Each parameter's value and standard error."""
        values, errors = self.best, np.sqrt(np.diag(self.covariance))
        if self.samples is not None:
            values, errors = np.median(self.samples, axis=0), self.samples.std(axis=0)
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
        if self.samples is not None:
            densities = (self.problem.model.density(self.problem.split(p)[0]) for p in self.samples)
            return Interval(*np.quantile([sums @ each for each in densities], ONE_SIGMA, axis=0))
        value = sums @ self.density
        slopes = scale_rows(sums @ sparse.diags_array(self.density), 1 / np.maximum(value, TINY))
        down, up = np.clip(self.excursions(slopes), -50, 50)
        return Interval(value * np.exp(down), value, value * np.exp(up))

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
    n_noise = [] if likelihood.noise is None else [0.02 * likelihood.n_sources]
    tries = [_climb(problem, np.append(start, n_noise), tolerance=1e-2) for start in model.starts]
    # Starting afresh renews the scales, and frees a climb that stalled on a kink.
    best, cost = min(tries, key=lambda attempt: attempt[1])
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


def sample_posterior(fit: Fit, *, live_points: int, seed: int, progress: bool = False) -> Fit:
    """The fit with its posterior and its evidence, by nested sampling of the whole prior box."""
    from ultranest import ReactiveNestedSampler, stepsampler

    problem = fit.problem
    low, high = problem.box
    with _contained_ultranest(seed):
        sampler = ReactiveNestedSampler(
            list(problem.bounds), problem.log_posterior, lambda unit: low + unit * (high - low)
        )
        sampler.stepsampler = stepsampler.SliceSampler(
            nsteps=2 * len(low), generate_direction=stepsampler.generate_mixture_random_direction
        )
        result = sampler.run(
            min_num_live_points=live_points,
            max_num_improvement_loops=0,
            dlogz=0.5 + 0.1 * len(low),
            frac_remain=0.05,
            show_status=progress,
            viz_callback=False,
        )
    samples = np.random.default_rng(seed).permutation(result["samples"])[:_MOST_SAMPLES]
    evidence = (float(result["logz"]), float(result["logzerr"]))
    return replace(fit, samples=samples, log_evidence=evidence)


@contextmanager
def _contained_ultranest(seed: int) -> Iterator[None]:
    """UltraNest draws from numpy's global generator, and logs to stdout unless it has a handler."""
    logger, handler = logging.getLogger("ultranest"), logging.NullHandler()
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        np.random.set_state(state)  # noqa: NPY002
