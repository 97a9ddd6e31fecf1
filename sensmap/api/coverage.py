"""An area curve from any limit map, ours or another tool's."""

import re
from dataclasses import dataclass
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.api.table_result import TableResult
from sensmap.coverage import two_columns
from sensmap.coverage.hdus import amplitude_unit, area_table, coverage_hdu
from sensmap.coverage.reading import checked_quantity, curve_among, is_ours, quantity_in
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, check_output
from sensmap.io.fitsfiles import open_fits, split_extension
from sensmap.io.images import ImageSource, SkyImage, read_image
from sensmap.io.outputs import (
    read_kind,
    stamped_primary,
    table_format,
    write_hdulist,
    write_table,
)

_OUR_MAP = re.compile(r"(COUNTS|RATE|FLUX)_(\w+)")
_BY_UNIT = {"erg": "FLUX", r"/ ?s|s\W*-1": "RATE", r"^(count|ct)s?$": "COUNTS"}


@dataclass(frozen=True, eq=False, repr=False)
class CoverageResult(TableResult):
    """Sky area against amplitude.

    Attributes
    ----------
    table
        `S`, and an `AREA_<curve>` in deg² for each curve. Its meta has the `QUANTITY` of `S`.
    unit
        The FITS unit of `S`.
    """

    unit: str

    @property
    def area_deg2(self) -> float:
        return _full_area(self.table)

    def write(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write FITS, ECSV or CSV; or, to ``.txt`` or ``.dat``, log₁₀ S and the first curve."""
        form = coverage_format(path)
        check_output(path, overwrite=overwrite, inputs=self.inputs)
        if form == "text":
            two_columns.write_two_columns(self.table, self.unit, path)
        elif form == "fits":
            columns = {name: np.asarray(self.table[name]) for name in self.table.colnames}
            hdu = coverage_hdu(columns, self.table.meta["QUANTITY"], self.unit)
            write_hdulist(fits.HDUList([stamped_primary("COVERAGE", self.table.meta), hdu]), path)
        else:
            write_table(self.table, path, "COVERAGE")


def coverage_format(path: PathLike) -> str:
    """``"text"``, ``"fits"``, ``"ecsv"`` or ``"csv"``, by the suffix."""
    try:
        return "text" if Path(path).suffix.lower() in two_columns.SUFFIXES else table_format(path)
    except SensmapError as error:
        raise SensmapError(f"{error}; or in .txt or .dat, for two columns") from None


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
    quantity, source = checked_quantity(quantity), limit_map
    regions = [each for given in (include, exclude) for each in _listed(given)]
    inputs = [Path(each) for each in regions if isinstance(each, str | OsPath)]
    source = source.to_hdulist() if hasattr(source, "to_hdulist") else source
    if isinstance(source, str | OsPath):
        source = Path(source, "coverage.fits") if Path(source).is_dir() else source
        inputs.append(split_extension(source)[0])

    def build(
        found: Table | dict[str, SkyImage], unit: str, meta: dict[str, Any]
    ) -> CoverageResult:
        columns = found.columns if isinstance(found, Table) else _areas(found, include, exclude)
        table = area_table({name: np.array(columns[name], float) for name in columns}, unit)
        if curve is not None:
            names = [name.removeprefix("AREA_") for name in table.colnames[1:]]
            table = table["S", f"AREA_{curve_among(curve, names, 'the map')}"]
        table.meta = meta
        curves, against = ", ".join(table.colnames[1:]), meta["QUANTITY"].lower()
        text = f"{_full_area(table):.6g} deg² in all; {curves} against {against}"
        return CoverageResult("COVERAGE", table, text, tuple(inputs), unit)

    if isinstance(source, fits.HDUList) and _is_whole_result(source):
        return build(*_own_curves(source, quantity, bool(regions), "the map"))
    own = None
    if isinstance(source, str | OsPath) and is_ours(Path(source)):
        with open_fits(Path(source)) as hdus:
            if _is_whole_result(hdus):
                read_kind(source)
                own = _own_curves(hdus, quantity, bool(regions), str(source))
        if own:
            return build(*own)
    return build(*_one_curve(read_image(source, role="limit map"), quantity))


def _is_whole_result(hdus: fits.HDUList) -> bool:
    """One map that was saved on its own, with its header, still has our stamp."""
    return "SMKIND" in hdus[0].header and not _OUR_MAP.fullmatch(hdus[0].name)


def _full_area(table: Table) -> float:
    return max(float(table[name][-1]) for name in table.colnames[1:])


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _own_curves(
    hdus: fits.HDUList, wanted: str | None, has_regions: bool, name: str
) -> tuple[Table | dict[str, SkyImage], str, dict[str, Any]]:
    """A sensmap file's table as it stands or, for a region, its maps."""
    quantity = quantity_in(hdus, wanted, name)
    table, header = hdus[f"COVERAGE_{quantity}"], hdus[0].header
    meta = {"QUANTITY": quantity} | ({"DETML": header["DETML"]} if "DETML" in header else {})
    if not has_regions:
        return Table(table.data), table.columns["S"].unit, meta
    maps = [hdu for hdu in hdus if hdu.name.startswith(f"{quantity}_")]
    if not maps:
        raise SensmapError(f"{name}: holds no maps for a region to apply to")
    images = {hdu.name.partition("_")[2]: read_image(hdu, role="limit map") for hdu in maps}
    return images, table.columns["S"].unit, meta


def _one_curve(
    image: SkyImage, quantity: str | None
) -> tuple[dict[str, SkyImage], str, dict[str, Any]]:
    unit = str(image.header.get("BUNIT", ""))
    if ours := _OUR_MAP.fullmatch(str(image.header.get("EXTNAME", ""))):
        if quantity not in (None, ours[1]):
            raise SensmapError(f"{image.name}: holds {ours[1]}, not {quantity}")
        return {ours[2]: image}, unit or amplitude_unit(ours[1]), {"QUANTITY": ours[1]}
    named = next((q for sign, q in _BY_UNIT.items() if re.search(sign, unit.lower())), None)
    quantity = quantity or named or _quantity_by_size(image)
    meta = {"QUANTITY": quantity, "MEANING": "pixels whose limit is at most S"}
    # Only a scale factor or photons set a BUNIT apart from the usual unit.
    is_special = named is not None and re.search(r"^\s*\d|ph", unit)
    return {"MEAN": image}, unit if is_special else amplitude_unit(quantity), meta


def _quantity_by_size(image: SkyImage) -> str:
    """Maps seldom name their unit, but fluxes, rates and counts lie many decades apart."""
    faintest = np.min(image.data, where=image.data > 0, initial=image.data.dtype.type(1))
    return "FLUX" if faintest < 1e-9 else "RATE" if faintest < 1 else "COUNTS"


def _areas(images: dict[str, SkyImage], include: Any, exclude: Any) -> dict[str, NDArray]:
    from sensmap.coverage.tables import coverage_table
    from sensmap.sky.pixel_areas import pixel_areas
    from sensmap.sky.regions import region_mask

    first = next(iter(images.values()))
    mask = region_mask(include, exclude, first.wcs, first.shape)
    limits = {
        name: image.data if mask is None else np.where(mask, image.data, 0)
        for name, image in images.items()
    }
    try:
        return coverage_table(limits, pixel_areas(first.wcs, first.shape), None)
    except SensmapError as error:
        raise SensmapError(
            f"{first.name}: {error}{'' if mask is None else ' in the region'}"
        ) from None
