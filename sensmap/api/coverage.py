"""An area curve from any limit map, ours or another tool's."""

import re
from dataclasses import dataclass, replace
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from sensmap.api.table_result import TableResult
from sensmap.astropy_types import takes_astropy
from sensmap.coverage import two_columns
from sensmap.coverage.coverage import Coverage, curve_among
from sensmap.coverage.footprint import Footprint, SkyPiece, footprint_hdu
from sensmap.coverage.reading import checked_quantity, own_coverage
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, check_output
from sensmap.io.fitsfiles import split_extension
from sensmap.io.images import ImageSource, SkyImage, read_image
from sensmap.io.outputs import (
    stamped_primary,
    table_format,
    write_hdulist,
    write_table,
)
from sensmap.io.units import STANDARD, standard_amplitudes

_OUR_MAP = re.compile(r"(COUNTS|RATE|FLUX)_(\w+)")


@dataclass(frozen=True, eq=False, repr=False)
class CoverageResult(TableResult):
    """Sky area against amplitude.

    Attributes
    ----------
    table
        `S`, and an `AREA_<curve>` in deg² for each curve. Its meta has the `QUANTITY` of `S`.
    coverage
        The same curves, with their footprint.
    """

    coverage: Coverage

    @property
    def unit(self) -> str:
        """The FITS unit of `S`."""
        return str(self.coverage.unit)

    @property
    def area_deg2(self) -> float:
        return self.coverage.area_deg2

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write FITS, ECSV or CSV; or, to ``.txt`` or ``.dat``, log₁₀ S and the first curve."""
        form = coverage_format(path)
        check_output(path, overwrite=overwrite, inputs=self.inputs)
        if form == "text":
            two_columns.write_two_columns(self.table, self.unit, path)
        elif form == "fits":
            hdus = [stamped_primary("COVERAGE", self.table.meta), *self.coverage.table_hdus()]
            hdus += [footprint_hdu(self.coverage.footprint)] if self.coverage.footprint else []
            write_hdulist(fits.HDUList(hdus), path)
        else:
            write_table(self.table, path, "COVERAGE")


def coverage_format(path: PathLike) -> str:
    """``"text"``, ``"fits"``, ``"ecsv"`` or ``"csv"``, by the suffix."""
    try:
        return "text" if Path(path).suffix.lower() in two_columns.SUFFIXES else table_format(path)
    except SensmapError as error:
        raise SensmapError(f"{error}; or in .txt or .dat, for two columns") from None


@takes_astropy
def sky_coverage(
    limit_map: ImageSource,
    *,
    include: Any = None,
    exclude: Any = None,
    quantity: str | None = None,
    curve: str | None = None,
) -> CoverageResult:
    """The area of the pixels whose limit is at most S, for each S.

    Parameters
    ----------
    limit_map
        An image of limits, in which values that are not positive mean no data. A sensmap file or
        result gives all its curves, and a survey's folder its table.
    include, exclude
        Region files or regions that limit which pixels count. `AREA_PROB` and `AREA_TRUE` cannot
        be had from limits alone, so they are then left out.
    quantity
        ``flux``, ``rate`` or ``counts``: which of a sensmap file's maps to take (by default the
        most physical), or what another tool's map holds (by default as its unit or size shows).
    curve
        Keep only this curve, such as ``P10`` or ``PROB``.
    """
    quantity = checked_quantity(quantity)
    regions = [each for given in (include, exclude) for each in _listed(given)]
    inputs = [Path(each) for each in regions if isinstance(each, str | OsPath)]
    meta: dict[str, Any] = {}
    if (whole := own_coverage(limit_map)) is not None:
        whole = whole.by(quantity)
        quantity, unit = str(whole.quantity), whole.unit
        if regions:
            whole = _within(whole, _own_maps(whole), quantity, include, exclude)
    else:
        image = read_image(limit_map, role="limit map")
        name, limits, unit, meta = _one_curve(image, quantity)
        quantity, maps = (
            meta["QUANTITY"],
            {name: SkyPiece(lambda: (limits, image.wcs), header=image.header)},
        )
        files = [split_extension(limit_map)[0]] if image.path else []
        whole = _within(
            Coverage(image.name, {}, {}, inputs=files), maps, quantity, include, exclude
        )
    columns = whole.columns[quantity]
    if curve is not None:
        kept = "S", f"AREA_{curve_among(curve, whole.curves, 'the map')}"
        columns = {name: columns[name] for name in kept}
    coverage = replace(
        whole,
        columns={quantity: columns},
        units={quantity: unit},
        limit_images=lambda _: (),
        find_response=lambda: None,
    )
    table = coverage[quantity].copy()
    table.meta = {"QUANTITY": quantity} | meta | coverage.keywords()
    curves = ", ".join(table.colnames[1:])
    lines = [f"{coverage.area_deg2:.6g} deg² in all; {curves} against {quantity.lower()}"]
    text = "\n".join([*lines, *coverage.cautions()])
    return CoverageResult("COVERAGE", table, text, (*inputs, *whole.inputs), coverage)


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _own_maps(coverage: Coverage) -> dict[str, SkyPiece]:
    maps = {curve: coverage.limit_maps(curve) for curve in coverage.curves}
    if {len(pieces) for pieces in maps.values()} - {0} != {1}:
        raise SensmapError(
            f"{coverage.name}: holds no single map for a region to apply to; "
            "give a survey's regions to sensmap survey"
        )
    return {curve: pieces[0] for curve, pieces in maps.items() if pieces}


def _one_curve(image: SkyImage, quantity: str | None) -> tuple[str, NDArray, str, dict[str, Any]]:
    """The name of an image's curve, its limits in sensmap's unit, that unit, and a table's meta."""
    name, meta = "MEAN", {"MEANING": "pixels whose limit is at most S"}
    if ours := _OUR_MAP.fullmatch(str(image.header.get("EXTNAME", ""))):
        if quantity not in (None, ours[1]):
            raise SensmapError(f"{image.name}: holds {ours[1]}, not {quantity}")
        quantity, name, meta = ours[1], ours[2], {}
    declared = image.header.get("BUNIT")
    limits, shown, unit = standard_amplitudes(image.data, declared, image.name, quantity)
    quantity = shown or _quantity_by_size(limits)
    return name, limits, unit or STANDARD[quantity], {"QUANTITY": quantity, **meta}


