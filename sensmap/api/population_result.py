"""What `lognlogs` and `luminosity_function` return."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike as OsPath
from pathlib import Path

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.api.table_result import TableResult
from sensmap.population.report import Report


@dataclass(frozen=True, eq=False, repr=False)
class PopulationResult(TableResult):
    """A logN-logS or a luminosity function, as a table. Printing it gives a summary.

    Attributes
    ----------
    parameters
        Each fitted parameter's value and standard error, by name.
    intervals
        The ends of each one's 68% interval, which is often lopsided.
    left_out
        The catalogue's rows, counted from 1, that could not be used, by the reason.
    cautions
        What the reader must know, `left_out` included. Each was also issued as a warning.
    samples
        The parameters' posterior samples, if they were drawn.
    """

    parameters: dict[str, tuple[float, float]]
    intervals: dict[str, tuple[float, float]]
    left_out: dict[str, NDArray[np.int64]]
    cautions: tuple[str, ...]
    samples: Table | None

    @classmethod
    def of(
        cls,
        kind: str,
        table: Table,
        report: Report,
        inputs: Iterable[object],
        samples: Table | None = None,
    ) -> "PopulationResult":
        """The finished result. Issues the cautions as warnings."""
        cautions = report.close(table)
        for caution in cautions:
            warnings.warn(caution, stacklevel=4)
        paths = tuple(Path(source) for source in inputs if isinstance(source, str | OsPath))
        basics = (kind, table, "\n".join(report.lines), paths)
        return cls(*basics, report.parameters, report.intervals, report.left_out, cautions, samples)
