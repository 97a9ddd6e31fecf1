"""A picture of any file that sensmap wrote."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.results import read_kind
from sensmap.plotting.style import check_picture, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: For each `SMKIND`, the function that takes the file's `Path` and returns a `Figure`.
DRAWERS = {
    "EXAMPLE": "sensmap.plotting.maps:draw_example_file",
    "INJECTION": "sensmap.plotting.maps:draw_example_file",
    "GRID": "sensmap.plotting.calibration:draw_grid_file",
    "VALIDATE": "sensmap.plotting.calibration:draw_validation_file",
    "MAP": "sensmap.plotting.maps:draw_map_file",
    "SURVEY": "sensmap.plotting.surveys:draw_survey_file",
    "MOSAIC": "sensmap.plotting.maps:draw_map_file",
    "POINTINGS": "sensmap.plotting.surveys:draw_pointings_file",
    "COVERAGE": "sensmap.plotting.coverage:draw_coverage_file",
    "PROBE": "sensmap.plotting.probe:draw_probe_file",
    "SOURCES": "sensmap.plotting.probe:draw_sources_file",
    "LOGNLOGS": "sensmap.plotting.populations:draw_counts_file",
    "XLF": "sensmap.plotting.populations:draw_luminosity_file",
}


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
    kind = read_kind(path)
    if kind not in DRAWERS:
        raise SensmapError(f"{path}: there is no picture for a file of kind {kind}")
    if output is not None:
        check_picture(output, overwrite=overwrite, inputs=[path])
    figure = resolve_name(DRAWERS[kind])(path)
    if output is not None:
        save_figure(figure, output)
    return figure
