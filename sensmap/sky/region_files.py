"""Reading the region files of DS9, CASA, CIAO and SAS.

The `regions` package parses DS9 and CRTF. What it lacks (physical coordinates, wedges, CIAO's
syntax, and the components of a FITS table) is rewritten as DS9 shapes for it to parse.
"""

import gzip
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.utils.exceptions import AstropyUserWarning, AstropyWarning
from astropy.wcs import WCS
from regions import PixCoord, PolygonPixelRegion, PolygonSkyRegion, Regions

from sensmap.errors import SensmapError

_FRAMES = "physical|image|icrs|fk5|j2000|fk4|b1950|galactic|ecliptic"
_DS9_STATEMENT = re.compile(r"([+-]?)\s*([a-z]\w*)\s*\(?([^)#|]*)", re.IGNORECASE)
_CIAO_SHAPE = re.compile(r"\s*([-+*&|]?)\s*(!?)\s*([a-z]+)\s*\(([^()]*)\)\s*", re.IGNORECASE)
_CIAO_NAMES = (
    *("annulus", "box", "circle", "ellipse", "field", "pie"),
    *("point", "polygon", "rectangle", "rotbox", "sector"),
)
# The radius of a sector, which has none: in physical units, and on the sky.
_FAR, _FAR_ON_SKY = "1e6", "20d"

#: The shapes that a file adds, and the holes that it cuts out of them all.
Shapes = tuple[list[Any], list[Any]]


@dataclass(frozen=True, eq=False)
class Physical:
    """A pixel region of the event list's plane. `axis` names its first axis, if the file does."""

    region: Any
    axis: str | None = None


@dataclass(frozen=True, eq=False)
class Intersection:
    """What lies in every one of `inside`, and in none of `outside`."""

    inside: Sequence[Any]
    outside: Sequence[Any] = ()


