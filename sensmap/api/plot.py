"""A picture of any file that sensmap wrote."""

from pathlib import Path
from typing import TYPE_CHECKING

from sensmap.io.atomic import PathLike
from sensmap.plotting.kinds import draw_file
from sensmap.plotting.style import draw_and_save

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_file(
    path: PathLike, output: PathLike | None = None, *, overwrite: bool = False
) -> "Figure":
    """Draw a file that sensmap wrote.

    Parameters
    ----------
    path
        The file, or the output folder of a survey.
    output
        Where to save the picture, in the format that its suffix names.
    overwrite
        Whether an existing picture may be replaced.

    Returns
    -------
    matplotlib.figure.Figure
    """
    path = Path(path, "coverage.fits") if Path(path).is_dir() else Path(path)
    return draw_and_save(lambda: draw_file(path), output, overwrite=overwrite, inputs=[path])