def _quantity_by_size(limits: NDArray) -> str:
    """Maps seldom name their unit, but fluxes, rates and counts lie many decades apart."""
    faintest = np.min(limits, where=limits > 0, initial=limits.dtype.type(1))
    return "FLUX" if faintest < 1e-9 else "RATE" if faintest < 1 else "COUNTS"


def _within(
    whole: Coverage, maps: dict[str, SkyPiece], quantity: str, include: Any, exclude: Any
) -> Coverage:
    """The areas and the footprint of the pixels that the regions leave."""
    from sensmap.coverage.tables import coverage_table
    from sensmap.sky.pixel_areas import pixel_areas
    from sensmap.sky.regions import region_mask

    piece = next(iter(maps.values()))
    first, wcs = piece.load()
    mask = region_mask(include, exclude, wcs, first.shape, piece.header)
    limits = {name: piece.load()[0] for name, piece in maps.items()}
    limits = limits if mask is None else {name: np.where(mask, v, 0) for name, v in limits.items()}
    try:
        columns = coverage_table(limits, pixel_areas(wcs, first.shape), None)
    except SensmapError as error:
        where = "" if mask is None else " in the region"
        raise SensmapError(f"{whole.name}: {error}{where}") from None
    counted = SkyPiece(lambda: (next(iter(limits.values())), wcs))
    footprint = Footprint([counted]) if wcs.has_celestial else None
    return replace(whole, columns={quantity: columns}, footprint=footprint)