def read_shapes(path: Path) -> Shapes:
    """The shapes of a file in any of the formats. One that is not wholly understood is refused."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SensmapError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        with warnings.catch_warnings():
            # The parser skips, with a warning, what it cannot read: the area would be wrong.
            warnings.simplefilter("error", AstropyUserWarning)
            warnings.filterwarnings("ignore", "(?s).*(metadata|will be ignored)")
            return _parse(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
    except SensmapError as error:
        raise SensmapError(f"{path}: {error}") from None
    except Exception as error:  # The parsers raise errors of many unrelated types.
        cause = " ".join(str(error).replace(", skipping", "").split())[:160]
        raise SensmapError(f"{path}: not a region file that can be read: {cause}") from error


def split_holes(regions: Sequence[Any]) -> Shapes:
    """Objects of the `regions` package that have an area, by whether they are included."""
    areas = [r for r in regions if not type(r).__name__.startswith(("Point", "Line", "Text"))]
    solids = [region for region in areas if region.meta.get("include", True)]
    return solids, [region for region in areas if not region.meta.get("include", True)]


def _parse(content: bytes) -> Shapes:
    if content.startswith(b"SIMPLE"):
        return _parse_fits(content)
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if text.startswith("#CRTF"):
        return split_holes(Regions.parse(text, format="crtf"))
    if re.search(rf"(?im)format: *DS9|^\s*(global|detector|{_FRAMES})\b", text):
        return _parse_ds9(text)
    return _parse_ciao(text)


def _parse_ds9(text: str) -> Shapes:
    frame, defaults = "physical", ""
    statements: dict[bool, list[str]] = {False: [], True: []}  # by whether they are physical
    found: Shapes = [], []
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    for statement in (part.strip() for line in lines for part in re.split(r";(?![^{}]*})", line)):
        match = _DS9_STATEMENT.match(statement)
        name = match[2].lower() if match else ""
        if re.fullmatch(_FRAMES, name):
            frame = name
        elif name == "global":
            defaults += statement + "\n"
        elif re.fullmatch(r"detector|amplifier|linear|tile|wcs\w?", name):
            raise SensmapError(f"{name} coordinates cannot be placed; save the file in fk5")
        elif name in ("epanda", "bpanda"):
            raise _undrawable(name)
        elif match and name == "panda":
            x, y, start, stop, _, inner, outer, *_ = match[3].replace(",", " ").split()
            is_hole = match[1] == "-" or "include=0" in statement
            found[is_hole].append(_shape(frame, "pie", [x, y, inner, outer, start, stop]))
        elif statement:
            statements[frame == "physical"] += [frame.replace("physical", "image"), statement]
    for is_physical, group in statements.items():
        parsed = Regions.parse(defaults + "\n".join(group), format="ds9")
        for shapes, regions in zip(found, split_holes(parsed), strict=True):
            shapes += map(Physical, regions) if is_physical else regions
    return found


def _parse_ciao(text: str) -> Shapes:
    """Lines and ``+`` begin a new term; ``*`` and ``-`` narrow the term before them."""
    terms: list[Shapes] = []
    holes = []
    for line in filter(None, (line.partition("#")[0].strip() for line in text.splitlines())):
        if _CIAO_SHAPE.sub("", line):
            raise ValueError(f'no shape in the line "{line}"')
        for operator, negation, word, listed in _CIAO_SHAPE.findall(line):
            full = (name for name in _CIAO_NAMES if len(word) > 2 and name.startswith(word.lower()))
            name, values = next(full, word), listed.replace("''", '"').replace(",", " ").split()
            if name == "point":
                continue
            shape = _shape(_ciao_frame(name, values), name, values)
            is_hole = (operator == "-") != bool(negation)
            if is_hole and not terms:
                holes.append(shape)
                continue
            if not terms or not (operator in ("*", "&", "-") or (negation and not operator)):
                terms.append(([], []))
            terms[-1][is_hole].append(shape)
    return [_term(*term) for term in terms], holes


def _ciao_frame(name: str, values: list[str]) -> str:
    is_on_sky = any(":" in value or value.endswith("d") for value in values[:2])
    lengths = values[2:4] if name not in ("polygon", "rectangle", "sector") else []
    if any((length[-1] in "d'\"") != is_on_sky for length in lengths if length != "0"):
        raise SensmapError(f"{name}({','.join(values)}) mixes physical and sky units")
    return "icrs" if is_on_sky else "physical"


def _parse_fits(content: bytes) -> Shapes:
    """The rows of a `COMPONENT` are intersected, and the components are joined."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        tables = [hdu for hdu in fits.open(io.BytesIO(content)) if not hdu.is_image]
        table = next((t for t in tables if "SHAPE" in map(str.upper, t.columns.names)), None)
        if table is None:
            raise SensmapError("has no table with a SHAPE column, so it is not a region file")
        rows = table.data
    columns = {column.name.upper(): column for column in table.columns}
    pairs = (("X", "Y"), ("DETX", "DETY"), ("RA", "DEC"))
    axes = next((pair for pair in pairs if columns.keys() >= set(pair)), None)
    if axes is None:
        raise SensmapError("has its shapes in none of X,Y; DETX,DETY and RA,DEC")
    frame, to_degrees = _table_wcs(*(columns[axis] for axis in axes)) or axes[0], 1.0
    if axes[0] == "RA":
        unit = units.Unit(columns["R"].unit or "") if "R" in columns else units.deg
        if not unit.is_equivalent("deg"):
            raise SensmapError("its positions are RA and DEC, but R has no angular unit")
        frame, to_degrees = "icrs", unit.to("deg")

    components: dict[int, Shapes] = defaultdict(lambda: ([], []))
    for row in rows:
        x, y, sizes, angles = (
            np.ravel(row[key] if key in columns else 0).astype(float)
            for key in (*axes, "R", "ROTANG")
        )
        word = row["SHAPE"].strip().lower()
        if (name := word.lstrip("! ")) != "point":
            shape = _row_shape(frame, name, x, y, sizes * to_degrees, np.nan_to_num(angles))
            number = row["COMPONENT"] if "COMPONENT" in columns else 1
            components[number][word.startswith("!")].append(shape)
    if "COMPONENT" not in columns:
        return components[1]
    if not any(inside for inside, _ in components.values()):
        return [], [hole for _, holes in components.values() for hole in holes]
    return [_term(*component) for component in components.values()], []


def _table_wcs(*columns: fits.Column) -> WCS | None:
    """From physical coordinates to the sky, if the columns say how."""
    if not all(column.coord_inc and "--" in (column.coord_type or "") for column in columns):
        return None
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crpix, wcs.wcs.crval, wcs.wcs.cdelt = (
        [getattr(column, f"coord_{part}") for column in columns]
        for part in ("type", "ref_point", "ref_value", "inc")
    )
    return wcs


