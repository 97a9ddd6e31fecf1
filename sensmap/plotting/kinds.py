"""Which picture each kind of file gets. A drawing module, and matplotlib, load when first used."""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from astropy.table import Table

from sensmap.coverage import two_columns
from sensmap.coverage.reading import read_coverage
from sensmap.errors import SensmapError
from sensmap.io.outputs import read_kind
from sensmap.io.tables import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: For each `SMKIND` that is one table, the function from that table to a figure.
TABLE_DRAWERS = {
    "COVERAGE": "coverage:draw_coverage",
    "GRID": "calibration:draw_grid",
    "LIGHTCURVE": "upper_limits:draw_light_curves",
    "LOGNLOGS": "counts:draw_counts",
    "POINTINGS": "surveys:draw_pointings",
    "PROBE": "probe:draw_probe",
    "SOURCES": "synthetic:draw_sources",
    "UPPER": "upper_limits:draw_upper_table",
    "VALIDATE": "calibration:draw_validation",
    "XLF": "luminosity:draw_luminosity_function",
}
#: For the other kinds, the function from the file's path to a figure.
FILE_DRAWERS = {
    "DETECT": "detection:draw_detection_file",
    "DETIMAGE": "detection:draw_detection_file",
    "EXAMPLE": "synthetic:draw_image_file",
    "HEALPIX": "healpix:draw_healpix_file",
    "INJECTION": "synthetic:draw_injection_file",
    "MAP": "maps:draw_map_file",
    "MOC": "healpix:draw_moc_file",
    "MOSAIC": "maps:draw_map_file",
    "SIMULATION": "simulation:draw_simulation_file",
    "SURVEY": "surveys:draw_survey_file",
    "UPPERMAP": "upper_limits:draw_upper_map_file",
}
#: The function from several tables of one kind, by label, to a figure. The rest overlay as areas.
OVERLAY_DRAWERS = {
    "LOGNLOGS": "counts:overlay_counts",
    "XLF": "luminosity:overlay_luminosity_functions",
}
_WITH_AREAS = {"COVERAGE", "MAP", "MOSAIC", "SIMULATION", "SURVEY"}


def draw_table(kind: str, table: Table, **options: Any) -> "Figure":
    return _draw(TABLE_DRAWERS[kind], table, options, f"a {kind} file")


def draw_file(path: Path, **options: Any) -> "Figure":
    """The `options` are the keywords of `plot_file`. One that the picture lacks is refused."""
    if path.suffix.lower() in two_columns.SUFFIXES:
        return draw_table("COVERAGE", two_columns.read_two_columns(path), **options)
    kind = read_kind(path)
    if kind in TABLE_DRAWERS:
        return draw_table(kind, read_table(path), **options)
    if kind not in FILE_DRAWERS:
        raise SensmapError(f"{path}: there is no picture for a file of kind {kind}")
    return _draw(FILE_DRAWERS[kind], path, options, f"a {kind} file")


def draw_overlay(paths: Mapping[str, Path], **options: Any) -> "Figure":
    """Several files of one sort, by label, on the same axes."""
    kinds = {_overlaid_as(path): path for path in paths.values()}
    (kind, first), *others = kinds.items()
    if others:
        raise SensmapError(f"{first} is of kind {kind}, and {others[0][1]} of {others[0][0]}")
    if kind == "COVERAGE":
        coverages = {label: read_coverage(path) for label, path in paths.items()}
        return _draw("coverage:draw_coverages", coverages, options, "overlaid area curves")
    if kind not in OVERLAY_DRAWERS:
        raise SensmapError(f"{first}: files of kind {kind} are drawn one at a time, with no label")
    tables = {label: read_table(path) for label, path in paths.items()}
    return _draw(OVERLAY_DRAWERS[kind], tables, options, f"{kind} files")


def _overlaid_as(path: Path) -> str:
    try:
        kind = read_kind(path)
    except SensmapError:  # Another tool's area curve, or `read_coverage` says what is wrong.
        return "COVERAGE"
    return "COVERAGE" if kind in _WITH_AREAS else kind


def _draw(drawer: str, subject: Any, options: Mapping[str, Any], what: str) -> "Figure":
    draw = resolve_name(f"sensmap.plotting.{drawer}")
    for name in options.keys() - signature(draw).parameters.keys():
        raise SensmapError(f"--{name.replace('_', '-')} does not apply to {what}")
    return draw(subject, **options)
