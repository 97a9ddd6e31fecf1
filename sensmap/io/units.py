"""The one place where the declared units of tables and maps are understood and converted."""

import re
import warnings
from functools import lru_cache

import numpy as np
from astropy import units
from numpy.typing import NDArray

from sensmap.errors import SensmapError

#: The units of amplitudes within sensmap.
STANDARD = {"FLUX": "erg cm-2 s-1", "RATE": "count s-1", "COUNTS": "count"}
#: The rate that goes with an exposure in cm² s.
PHOTON_FLUX = "photon cm-2 s-1"

_SYMBOLS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−·×{}", "-0123456789-   " + " ", "$\\")
_SPELLINGS = {
    r"\^ (\S+) ": r"^\1 ",  # LaTeX's braces
    r"^\s*[x*]\s*(?=1)": "",
    r"\b(square|sq\.?) ?(deg|arcmin|arcsec)\w*": r"\g<2>2",
    r"\bcgs\b": STANDARD["FLUX"],
    r"\bergs?\b": "erg",
    r"\b(counts?|cnts?|cts|c)\b": "count",
    r"\bcps\b": "count/s",
    r"\b(photons?|phot|phs)\b": "photon",
    r"\b(seconds?|secs?|s)\b": "s",
    r"\bksec\b": "ks",
    r"\bdeg(rees?)?(?![a-z])": "deg",
    r"\bcm(?![a-z])": "cm",
    r"\bradians?\b": "rad",
    r"\b(image )?pixels?\b": "pixel",
    r"\bper\b": "/",
    r"\b(J2000(\.0)?|ICRS|FK5)\b,?|^\W*[hd]+:m+:s+\W*$": "",
}
_LOGARITHM = re.compile(r"(?i)(?:dex|log(?:10)?)\s*\((.*)\)|log(?:10)?\s+(.*)|\[(.*)\]")
_ENERGY_BAND = re.compile(r"(?i)[\d.]+\s*[-–:]\s*[\d.]+\s*k?eV[\s,;]*")
# Text with one of these says something of the scale, so it may not be passed over.
_MEANT_AS_UNIT = re.compile(r"(?i)\de[-+]?\d|10\s*(\^|\*\*|[-+]\d)|\berg|jy\b|crab|\b[a-z]?W\b")


def parse_unit(text: object) -> tuple[units.UnitBase | None, bool]:
    """The unit that `text` spells, or None; and whether it is that of a logarithm."""
    spelled = _ENERGY_BAND.sub("", str(text or "").translate(_SYMBOLS)).strip(" ,;")
    if logarithm := _LOGARITHM.fullmatch(spelled):
        spelled = "".join(logarithm.groups(""))
    for pattern, standard in _SPELLINGS.items():
        spelled = re.sub(pattern, standard, spelled, flags=re.IGNORECASE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", units.UnitsWarning)  # erg/s/cm2 has two slashes.
        unit = units.Unit(" ".join(spelled.split()), parse_strict="silent")
    is_known = isinstance(unit, units.UnitBase) and not isinstance(unit, units.UnrecognizedUnit)
    return unit if is_known and spelled else None, bool(logarithm)


def scale_to(declared: object, wanted: str, where: str) -> float:
    """The factor from a `declared` unit to the `wanted` one. `where` names the data in errors.

    It is 1 if nothing is declared, and a bare power of ten scales the wanted unit.
    """
    unit = parse_unit(declared)[0]
    if unit is None:
        if _MEANT_AS_UNIT.search(_ENERGY_BAND.sub("", str(declared or ""))):
            raise SensmapError(
                f"{where}: cannot read the unit {str(declared)!r}; write it like '{wanted}'"
            )
        return 1.0
    if not unit.bases:
        is_power = unit.scale != 1 and unit.scale > 0 and np.log10(unit.scale).round(9) % 1 == 0
        return float(unit.scale / units.Unit(wanted).scale) if is_power else 1.0
    # Counts are often left unsaid, as in s-1.
    for spelled in (unit, unit * units.count, unit * units.photon):
        if spelled.is_equivalent(wanted):
            return float(f"{spelled.to(wanted):.15g}")  # mW/m2 is exactly 1.
    raise SensmapError(f"{where}: is in {declared}, which cannot be converted to {wanted}")


def amplitude_kind(declared: object) -> tuple[str, str] | None:
    """``FLUX``, ``RATE`` or ``COUNTS``, and its unit within sensmap, if `declared` is one."""
    unit = parse_unit(declared)[0]
    if unit is None or not unit.bases:
        return None
    kinds = [*STANDARD.items(), ("RATE", PHOTON_FLUX)]
    spellings = (unit, unit * units.count, unit * units.photon)
    return next((kind for kind in kinds if any(u.is_equivalent(kind[1]) for u in spellings)), None)


def standard_amplitudes(
    values: NDArray, declared: object, where: str, quantity: str | None = None
) -> tuple[NDArray, str | None, str | None]:
    """A map's or a column's `values` in sensmap's unit, with their quantity and that unit.

    The last two are None where neither the `declared` unit nor `quantity` tells them.
    """
    shown, unit = amplitude_kind(declared) or (quantity, STANDARD.get(quantity or ""))
    if quantity not in (None, shown):
        raise SensmapError(f"{where}: is in {declared}, so it holds {shown}, not {quantity}")
    scale = scale_to(declared, unit or STANDARD["FLUX"], where)
    if parse_unit(declared)[1]:
        with np.errstate(over="ignore"):
            values = 10.0**values
    return values if scale == 1 else values * scale, shown, unit


@lru_cache(maxsize=64)
def exposure_scale(declared: str, where: str) -> tuple[float, str]:
    """The factor that brings an exposure map to ``s`` or ``cm2 s``, and which of the two."""
    unit = _without_events(declared)
    if unit.is_equivalent("cm2"):
        raise SensmapError(
            f"{where}: is an effective area (BUNIT {declared!r}); multiply it by the live time"
        )
    known = ((float(unit.to(own)), own) for own in ("s", "cm2 s") if unit.is_equivalent(own))
    return next(known, (1.0, "s"))


def background_scale(declared: object, pixel_deg2: float, where: str) -> float:
    """The factor that brings a background map to counts per pixel."""
    unit = _without_events(declared).decompose()
    if dict(zip(unit.bases, unit.powers, strict=True)).get(units.s, 0) < 0:
        raise SensmapError(
            f"{where}: is a rate (BUNIT {declared!r}); a background is in counts per pixel"
        )
    if unit.is_equivalent("deg-2"):
        return float(unit.to("deg-2")) * pixel_deg2
    return 1.0 if unit.bases else float(unit.scale)


def _without_events(declared: object) -> units.UnitBase:
    """A map's unit without the counts, photons and pixels that tools name or not as they please."""
    unit = parse_unit(declared)[0] or units.one
    for base, power in zip(unit.bases, unit.powers, strict=True):
        unit = unit / base**power if base in (units.count, units.photon, units.pixel) else unit
    return unit
