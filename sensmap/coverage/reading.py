"""A coverage from a result, from one of our files, or from another tool's table."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.coverage import crowded
from sensmap.coverage.area_tables import area_columns, table_quantity, table_unit
from sensmap.coverage.coverage import (
    PLAIN,
    UNNAMED,
    Coverage,
    Energies,
    FittedImage,
    band_union,
    threshold_cards,
    uncalibrated_share,
)
from sensmap.coverage.extent_grid import EXTENSION, ExtentGrid
from sensmap.coverage.footprint import Footprint, Outline, SkyPiece, read_outlines
from sensmap.coverage.hdus import QUANTITIES
from sensmap.coverage.response import ResponseMatrix
from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import open_fits
from sensmap.io.images import read_image
from sensmap.io.outputs import read_kind, unescape
from sensmap.io.tables import read_table, source_name
from sensmap.missions.bands import parse_band
from sensmap.sky.caps import Cap
from sensmap.sky.frames import wcs_from_keywords, wcs_keywords
from sensmap.sky.regrid import Grid

__all__ = ["PLAIN", "Coverage"]

#: A result, a `Coverage`, a path, a survey's folder, a table or an HDUList.
CoverageSource: TypeAlias = Any
#: In a survey's folder.
COVERAGE, RECORD, MOSAICS = "coverage.fits", "inputs.json", "mosaics"
MOSAIC_NAMES = "[0-9][0-9][0-9][0-9]*_*.fits"


def read_coverage(
    source: CoverageSource, quantity: str | None = None, likely: str | None = None
) -> Coverage:
    """The coverage by `quantity`; else by `likely`, if it has that; else by the most physical."""
    quantity = checked_quantity(quantity)
    coverage = own_coverage(source)
    if coverage is None:
        coverage = _from_table(source, quantity)
    return coverage.by(quantity or (likely if likely in coverage.columns else coverage.chosen))


def own_coverage(source: CoverageSource) -> Coverage | None:
    """The coverage of a map, a survey or a whole FITS file of ours. None for anything else."""
    source = getattr(source, "coverage", source)
    if isinstance(source, fits.HDUList) and _is_whole_result(source):
        return _from_hdus(source, None)
    if not isinstance(source, str | PathLike):
        return source if isinstance(source, Coverage) else None
    path = Path(source, COVERAGE) if Path(source).is_dir() else Path(source)
    if Path(source).is_dir() and not path.exists():
        raise SensmapError(
            f"{source}: is no finished survey, as it has no {COVERAGE}; for a pipeline or detect "
            "folder, give the file that make-sensmap makes of it"
        )
    if Path(source).is_dir() or _is_ours(path):
        read_kind(path)
        with open_fits(path) as hdus:
            return _from_hdus(hdus, path)
    return None


def checked_quantity(quantity: str | None) -> str | None:
    """``FLUX``, ``RATE``, ``COUNTS`` or None, from a user's spelling."""
    if quantity is not None and quantity.upper() not in QUANTITIES:
        raise SensmapError(f"quantity must be flux, rate or counts; got {quantity!r}")
    return quantity and quantity.upper()


def quantity_in(hdus: fits.HDUList, wanted: str | None, name: str) -> str:
    """The quantity asked for, or else the most physical, among a file's coverage tables."""
    return wanted or _quantities(hdus, name)[-1]


def mosaic_images(paths: Sequence[Path]) -> Callable[[str], list[SkyPiece]]:
    """`Coverage.limit_images` for a survey's mosaics."""

    @cache
    def pieces(extension: str) -> list[SkyPiece]:
        found = []
        for path in paths:
            if not path.exists():
                return []
            with open_fits(path) as hdus:
                if extension not in hdus:
                    return []
                hdu = hdus[extension]
                grid = Grid(wcs_from_keywords(wcs_keywords(hdu.header)), hdu.shape)
            cap = Cap.of_pixels(grid, np.broadcast_to(True, grid.shape))
            found.append(SkyPiece(partial(_load, f"{path}[{extension}]"), cap))
        return found

    return pieces


def _is_ours(path: Path) -> bool:
    try:
        with open_fits(path) as hdus:
            return _is_whole_result(hdus)
    except SensmapError:
        return False


def _is_whole_result(hdus: fits.HDUList) -> bool:
    """One map that was saved on its own, with its header, still has our stamp."""
    return "SMKIND" in hdus[0].header and hdus[0].name.partition("_")[0] not in QUANTITIES


def _quantities(hdus: fits.HDUList, name: str) -> list[str]:
    if present := [quantity for quantity in QUANTITIES if f"COVERAGE_{quantity}" in hdus]:
        return present
    raise SensmapError(f"{name}: has no coverage table")


def _load(image: Any) -> tuple[NDArray, WCS]:
    found = read_image(image, role="limit map")
    return found.data, found.wcs


def _from_table(source: Any, quantity: str | None) -> Coverage:
    table, name = read_table(source), source_name(source, "the coverage")
    found = table_quantity(table)
    if quantity and found and found != quantity:
        raise SensmapError(f"{name}: its areas go by {found}, not by {quantity}")
    key = found or quantity or UNNAMED
    columns, units = {key: area_columns(table, name)}, {key: table_unit(table)}
    inputs = [Path(source)] if isinstance(source, str | PathLike) else []
    return Coverage(name, columns, units, inputs=inputs, **_recorded(table.meta))


def recorded_band(keywords: Mapping[str, Any]) -> Energies | None:
    """The energies that a header or a table's meta records."""
    band: Energies | None = _recorded(keywords)["band"]
    return band


