"""Luminosity functions: LDDE, a user's own function, and a smooth grid."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from sensmap.errors import SensmapError
from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Axis, Floats, Mesh, cells
from sensmap.population.problem import NOISE, Model, outer_rows
from sensmap.population.universe import NH_RANGE

#: Unobscured, Compton-thin and Compton-thick sources.
NH_CLASSES = cells(*NH_RANGE, 2.0)
GRID_NODES = 11
GRID_LUMINOSITIES = (42.0, 46.0)

_LN10 = np.log(10)
_FRACTIONS = {"obscured": (0.0, 1.0), "thick": (0.0, 1.0)}
_TRIAL_STARTS, _STARTS = 300, 4
# The grid's prior, in dex: bends along L and z, their twist, steps in N_H, and how those vary.
_BEND, _TWIST, _NH_STEP, _NH_TWIST = 0.6, 0.3, 0.7, 0.2


@dataclass(frozen=True, eq=False)
class LuminosityModel:
    """A luminosity function with a flat prior on each parameter.

    Parameters
    ----------
    function
        ``function(log_l, z, **parameters)`` gives Φ in Mpc⁻³ dex⁻¹ for arrays that broadcast.
        Where the sources have column densities, two more parameters share Φ out: `obscured`, the
        fraction above log N_H = 22, and `thick`, the fraction of those above 24. A function that
        also takes ``log_nh`` gives Φ per dex of N_H itself.
    bounds
        The ends of each parameter's range, by name.

    Examples
    --------
    >>> def no_evolution(log_l, z, log_norm, slope):
    ...     return 10 ** (log_norm - slope * (log_l - 44))
    >>> model = LuminosityModel(no_evolution, {"log_norm": (-9, -3), "slope": (0, 3)})
    """

    function: Callable[..., Any]
    bounds: Mapping[str, tuple[float, float]]

    def __post_init__(self) -> None:
        if not self.bounds:
            raise SensmapError(f"model {self.name}: has no parameters")
        for name, ends in self.bounds.items():
            if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
                raise SensmapError(f"model {self.name}: {name} needs finite bounds (low, high)")
            if name == NOISE or (name in _FRACTIONS and not self.takes_nh):
                raise SensmapError(f"model {self.name}: the parameter name {name} is taken")

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "custom")

    @property
    def takes_nh(self) -> bool:
        return "log_nh" in inspect.signature(self.function).parameters

    @property
    def nh_axis(self) -> Axis:
        return cells(*NH_RANGE, 0.25) if self.takes_nh else NH_CLASSES

    def on_mesh(self, mesh: Mesh, likelihood: Likelihood, *, nh_measured: bool, seed: int) -> Model:
        """The model to fit. Unless N_H is measured, its distribution is flat."""
        log_l, z, log_nh = np.ix_(*(axis.points for axis in mesh.axes))
        given = {"log_nh": log_nh} if self.takes_nh else {}
        has_fractions = nh_measured and not self.takes_nh
        bounds = dict(self.bounds) | (_FRACTIONS if has_fractions else {})
        shape = mesh.shape if self.takes_nh else (*mesh.shape[:2], 1)
        flat = [1.0] if self.takes_nh else np.full(mesh.shape[2], 1 / mesh.axes[2].widths.sum())

        def phi(parameters: Any) -> Floats:
            own = dict(zip(self.bounds, parameters, strict=False))
            return self.function(log_l, z, **given, **own)

        def in_factors(points: Floats) -> tuple[Floats, Floats]:
            # A user's function is promised plain numbers as its parameters.
            if self.function is ldde and len(points) > 1:
                shapes = phi(points.T[..., None, None, None])
            else:
                shapes = np.empty((len(points), *shape))
                for own, parameters in zip(shapes, points, strict=True):
                    own[...] = phi(parameters)
            shares = _class_shares(*points.T[-2:]) if has_fractions else [flat] * len(points)
            return shapes.reshape(len(points), -1), np.asarray(shares)

        def density(parameters: Floats) -> Floats:
            return outer_rows(*in_factors(parameters[None]))[0]

        low, high = np.array(list(bounds.values()), float).T
        trials = np.random.default_rng(seed).uniform(0.1, 0.9, (_TRIAL_STARTS, len(bounds)))
        trials = low + trials * (high - low)
        merits = [likelihood(self._checked(density, trial)) for trial in trials]
        return Model(bounds, density, trials[np.argsort(merits)[-_STARTS:]], in_factors=in_factors)

    def _checked(self, density: Callable[[Floats], Floats], parameters: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                values = density(parameters)
        except Exception as error:  # The user's own code may raise anything.
            raise SensmapError(f"model {self.name}: {type(error).__name__}: {error}") from error
        if not np.all((values >= 0) & (values < np.inf)):
            where = ", ".join(f"{n}={v:.3g}" for n, v in zip(self.bounds, parameters, strict=False))
            raise SensmapError(f"model {self.name}: Φ is negative or not finite at {where}")
        return values


def _class_shares(obscured: Floats, thick: Floats) -> Floats:
    """Per dex of N_H in each of `NH_CLASSES`, with a row for each pair of fractions."""
    return np.array([1 - obscured, obscured * (1 - thick), obscured * thick]).T / NH_CLASSES.widths


def ldde(
    log_l: Floats,
    z: Floats,
    log_norm: float,
    log_l_star: float,
    gamma1: float,
    gamma2: float,
    p1: float,
    p2: float,
    z_c: float,
    log_l_a: float,
    alpha: float,
) -> Floats:
    """Luminosity-dependent density evolution (Ueda et al. 2003), in Mpc⁻³ dex⁻¹.

    The local function is 10^log_norm / ((L/L*)^γ₁ + (L/L*)^γ₂). It grows as (1 + z)^p₁ up to a
    redshift z_c · min(1, L/L_a)^α, and as (1 + z)^p₂ beyond.
    """
    x = _LN10 * (log_l - log_l_star)
    local = 10.0**log_norm / (np.exp(gamma1 * x) + np.exp(gamma2 * x))
    turn = 1 + z_c * np.exp(_LN10 * alpha * np.minimum(log_l - log_l_a, 0))
    # Every power is taken along one axis of the mesh, never across it.
    return np.where(1 + z < turn, local * (1 + z) ** p1, local * turn ** (p1 - p2) * (1 + z) ** p2)


LDDE = LuminosityModel(
    ldde,
    {
        "log_norm": (-8.0, -3.0),
        "log_l_star": (42.5, 45.5),
        "gamma1": (-0.5, 1.5),
        "gamma2": (1.5, 4.5),
        "p1": (0.0, 8.0),
        "p2": (-8.0, 2.0),
        "z_c": (0.5, 4.0),
        "log_l_a": (43.0, 46.0),
        "alpha": (0.0, 1.0),
    },
)


@dataclass(frozen=True)
class GridModel:
    """log Φ at 11 × 11 nodes in log L and log(1 + z), in six bins of N_H, with a smoothness prior.

    Between the nodes log Φ is linear, and it runs on straight beyond log L = 42 and 46.
    `smoothness` divides the widths of the prior.
    """

    smoothness: float = 1.0
    name = "grid"
    takes_nh = False
    nh_axis = cells(*NH_RANGE, 1.0)

    def on_mesh(self, mesh: Mesh, likelihood: Likelihood, **_: Any) -> Model:
        """The model to fit."""
        log_l, log_z = mesh.axes[0].points, np.log10(1 + mesh.axes[1].points)
        span = np.clip(GRID_LUMINOSITIES, log_l[0], log_l[-1])
        span = span if np.ptp(span) >= 1 else log_l[[0, -1]]
        luminosities = Axis(np.linspace(span[0], span[1], GRID_NODES))
        redshifts = Axis(np.linspace(log_z[0], log_z[-1], GRID_NODES))
        n_columns = mesh.shape[2]
        factors = [luminosities.matrix(log_l), redshifts.matrix(log_z), sparse.eye_array(n_columns)]
        jacobian = _LN10 * sparse.csr_array(reduce(sparse.kron, factors))
        start = np.repeat(-luminosities.points + 39, GRID_NODES * n_columns)
        start += np.log10(likelihood.n_sources / (likelihood.exposure @ np.exp(jacobian @ start)))
        return Model(
            {f"log_phi_{index}": (-25.0, 5.0) for index in range(len(start))},
            lambda parameters: np.exp(jacobian @ parameters),
            start[None],
            log_jacobian=jacobian,
            penalty=self.smoothness**2 * _roughness(n_columns),
        )


def _roughness(n_columns: int) -> Floats:
    """The precision matrix of the smoothness prior. A power law in L and 1 + z costs nothing."""
    same, columns = np.eye(GRID_NODES), np.eye(n_columns)
    step, bend = np.diff(same, axis=0), np.diff(same, 2, axis=0)
    nh_step = np.diff(columns, axis=0)
    # So scaled, a term weighs the mean over an axis, whatever the length of that axis.
    all_columns, all_nodes = columns / np.sqrt(n_columns), same / np.sqrt(GRID_NODES)
    terms = [
        (bend, same, all_columns, _BEND),
        (same, bend, all_columns, _BEND),
        (step, step, all_columns, _TWIST),
        (all_nodes, all_nodes, nh_step, _NH_STEP),
        (step, all_nodes, nh_step, _NH_TWIST),
        (all_nodes, step, nh_step, _NH_TWIST),
    ]
    return sum(reduce(np.kron, [d.T @ d for d in term]) / width**2 for *term, width in terms)  # type: ignore[return-value]
