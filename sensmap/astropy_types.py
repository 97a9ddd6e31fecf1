"""Astropy's objects as the plain numbers that the package works in.

An option means the same in every function, so its name is enough to say what its unit is.
"""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from astropy import units as u

from sensmap.errors import SensmapError

P = ParamSpec("P")
R = TypeVar("R")


def takes_astropy(function: Callable[P, R]) -> Callable[P, R]:
    """Let a public function take a `Quantity` or a `SkyCoord` for each option in `CONVERTERS`.

    Amplitudes pass unchanged, since their unit depends on the coverage: see `amplitude`.
    """
    names = list(inspect.signature(function).parameters)

    @wraps(function)
    def converting(*args: Any, **options: Any) -> R:
        leading = [*map(_plain, names, args), *args[len(names) :]]
        return function(*leading, **{name: _plain(name, options[name]) for name in options})

    return converting


def in_unit(value: Any, name: str, unit: u.UnitBase) -> Any:
    """A `Quantity`, or a list that holds some, in this unit. Plain numbers are in it already."""
    if isinstance(value, list | tuple):
        return [in_unit(item, name, unit) for item in value]
    if not isinstance(value, u.Quantity):
        return value
    # People write a count rate both as ct/s and as 1/s.
    for given in (value, value * u.ct) if u.ct in unit.bases else (value,):
        if given.unit.is_equivalent(unit):
            return given.to_value(unit) if given.ndim else float(given.to_value(unit))
    wanted = f"in {unit}, or a unit like it" if str(unit) else "a plain number"
    raise SensmapError(f"{name} must be {wanted}; got {str(value.unit) or 'no unit'}")


def amplitude(value: Any, unit: str | None, name: str) -> Any:
    """A flux, rate or number of counts in a coverage's `unit`. With none, that is of flux."""
    return in_unit(value, name, u.Unit(unit or "erg cm-2 s-1")) if _holds_astropy(value) else value


def is_sky_coord(value: Any) -> bool:
    # The map command does not import astropy.coordinates for this.
    return hasattr(value, "transform_to")


def position(ra: Any, dec: Any = None) -> tuple[float, float]:
    """ICRS degrees, from one `SkyCoord` in any frame, or from RA and Dec."""
    if is_sky_coord(ra) == (dec is not None):
        raise SensmapError("a position is a SkyCoord, or RA and Dec")
    degrees = _degrees(ra if dec is None else [ra, dec], "a position")
    try:
        first, second = np.array(degrees, float).reshape(2).tolist()
    except ValueError:
        raise SensmapError("a position is one SkyCoord, or one RA and Dec in degrees") from None
    return first, second


def _degrees(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple):
        return [_degrees(item, name) for item in value]
    if not is_sky_coord(value):
        return in_unit(value, name, u.deg)
    from astropy.coordinates import SkyCoord

    place = SkyCoord(value).icrs.spherical
    return np.stack([place.lon.deg, place.lat.deg], axis=-1).tolist()


def _position_table(value: Any, name: str) -> Any:
    if not is_sky_coord(value):
        return in_unit(value, name, u.deg)
    from astropy.table import Table

    ra_dec = np.reshape(_degrees(value, name), (-1, 2))
    return Table(ra_dec, names=["RA", "DEC"], units=[u.deg, u.deg])


def _band(value: Any, name: str) -> Any:
    """``LO:HI`` from two energies, or a list of those."""
    if not _holds_astropy(value):
        return value
    if isinstance(value, u.Quantity):
        value = list(value) if value.ndim else [value]
    if not any(isinstance(item, u.Quantity) and item.isscalar for item in value):
        return [_band(item, name) for item in value]
    if len(value) != 2:
        raise SensmapError(f"{name} needs two energies, such as [0.5, 2] * u.keV")
    return "{:.9g}:{:.9g}".format(*in_unit(value, name, u.keV))


def _spectrum(value: Any, name: str) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise SensmapError(f"{name} is a photon index and a column density")
    return in_unit(value[0], name, u.one), in_unit(value[1], name, u.cm**-2)


def _log_luminosity(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple):
        return [_log_luminosity(end, name) if _holds_astropy(end) else end for end in value]
    return np.log10(in_unit(value, name, u.erg / u.s)).tolist()


def _unchanged(value: Any, name: str) -> Any:
    return value


_UNITS = {
    u.deg: "roll",
    u.arcsec: "extent pixel_arcsec",
    u.s: "exposure_time",
    u.pix: "ecut",
    u.percent: "percentiles completeness",
    u.Unit(1e11 * u.ct * u.cm**2 / u.erg): "ecf",
    u.ct / u.s / u.arcmin**2: "sky_background",
}
_IMAGES = "background exposure mask counts limit_map"
_AMPLITUDES = "min_flux faint_bound low high number_above expected"
#: By option. A `Quantity` for any other option must have no dimension.
CONVERTERS: dict[str, Callable[[Any, str], Any]] = {
    **{name: partial(in_unit, unit=u_) for u_, names in _UNITS.items() for name in names.split()},
    **dict.fromkeys(f"{_IMAGES} {_AMPLITUDES} ra dec".split(), _unchanged),
    **dict.fromkeys(["catalogue", "sources", "at"], _position_table),
    "optical_axis": _degrees,
    "band": _band,
    "spectrum": _spectrum,
    "luminosity_range": _log_luminosity,
}


def _plain(name: str, value: Any) -> Any:
    if not _holds_astropy(value):
        return value
    return CONVERTERS.get(name, partial(in_unit, unit=u.one))(value, name)


def _holds_astropy(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_astropy, value))
    return isinstance(value, u.Quantity) or is_sky_coord(value)
