"""A result that is one table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from astropy.table import Table

from sensmap.io.atomic import PathLike, check_output
from sensmap.io.results import write_table
from sensmap.plotting.style import check_picture, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class TableResult:
    """A table, with its settings in ``meta``. Printing it gives a summary.

    Attributes
    ----------
    kind
        The `SMKIND` of its file.
    inputs
        The files that it was made from, which are never overwritten.
    """

    kind: str
    table: Table
    summary: str
    draw: Callable[[Table], "Figure"]
    inputs: tuple[Path, ...]

    def __repr__(self) -> str:
        return self.summary

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table as FITS, ECSV or CSV, by the suffix. CSV cannot hold the meta."""
        check_output(path, overwrite=overwrite, inputs=self.inputs)
        write_table(self.table, path, self.kind)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the result, and save the picture if a path is given."""
        figure = self.draw(self.table)
        if path is not None:
            save_figure(figure, check_picture(path, overwrite=overwrite, inputs=self.inputs))
        return figure
