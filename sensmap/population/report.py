"""What a population fit did, gathered for the summary and the output's meta."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.reading import Catalogue
from sensmap.population.fitting import Fit, Interval
from sensmap.population.goodness import Goodness
from sensmap.population.problem import NOISE

_ROWS_NAMED = 10
# The noise term would also soak up a mismatch of catalogue and coverage.
_MUCH_NOISE = 0.2
_POOR_FIT = 1e-3


@dataclass
class Report:
    """Gathers what a run did, for the summary and the output's meta."""

    meta: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    left_out: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    parameters: dict[str, tuple[float, float]] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)

    def leave_out(self, catalogue: Catalogue, bad: NDArray[np.bool_], reason: str) -> None:
        """Record that sources lie `reason`, such as "where the area is zero"."""
        if bad.any():
            rows = catalogue.rows[bad]
            self.left_out[reason] = np.union1d(self.left_out.get(reason, rows), rows)

    def add_fit(self, fit: Fit, names: Iterable[str]) -> None:
        """Record a fit's likelihood, and those of its parameters that are worth reading."""
        self.meta |= {"LOGLIKE": fit.log_likelihood, "BANDS": fit.method}
        everything = fit.parameters
        noise, error = everything.get(NOISE, (0, 0))
        data = fit.problem.likelihood
        if noise - 2 * error > max(_MUCH_NOISE * data.n_sources, data.blank_noise or 0):
            self.cautions.append(
                f"the fit takes {noise:.0f} detections for noise, which is many: check that the "
                "coverage has the catalogue's band, threshold and background"
            )
        low, _, high = fit.ranges
        ends = dict(zip(everything, zip(low.tolist(), high.tolist(), strict=True), strict=True))
        self.parameters = {name: everything[name] for name in names}
        self.intervals = {name: ends[name] for name in self.parameters}
        for number, (name, (value, error)) in enumerate(self.parameters.items(), start=1):
            values = {"PAR": name, "VAL": value, "ERR": error}
            values |= {"LO": ends[name][0], "HI": ends[name][1]}
            self.meta |= {f"{key}{number}": each for key, each in values.items()}
            down, up = value - ends[name][0], ends[name][1] - value
            limited = " (at the end of its range)" if name in fit.at_bounds else ""
            if fit.samples is not None and 0 in (down, up):
                median = np.median(fit.samples[:, list(everything).index(name)])
                limited += f"; the posterior's median is {median:.3f}"
            self.lines.append(f"  {name:<13}{value:8.3f} −{down:.3f} +{up:.3f}{limited}")

    def add_goodness(self, goodness: Goodness) -> None:
        """Record how well the model fits, and object if it does not."""
        self.meta |= dict(zip(("GOFCHI2", "GOFDOF", "GOFPROB"), goodness, strict=True))
        verdict = "χ² = {:.1f} for {:.1f} degrees of freedom, p = {:.2g}".format(*goodness)
        self.lines.append(f"Goodness of fit: {verdict}")
        if goodness.probability < _POOR_FIT:
            self.cautions.append(
                f"the model does not fit (p = {goodness.probability:.1g}), so its intervals are "
                "too narrow: the population has another shape, or the coverage is not the "
                "catalogue's"
            )

    def close(self, table: Table) -> tuple[str, ...]:
        """Put the record into the table's meta, and return all that the reader must know."""
        cautions = [_left_out_line(rows, reason) for reason, rows in self.left_out.items()]
        cautions += self.cautions
        table.meta = self.meta | {"NLEFTOUT": sum(map(len, self.left_out.values()))}
        table.meta |= {f"NOTE{number}": text for number, text in enumerate(cautions, start=1)}
        return tuple(cautions)


def _left_out_line(rows: NDArray[np.int64], reason: str) -> str:
    named = ", ".join(map(str, rows[:_ROWS_NAMED])) + (", ..." if len(rows) > _ROWS_NAMED else "")
    plural = "s" if len(rows) > 1 else ""
    return f"{len(rows)} source{plural} left out, {reason}: row{plural} {named}"


def interval_columns(name: str, interval: Interval, factor: Any = 1.0) -> dict[str, NDArray]:
    """The columns `name`, `name`_LO and `name`_HI."""
    ends = {name: interval.value, f"{name}_LO": interval.low, f"{name}_HI": interval.high}
    return {key: np.ravel(values * factor) for key, values in ends.items()}
