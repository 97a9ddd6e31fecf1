"""A PSF from a user's table of encircled-energy radii against off-axis angle."""

import re

import numpy as np
from astropy import units
from astropy.table import Table

from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource, column, find_column, numbers, read_table, source_name
from sensmap.missions.base import LoadedPsf
from sensmap.psf.fitted import check_radii, radial_psf
from sensmap.psf.geometry import Geometry
from sensmap.psf.radii import Floats

_ANGLE = ("OFFAXIS", "OFF_AXIS", "OFFAX", "THETA", "ANGLE", "OFF_AXIS_ANGLE", "OFFAXIS_ANGLE")
_FRACTION = ("EEF", "ECF", "FRACTION")
_RADIUS = ("RADIUS", "R")
_UNIT = r"arcsec|arcmin|deg|pix"
_RADIUS_OF = re.compile(r"(?:R|RADIUS|EEF?)_?(\d\d(?:\.\d+)?|0?\.\d+)%?")
_FORMS = "OFFAXIS in arcmin, with R50, R90 and so on in arcsec, or with EEF and RADIUS"


def psf_from_table(source: TableSource, geometry: Geometry | None) -> LoadedPsf:
    """The table has a column for each fraction, or a row for each angle and fraction."""
    name = source_name(source, "the PSF table")
    spelled = [f"{angle}_{unit}" for angle in _ANGLE for unit in ("ARCMIN", "ARCSEC", "DEG")]
    angles, fractions, radii = _cells(read_table(source, expect=(*_ANGLE, *spelled)), name)
    if not (np.all(angles >= 0) and np.isfinite([angles, fractions, radii]).all()):
        raise SensmapError(f"{name}: every cell of a PSF table needs a number that is not negative")
    fractions = fractions / 100 if fractions.max() > 1 else fractions
    (angles, across), (fractions, down) = (
        np.unique(values, return_inverse=True) for values in (angles, fractions)
    )
    table = np.full((len(fractions), len(angles)), np.nan)
    table[down, across] = radii
    if table.size != radii.size or np.isnan(table).any():
        raise SensmapError(f"{name}: needs one radius for each off-axis angle and each fraction")
    psf = radial_psf(name, angles, fractions, table)
    if geometry is not None:
        check_radii(name, table, geometry.pixel_arcsec)
    note = f"the PSF table has only the {fractions[0]:.1%} radius, so the PSF is taken as Gaussian"
    return LoadedPsf(psf, name, notes=(note,) if len(fractions) == 1 else ())


def _cells(table: Table, name: str) -> tuple[Floats, Floats, Floats]:
    """The angle in arcmin, the fraction and the radius in arcsec of every entry."""
    plain = {_plain(own): own for own in table.colnames}
    angle, radius = (next(filter(None, map(plain.get, n)), None) for n in (_ANGLE, _RADIUS))
    wide = {own: match[1] for key, own in plain.items() if (match := _RADIUS_OF.fullmatch(key))}
    is_long = radius and find_column(table, *_FRACTION)
    if angle is None or not (wide or is_long) or not len(table):
        raise SensmapError(f"{name}: is neither a PSF image nor a table with rows of {_FORMS}")
    angles = _in_unit(table, angle, "arcmin", name)
    if radius and is_long:
        fractions = numbers(table, *_FRACTION, source=name)
        return angles, fractions, _in_unit(table, radius, "arcsec", name)
    shares = [float(text) / (100 if float(text) > 1 else 1) for text in wide.values()]
    radii = np.concatenate([_in_unit(table, own, "arcsec", name) for own in wide])
    return np.tile(angles, len(wide)), np.repeat(shares, len(table)), radii


def _plain(name: str) -> str:
    """A column's name without its unit."""
    bare = re.sub(rf"\s*[(\[].*|[\s_]+({_UNIT})\w*$", "", name.strip(), flags=re.IGNORECASE)
    return re.sub(r"[\s-]+", "_", bare).upper()


def _in_unit(table: Table, own: str, wanted: str, name: str) -> Floats:
    """A column, by the unit that it has or that its name holds."""
    in_name = re.search(rf"[(\[]\s*(.+?)\s*[)\]]|[\s_]({_UNIT})\w*$", own, re.IGNORECASE)
    stated = column(table, own).unit or (in_name and (in_name[1] or in_name[2]).lower())
    unit = units.Unit(stated or wanted, parse_strict="silent")
    if not unit.is_equivalent(wanted):
        raise SensmapError(f"{name}: column {own} is in {stated}; give it in {wanted}")
    return numbers(table, own, source=name) * unit.to(wanted)
