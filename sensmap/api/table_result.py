"""A result that is one table."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from astropy.table import Table

from sensmap.io.atomic import PathLike, check_output
from sensmap.io.outputs import write_table
from sensmap.plotting.kinds import draw_table
from sensmap.plotting.style import draw_and_save

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class TableResult:
    """A table, with its settings in ``meta``. Printing it gives a summary.

    Attributes
    ----------
    kind
        The `SMKIND` of its file.
    text
        The words of `summary`.
    inputs
        The files that it was made from, which are never overwritten.
    """

    kind: str
    table: Table
    text: str
    inputs: tuple[Path, ...]

    def __repr__(self) -> str:
        return self.text

    def summary(self) -> str:
        """What the command prints."""
        return self.text

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table as FITS, ECSV or CSV, by the suffix. CSV cannot hold the meta."""
        check_output(path, overwrite=overwrite, inputs=self.inputs)
        write_table(self.table, path, self.kind)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the result, and save the picture if a path is given."""
        draw = partial(draw_table, self.kind, self.table)
        return draw_and_save(draw, path, overwrite=overwrite, inputs=self.inputs)
