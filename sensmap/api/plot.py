"""A picture of any file that sensmap wrote."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sensmap.astropy_types import takes_astropy
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.tables import TableSource
from sensmap.plotting.kinds import draw_file, draw_overlay
from sensmap.plotting.style import draw_and_save

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@takes_astropy
def plot_file(
    path: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    labels: str | Sequence[str] = (),
    panel: str | float | None = None,
    curve: str | None = None,
    log_area: bool = False,
    catalogue: TableSource | None = None,
    standard_counts: bool = False,
    overwrite: bool = False,
) -> "Figure":
    """Draw a file that sensmap wrote, or overlay several.

    Parameters
    ----------
    path
        The file, or the output folder of a survey or a detection. A list overlays source counts,
        luminosity functions, or the area curves of maps, surveys and other tools' files.
    output
        Where to save the picture, in the format that its suffix names.
    labels
        One for each overlaid file. By default their names.
    panel
        Draw only this one. For a map or survey, a curve such as ``P10``, or ``area``; for source
        counts, ``cumulative`` or ``differential``; for a luminosity function, a redshift.
    curve
        The one area curve to draw. An overlay takes ``PROB`` by default.
    log_area
        Whether areas go on a log axis.
    catalogue
        Sources to mark on the maps: a table with RA and DEC, or a `SkyCoord`.
    standard_counts
        Whether to draw published source counts beside one's own.
    overwrite
        Whether an existing picture may be replaced.

    Returns
    -------
    matplotlib.figure.Figure
    """
    given = [Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    paths = list(map(_main_file, given))
    labels = [labels] if isinstance(labels, str) else list(labels)
    settings = {
        "panel": None if panel is None else str(panel),
        "curve": curve,
        "log_area": log_area or None,
        "catalogue": catalogue,
        "standard_counts": standard_counts or None,
    }
    options = {name: value for name, value in settings.items() if value is not None}

    def draw() -> "Figure":
        if len(paths) == 1 and not labels:
            return draw_file(paths[0], **options)
        return draw_overlay(dict(zip(_labels(given, labels), paths, strict=True)), **options)

    inputs = [*paths, catalogue] if isinstance(catalogue, str | os.PathLike) else paths
    return draw_and_save(draw, output, overwrite=overwrite, inputs=inputs)


def _main_file(path: Path) -> Path:
    """Of a folder that `survey` or `detect` wrote."""
    files = [path / name for name in ("coverage.fits", "sources.fits")]
    return next(filter(Path.exists, files), files[0]) if path.is_dir() else path


def _labels(paths: list[Path], labels: list[str]) -> list[str]:
    if not paths:
        raise SensmapError("no file to draw was given")
    stems = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    labels = labels or (stems if len(set(stems)) == len(stems) else list(map(str, paths)))
    if not len(set(labels)) == len(labels) == len(paths):
        raise SensmapError(f"{len(paths)} files need as many different labels: give --label")
    return labels
