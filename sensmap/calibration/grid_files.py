"""Residual grids as files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sensmap.calibration.choice import CLOSED_FORM, MEASURED, NONE, Calibration, from_grid
from sensmap.calibration.grid import GridOrigin, ResidualGrid
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.outputs import FORMAT_VERSION, escape, unescape

if TYPE_CHECKING:
    from astropy.table import Table

_UNITS = {"offaxis_arcmin": "arcmin", "sector_phi": "deg", "r_eml": None}
_COLUMNS = tuple(_UNITS)
_BY_NAME = {calibration.name: calibration for calibration in (MEASURED, NONE, CLOSED_FORM)}


def load_calibration(spec: PathLike | None) -> Calibration:
    """The calibration that `--calibration` names; by default, the measured one."""
    if spec is None:
        return MEASURED
    if named := _BY_NAME.get(str(spec).lower().replace("_", "-")):
        return named
    if not Path(spec).is_file():
        raise SensmapError(f"calibration {spec}: neither {', '.join(_BY_NAME)} nor a grid file")
    return from_grid(read_grid(spec), Path(spec).name)


def read_grid(path: PathLike) -> ResidualGrid:
    """A table with the columns offaxis_arcmin, sector_phi and r_eml.

    PHI_ZERO, as a keyword or a column, moves the start of sector 0 by that many degrees.
    """
    from sensmap.io.tables import find_column, numbers, read_table

    table = read_table(path, expect=_COLUMNS)
    columns = [numbers(table, name, source=path, unit=unit) for name, unit in _UNITS.items()]
    meta = {str(key).upper(): value for key, value in table.meta.items()}
    zeros = {meta.get("PHI_ZERO", 0)}
    if find_column(table, "phi_zero"):
        zeros = set(numbers(table, "phi_zero", source=path).tolist())
    try:
        if int(meta.get("SMFORMAT", FORMAT_VERSION)) > FORMAT_VERSION:
            raise SensmapError(f"its format, {meta['SMFORMAT']}, needs a later sensmap")
        if len(zeros) > 1 or not all(abs(float(zero)) <= 360 for zero in zeros):
            raise SensmapError("PHI_ZERO must be one angle, in degrees")
        zero = float(next(iter(zeros), 0))
        return ResidualGrid(columns[0], columns[1], columns[2], zero, _origin(meta))
    except ValueError as error:
        raise SensmapError(f"{path}: {error}") from None
    except KeyError as error:
        raise SensmapError(f"{path}: the grid has lost its keyword {error}") from None


def grid_table(grid: ResidualGrid) -> "Table":
    """The grid as `read_grid` reads it."""
    from astropy.table import Table

    meta: dict[str, Any] = {"PHI_ZERO": grid.sector_zero_deg}
    if origin := grid.origin:
        meta |= {"FITTER": origin.fitter, "PSF": escape(origin.psf), "ECUT": origin.ecut}
        meta |= {"NU": origin.dof}
        meta |= zip(("BKG_MIN", "BKG_MAX"), origin.background_range, strict=True)
        meta |= zip(("ML_MIN", "ML_MAX"), origin.detml_range, strict=True)
    return Table([getattr(grid, name) for name in _COLUMNS], names=_COLUMNS, meta=meta)


def _origin(meta: dict[str, Any]) -> GridOrigin | None:
    if "FITTER" not in meta:
        return None
    return GridOrigin(
        psf=unescape(meta["PSF"]),
        ecut=float(meta["ECUT"]),
        dof=int(meta["NU"]),
        background_range=(float(meta["BKG_MIN"]), float(meta["BKG_MAX"])),
        detml_range=(float(meta["ML_MIN"]), float(meta["ML_MAX"])),
        fitter=str(meta["FITTER"]),
    )