def _row_shape(frame: str | WCS, name: str, x: Any, y: Any, sizes: Any, angles: Any) -> Any:
    def shape(name: str, *values: float) -> Any:
        return _shape(frame, name, [np.format_float_positional(v, trim="-") for v in values])

    if name == "polygon":  # The cells are padded, after a repeat of the first vertex or with NaN.
        vertices = np.column_stack([x, y])
        ends = (vertices == vertices[0]).all(axis=1) | np.isnan(x)
        count = next((int(end) for end in np.flatnonzero(ends) if end > 2), len(x))
        return shape(name, *vertices[:count].ravel())
    if name in ("rectangle", "rotrectangle") and not angles[0]:
        return shape("rectangle", x[0], y[0], x[1], y[1])
    if name == "elliptannulus":
        inner = [shape("ellipse", x[0], y[0], *sizes[:2], angles[0])] if sizes[:2].all() else []
        return _term([shape("ellipse", x[0], y[0], *sizes[2:4], angles[:2][-1])], inner)
    if name == "pie" and not np.any(sizes[1:2] > 0):
        name = "sector"
    counts = {"circle": (1, 0), "annulus": (2, 0), "pie": (2, 2), "sector": (0, 2)}
    n_sizes, n_angles = counts.get(name, (2, 1))
    return shape(name, x[0], y[0], *sizes[:n_sizes], *angles[:n_angles])


def _term(inside: list[Any], outside: list[Any]) -> Any:
    return inside[0] if len(inside) == 1 and not outside else Intersection(inside, outside)


def _shape(frame: str | WCS, name: str, values: list[str]) -> Any:
    """One of CIAO's shapes. `frame` is one of DS9's, a physical axis, or a table's own WCS."""
    is_physical = isinstance(frame, WCS) or frame in ("physical", "X", "DETX")

    def parse(name: str, *values: str) -> Any:
        text = f"{'image' if is_physical else frame};{name}({','.join(values)})"
        return Regions.parse(text, format="ds9")[0]

    def placed(region: Any) -> Any:
        if isinstance(frame, WCS):
            return region.to_sky(frame)
        return Physical(region, None if frame == "physical" else frame) if is_physical else region

    if name == "field":
        return Intersection([])
    if name == "rectangle":
        left, bottom, right, top = values
        return placed(parse("polygon", left, bottom, right, bottom, right, top, left, top))
    if name in ("box", "rotbox", "ellipse"):
        return placed(parse(name.removeprefix("rot"), *[*values, "0"][:5]))
    if name in ("circle", "polygon"):
        return placed(parse(name, *values))
    if name == "sector":
        values = [*values[:2], "0", _FAR if is_physical else _FAR_ON_SKY, *values[2:]]
    elif name not in ("annulus", "pie"):
        raise _undrawable(name)
    x, y, inner, outer, *angles = values
    disc = parse("circle", x, y, outer)
    inside = [disc] if name != "sector" else []
    if name != "annulus":
        start, stop = (float(angle.rstrip("d")) for angle in angles)
        inside += [_wedge(disc, start, stop)] if (stop - start) % 360 else []
    outside = [parse("circle", x, y, inner)] if float(inner.rstrip("d'\"")) else []
    return _term([*map(placed, inside)], [*map(placed, outside)])


def _wedge(disc: Any, start: float, stop: float) -> Any:
    """A polygon that holds the disc between two angles, which turn from west towards north."""
    angles = np.radians(start + np.linspace(0, (stop - start) % 360, 9))
    reach = np.r_[0, np.full(9, 1.1)] * disc.radius
    angles, centre = np.r_[0, angles], disc.center
    if isinstance(centre, PixCoord):
        return PolygonPixelRegion(centre + PixCoord(reach * np.cos(angles), reach * np.sin(angles)))
    return PolygonSkyRegion(centre.directional_offset_by((angles - np.pi / 2) * units.rad, reach))


def _undrawable(name: str) -> SensmapError:
    return SensmapError(f"the shape {name} cannot be drawn; give it as a polygon")
