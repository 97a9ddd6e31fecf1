"""The single and broken power laws that source counts are fitted with."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Axis, Floats
from sensmap.population.problem import Model

Range = tuple[float, float]

# Slopes up to 1 would put infinitely many sources at the bright end.
_FAINT, _BRIGHT, _UNSEEN = (-1.0, 4.0), (1.1, 6.0), (0.0, 3.0)
# Sources that the curve's foot misplaces would otherwise claim the break.
_FAINT_SIDE_DEX = 0.3
# How far below all but the faintest twentieth of a catalogue its true fluxes are unseen.
_UNSEEN_DEX = 0.2
_LN10 = np.log(10)


class PowerLaws:
    """For one catalogue. `log_norm` is log₁₀ of the sources per deg² and dex at the pivot.

    `log_unseen` is the flux below which sources count only by scattering up, if they do.
    """

    def __init__(self, log_flux: Floats, axis: Axis, data: Likelihood, *, folded: bool) -> None:
        self.log_flux, self.likelihood = log_flux, data
        self.log_pivot = round(float(np.median(log_flux)), 1)
        self.offsets = axis.points - self.log_pivot
        self.log_unseen = float(np.quantile(log_flux, 0.05)) - _UNSEEN_DEX if folded else None

    def single(self) -> Model:
        return self._model({"slope": _BRIGHT}, [[2.0]], lambda slope: (slope, slope, 0))

    def single_where_seen(self) -> Model:
        """Counts flatten at some flux, and a shallow survey cannot see where.

        At a few counts half of its faintest entries have scattered up from below the limit, so a
        steep law that ran on there would take too many of them for that.
        """
        slopes = {"slope": _BRIGHT, "slope_unseen": _UNSEEN}
        return self._model(slopes, [[2, 1.8]], lambda slope, below: (below, slope, self.log_unseen))

    def broken(self) -> Model:
        # A break needs a few sources on either side.
        low, high = np.sort(self.log_flux)[[2, -3]].tolist()
        clear = min(self.log_flux.min() + _FAINT_SIDE_DEX, np.median(self.log_flux))
        low = max(low, float(clear)) if self.log_unseen is None else self.log_unseen
        shape = {"slope_faint": _FAINT, "slope_bright": _BRIGHT}
        shape["log_break"] = (low, max(high, low + 0.01))
        breaks = np.clip(np.quantile(self.log_flux, [0, 0.15, 0.4, 0.65, 0.85, 0.95]), low, high)
        return self._model(shape, [[1.6, 2.5, knee] for knee in breaks], lambda *own: own)

    def _model(self, shape: dict[str, Range], starts: ArrayLike, as_broken: Callable) -> Model:
        """`as_broken` turns the parameters of `shape` into two slopes and a break."""

        def density(parameters: Floats) -> Floats:
            log_norm, *own = parameters.T[..., None]
            faint, bright, log_break = as_broken(*own)
            knee = log_break - self.log_pivot
            past_knee = np.maximum(self.offsets - knee, 0) - np.maximum(-knee, 0)
            slant = (1 - faint) * self.offsets + (faint - bright) * past_knee
            return np.exp(_LN10 * (log_norm + slant))

        points = np.pad(np.array(starts, float), [(0, 0), (1, 0)])
        points[:, 0] = np.log10(len(self.log_flux) / (density(points) @ self.likelihood.exposure))
        bounds = {"log_norm": (points[0, 0] - 5, points[0, 0] + 5)} | shape
        return Model(
            bounds,
            density,
            points,
            in_factors=lambda rows: (density(rows), np.ones((len(rows), 1))),
        )