def _recorded(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Coverage` that a header or a table's meta gives."""
    images = []
    for number in range(1, keywords.get("NIMAGES", 0) + 1):
        camera, band = keywords.get(f"CAM{number}"), keywords.get(f"BAND{number}")
        ends = None if band is None else (parse_band(band).low, parse_band(band).high)
        images.append(FittedImage(camera and unescape(camera), ends))
    ranges = re.findall(r"([\d.]+)-([\d.]+)", str(keywords.get("ENERGIES", "")))
    bands = [(float(low), float(high)) for low, high in ranges]
    return {
        "detml": keywords.get("DETML"),
        "method": keywords.get("METHOD"),
        "threshold": threshold_cards(keywords),
        "images": tuple(images),
        "band": band_union(bands or (image.band for image in images)),
        "uncalibrated": keywords.get("UNCALIB", 0.0),
        "trials": keywords.get("TRIALS"),
    }


def _from_hdus(hdus: fits.HDUList, path: Path | None) -> Coverage:
    name = str(path or "the coverage")
    tables = {quantity: hdus[f"COVERAGE_{quantity}"] for quantity in _quantities(hdus, name)}
    columns = {
        quantity: {key: np.array(table.data[key], float) for key in table.columns.names}
        for quantity, table in tables.items()
    }
    units = {quantity: table.columns["S"].unit for quantity, table in tables.items()}
    response = _response(hdus["RESPONSE"].data) if "RESPONSE" in hdus else None
    fields: dict[str, Any] = _recorded(hdus[0].header) | {"inputs": [path] if path else []}
    if (mean := f"{list(tables)[-1]}_MEAN") in hdus:
        fields |= _of_map(hdus, path, mean)
    elif hdus[0].header["SMKIND"] == "SURVEY":
        fields |= _of_survey(hdus, path.parent if path and path.name == COVERAGE else None)
    fields["is_simulated"] = hdus[0].header["SMKIND"] == "SIMULATION"
    if crowded.EXTENSION in hdus:
        hdu = hdus[crowded.EXTENSION]
        fields["sky"] = crowded.CrowdedSky.from_hdu(hdu, _response(hdu.data))
    if EXTENSION in hdus:
        fields["extent_grid"] = ExtentGrid.from_hdu(hdus[EXTENSION])
    if "FOOTPRINT" in hdus:
        fields["footprint"] = Footprint(read_outlines(hdus["FOOTPRINT"]))
    return Coverage(name, columns, units, find_response=lambda: response, **fields)


def _response(data: fits.FITS_rec) -> ResponseMatrix:
    edges = np.append(data["S_FIT_LO"][0], data["S_FIT_HI"][0, -1])
    return ResponseMatrix(
        *(np.array(each, float) for each in (data["S_TRUE"], edges, data["AREA"]))
    )


def _of_map(hdus: fits.HDUList, path: Path | None, mean: str) -> dict[str, Any]:
    def piece(hdu: Any) -> SkyPiece:
        image = f"{path}[{hdu.name}]" if path else hdu
        return SkyPiece(cache(partial(_load, image)), header=hdu.header)

    pieces = {hdu.name: [piece(hdu)] for hdu in hdus}
    flags = hdus["FLAGS"].data if "FLAGS" in hdus else None
    on_sky = _load(hdus[mean])[1].has_celestial
    return {
        "limit_images": lambda extension: pieces.get(extension, ()),
        "footprint": Footprint(pieces[mean]) if on_sky else None,
        "uncalibrated": uncalibrated_share(flags, hdus[mean].data),
    }


def _of_survey(hdus: fits.HDUList, folder: Path | None) -> dict[str, Any]:
    """Its mosaics, and what a file without `FOOTPRINT` and `UNCALIB` keeps elsewhere."""
    rows, fields = hdus["POINTINGS"].data, dict[str, Any]()
    if folder is not None:
        paths = sorted(filter(_is_ours, (folder / MOSAICS).glob(MOSAIC_NAMES)))
        numbers = {int(re.split(r"\D", path.name)[0]) for path in paths}
        if numbers >= set(rows["MOSAIC"][rows["AREA"] > 0].tolist()):
            fields["limit_images"] = mosaic_images(paths)
    if "FOOTPRINT" in hdus:
        return fields
    found = (re.search(r"(\d+)% of its pixels are outside", text) for text in rows["PROBLEMS"])
    shares = [int(match[1]) / 100 if match else 0 for match in found]
    fields["uncalibrated"] = float(np.average(shares, weights=rows["AREA"]))
    if folder is not None and (folder / RECORD).exists():
        return fields | _of_record(folder / RECORD)
    if "OVERVIEW_MEAN" in hdus:
        overview = _load(hdus["OVERVIEW_MEAN"])
        fields["footprint"] = Footprint([SkyPiece(lambda: overview)])
    return fields


def _of_record(path: Path) -> dict[str, Any]:
    try:
        pointings = json.loads(path.read_bytes())["pointings"]
        outlines = [
            Outline(
                p["keywords"],
                tuple(p["shape"]),
                Cap(*p["cap"]),
                (p["packed_usable"], p["packed_regions"]),
            )
            for p in pointings
        ]
        pairs = [(image["camera"], image["band"]) for p in pointings for image in p["images"]]
    except (OSError, ValueError, KeyError, TypeError):
        raise SensmapError(f"{path}: is missing or damaged") from None
    images = dict.fromkeys(FittedImage(camera, band and tuple(band)) for camera, band in pairs)
    return {"footprint": Footprint(outlines), "images": tuple(images)}
