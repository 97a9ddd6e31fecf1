"""The names under which catalogues give each thing, the preferred one first."""

import re

from astropy.table import Column, Table

from sensmap.io.tables import declared_unit, find_column, quantity_shown
from sensmap.io.units import parse_unit

RA: tuple[str, ...] = ("RA", "RA_DEG", "RAdeg", "RAJ2000", "RA_J2000", "RA_ICRS", "RAICRS")
RA += ("_RAJ2000", "_RA", "SC_RA", "RA_CORR", "ALPHA_J2000")
DEC: tuple[str, ...] = ("DEC", "DEC_DEG", "DEdeg", "DECdeg", "DEJ2000", "DECJ2000", "DEC_J2000")
DEC += ("DE_ICRS", "DEICRS", "_DEJ2000", "_DE", "SC_DEC", "DEC_CORR", "DELTA_J2000")
#: The columns into which CDS and AAS tables split a sexagesimal position.
RA_PARTS, DEC_SIGN, DEC_PARTS = ("RAh", "RAm", "RAs"), "DE-", ("DEd", "DEm", "DEs")
X, Y = ("X_IMA", "X_IMAGE"), ("Y_IMA", "Y_IMAGE")
#: The likelihood of the whole fit, which a catalogue is cut on. 5XMM has EP_DET_ML too.
DETML: tuple[str, ...] = ("DET_ML", "DETML", "STACK_DET_ML", "EP_DET_ML", "EP_8_DET_ML")
DETML += ("SC_DET_ML", "DET_LIKE", "DET_LIKE_0")
EXTENT = ("EXT", "EXTENT", "EP_EXTENT", "SC_EXTENT")
#: Amplitudes of the whole fit, from the most physical. eRASS1's one band is numbered 1.
AMPLITUDES = {
    "FLUX": ("FLUX", "ML_FLUX", "ML_FLUX_0", "ML_FLUX_1", "EP_FLUX", "EP_8_FLUX", "EP_TOT_FLUX"),
    "RATE": ("RATE", "ML_RATE", "ML_RATE_0", "ML_RATE_1", "EP_RATE", "EP_8_RATE", "EP_TOT"),
    "COUNTS": ("COUNTS", "CTS", "SCTS", "ML_CTS", "ML_CTS_0", "ML_CTS_1", "EP_CTS", "EP_8_CTS"),
}
#: emldetect's counts, which leave out the part of the PSF that misses the detector.
ON_CHIP = re.compile(r"(?i)SCTS|(EP|PN|M1|M2)(_8)?_CTS")

_ROLES = {
    "extent": r"((EP|SC|STACK)_)?EXT(ENT)?(_?(ML|LIKE))?",
    "likelihood": r".*(DET_?ML|LIKE).*|(EP|PN|M1|M2)_\w+_ML|ML",
    "position": r"_?(RA|DEC?)(deg|_?J2000|_?ICRS|_CORR)?|G?(LON|LAT)|[LB]II(_CORR)?",
    "redshift": r"Z|REDSHIFT|Z_?(SPEC|PHOT|BEST)|(SPEC|PHOTO?|BEST)_?Z",
}
_ERROR = re.compile(r"(?i)^e_|^err_|ERR(_\w+)?$|_FLAG$")


def position_columns(table: Table) -> tuple[str, str] | None:
    """The columns of right ascension and declination, by their names or else their UCDs."""
    if table.colnames == ["col1", "col2"]:
        return "col1", "col2"
    ra = find_column(table, *RA) or _with_ucd(table, "pos.eq.ra")
    dec = find_column(table, *DEC) or _with_ucd(table, "pos.eq.dec")
    return (ra, dec) if ra and dec else None


def role_of(values: Column) -> str | None:
    """``position``, ``amplitude``, ``likelihood``, ``extent``, ``redshift`` or None."""
    name = re.sub(r"\s*[(\[].*", "", values.info.name)
    if _ERROR.search(name) or values.dtype.kind == "b":
        return None
    if name.upper() in (*X, *Y, *RA, *DEC):
        return "position"
    named = (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name, re.IGNORECASE))
    if role := next(named, None):
        return role
    if _ucd(values).startswith("src.redshift"):
        return "redshift"
    return "amplitude" if quantity_shown(values) and "ratio" not in name.lower() else None


def is_in_pixels(values: Column) -> bool | None:
    """Whether a length is declared in pixels; None if it has no unit."""
    unit = parse_unit(declared_unit(values))[0]
    return None if unit is None else unit.is_equivalent("pixel")


def _ucd(values: Column) -> str:
    return str((values.info.meta or {}).get("ucd", "")).lower()


def _with_ucd(table: Table, ucd: str) -> str | None:
    """The main column of a kind, or the only one."""
    found = [name for name in table.colnames if _ucd(table[name]).split(";")[0] == ucd]
    found = [name for name in found if "meta.main" in _ucd(table[name])] or found
    return found[0] if len(found) == 1 else None
