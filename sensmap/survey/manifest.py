"""Which files make up each pointing: from a manifest, or from a folder of pipeline folders."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.errors import SensmapError
from sensmap.io.cells import MISSING, name_key
from sensmap.io.fitsfiles import split_extension
from sensmap.io.tables import TableSource, column, find_column, numbers, read_table, source_name
from sensmap.missions.folders import (
    PipelineImage,
    is_pipeline_folder,
    is_product_subfolder,
    scan_folder,
    scan_observations,
)
from sensmap.missions.registry import mission_of, parse_product
from sensmap.observation.detection_folders import is_detection_folder, read_detection_folder
from sensmap.observation.map_options import NO_SOURCES

#: The columns of a manifest, each with the other names that it may go by.
COLUMNS = {
    "pointing": ("obs_id", "obsid"),
    "background": ("bkg", "backgrounds", "background_map", "bkgmap"),
    "exposure": ("exp", "exposures", "exposure_map", "expmap"),
    "mask": ("masks", "mask_file", "detection_mask", "detmask"),
    "ecf": ("ecfs",),
    "sky_background": (),
    "instrument": (),
    "band": (),
    "psf": (),
    "counts": (),
    "sources": (),
}
_IMAGES = ("background", "exposure", "mask", "counts")
#: The columns of numbers, and their units.
_NUMBERS = {"ecf": "1e11 count cm2 erg-1", "sky_background": "count s-1 arcmin-2"}
# Words of the options that no column sets. Another column with one of them is surely meant to.
_SETTINGS = (
    *("detml", "mlmin", "likemin", "threshold", "ecut", "cutrad", "calibration", "percentile"),
    *("completeness", "method", "eef", "extent", "spectrum", "gamma", "nh", "axis", "region"),
    *("include", "exclude", "select", "overlap", "camera", "filter", "emin", "emax", "prior"),
)
# Marks a row that was found in a folder, and not listed.
_FOUND = "found"
_PROFILE = re.compile(r"(?i)\s*(king|gaussian)\s*:")


@dataclass(frozen=True)
class Listing:
    """A pointing as it was listed: keywords of `load_setup`, or what is wrong with the entry.

    Each keyword has a list with a value for each image, but `sources` has one value.
    `counts_by_default` says that a folder brought the counts images, unasked.
    """

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None
    counts_by_default: bool = False


def list_pointings(
    source: TableSource, select: Any = None, *, for_counts: bool = False
) -> list[Listing]:
    """The pointings of a manifest or a folder, in the order given. No image is opened.

    `for_counts` lets a row have counts and no background. Its counts then stand for both.
    """
    if isinstance(source, Table):
        return _from_table(source, Path(), "the manifest", select, for_counts)
    path = Path(source).expanduser()
    if path.is_dir():
        return _from_folder(path, select)
    names = [name for key, others in COLUMNS.items() for name in (key, *others)]
    words = [name for key in COLUMNS.keys() - _NUMBERS.keys() for name in (key, *COLUMNS[key])]
    table = read_table(path, expect=names, text=words)
    return _from_table(table, path.parent, source_name(source), select, for_counts)


def merged_options(settings: dict[str, Any], columns: dict[str, Any]) -> dict[str, Any]:
    """A manifest's cells go before the settings, which fill those that are empty."""
    merged = dict(settings)
    for key, cells in columns.items():
        if not isinstance(cells, list):
            merged[key] = cells
            continue
        given = settings[key] if isinstance(settings.get(key), list) else [settings.get(key)]
        given = given if len(given) == len(cells) else given * len(cells) if len(given) == 1 else []
        pairs = zip_longest(cells, given)
        merged[key] = [fallback if cell is None else cell for cell, fallback in pairs]
    return merged


def _from_table(
    table: Table, folder: Path, name: str, select: Any, for_counts: bool
) -> list[Listing]:
    _refuse_unknown_settings(table, name)
    present = [key for key, others in COLUMNS.items() if find_column(table, key, *others)]
    needed = "counts" if for_counts and "background" not in present else "background"
    keys = dict.fromkeys(["pointing", needed, *present])
    cells = {key: _cells(table, key, folder, name) for key in keys}
    if for_counts and "counts" in cells:
        pairs = zip_longest(cells.get("background", ()), cells["counts"])
        cells["background"] = [background or counts for background, counts in pairs]
        cells["counts"] = [None if _is_folder(path) else path for path in cells["counts"]]
    rows = defaultdict(list)
    for number, values in enumerate(zip(*cells.values(), strict=True), start=1):
        row = dict(zip(cells, values, strict=True))
        if all(value is None for value in values):
            continue
        if row["pointing"] is None:
            raise SensmapError(f"{name}: row {number} names no pointing; every row needs one")
        rows[row.pop("pointing")].append(row)
    if not rows:
        raise SensmapError(f"{name}: lists no pointing")
    _refuse_near_names(list(rows), name)
    if not any(_is_folder(path) for path in cells["background"]):
        column(table, "exposure", *COLUMNS["exposure"], source=name)
        if select:
            raise SensmapError(f"{name}: lists files, but --select chooses in pipeline folders")
    return [_from_rows(pointing, its_rows, select) for pointing, its_rows in rows.items()]


def _refuse_unknown_settings(table: Table, manifest: str) -> None:
    """Other columns may hold notes, but one that looks like a setting must not pass unheeded."""
    names = [name for key, others in COLUMNS.items() for name in (key, *others)]
    known = {find_column(table, name) for name in names}
    hints = {name.replace("_", ""): name for name in (*names, *_SETTINGS)}
    for own in (own for own in table.colnames if own not in known):
        words = re.findall("[a-z]+", name_key(own))
        if not words or words[0] in ("note", "notes", "comment", "comments"):
            continue
        spellings = ("".join(words), *words)
        near = [hints[n] for word in spellings for n in get_close_matches(word, hints, 1, 0.84)]
        if near and not {near[0], *words} & {"pointing", *COLUMNS["pointing"]}:
            raise SensmapError(
                f"{manifest}: column {own!r} looks like a setting, but a manifest has only "
                f"{', '.join(COLUMNS)}; use one of those or an option, or rename it note_{own}"
            )


def _cells(table: Table, key: str, folder: Path, name: str) -> list[Any]:
    """A column, with None for empty cells and with paths made absolute."""
    if key in _NUMBERS:
        values = numbers(table, key, *COLUMNS[key], source=name, unit=_NUMBERS[key]).tolist()
        return [None if np.isnan(value) else value for value in values]
    given = column(table, key, *COLUMNS[key], source=name)
    texts = [str(cell).strip() for cell in np.ma.filled(given.astype(str), "")]
    if key == "pointing":  # A field may well be called NA.
        return [" ".join(text.split()) or None for text in texts]
    empty = set(MISSING) - {NO_SOURCES} if key == "sources" else MISSING
    return [None if text.lower() in empty else _resolved(key, text, folder) for text in texts]


def _resolved(key: str, text: str, folder: Path) -> str:
    is_word = _PROFILE.match(text) or (key == "sources" and text.lower() == NO_SOURCES)
    if key not in (*_IMAGES, "psf", "sources") or is_word:
        return text
    spellings = [text, text.replace("\\", "/")]
    paths = [folder.absolute() / os.path.expanduser(each) for each in spellings]  # noqa: PTH111
    found = (path for path in paths if os.path.exists(split_extension(path)[0]))  # noqa: PTH110
    return str(next(found, paths[0]))


def _refuse_near_names(pointings: list[str], manifest: str) -> None:
    """A slip of the keyboard, or a spreadsheet's dropped zero, would split a joint fit."""
    seen: dict[str, str] = {}
    for name in pointings:
        other = seen.setdefault(
            unicodedata.normalize("NFKC", name).casefold().lstrip("0").rstrip(".,;"), name
        )
        if other != name:
            raise SensmapError(
                f"{manifest}: {other!r} and {name!r} may be one pointing or two; "
                "spell them alike, or name them apart"
            )


def _is_folder(path: str | None) -> bool:
    return path is not None and os.path.isdir(path)  # noqa: PTH112


def _from_rows(name: str, rows: list[dict[str, Any]], select: Any) -> Listing:
    by_default = all(_is_folder(row["background"]) or row.get(_FOUND) for row in rows)
    by_default &= not any(row.get("counts") and not row.get(_FOUND) for row in rows)
    try:
        rows = [image for row in rows for image in _images_of(row, select)]
    except SensmapError as error:
        return Listing(name, fault=str(error))
    for key in ("background", "exposure"):
        if not all(row.get(key) for row in rows):
            return Listing(name, fault=f"an image has no {key} map")
    keys = dict.fromkeys(key for row in rows for key, value in row.items() if value is not None)
    options: dict[str, Any] = {key: [row.get(key) for row in rows] for key in keys if key != _FOUND}
    if None in options.get("counts", ()):
        if not by_default:
            return Listing(name, fault="only some of its images have a counts image")
        del options["counts"]
    if sources := set(filter(None, options.pop("sources", ()))):
        if len(sources) > 1:
            return Listing(name, fault="its rows name different source lists; give one")
        options["sources"] = sources.pop()
    return Listing(name, options, counts_by_default=by_default)


def _images_of(row: dict[str, Any], select: Any) -> list[dict[str, Any]]:
    """The row itself, or a row for each image of the pipeline folder that it names."""
    if not _is_folder(row["background"]):
        return [row]
    if is_detection_folder(row["background"]):
        given = {k: v for k, v in row.items() if v is not None and k != "background"}
        return [image | given for image in read_detection_folder(row["background"])[0]]
    images = scan_folder(row["background"], select)
    if (
        row.get("exposure")
        or row.get("mask")
        or (len(images) > 1 and (row.get("ecf") or row.get("counts")))
    ):
        raise SensmapError(
            f"{row['background']}: a pipeline folder brings its own exposures, masks and ECFs"
        )
    return [row | _paths(image) | {k: row[k] for k in ["counts"] if row.get(k)} for image in images]


def _paths(image: Any) -> dict[str, str | None]:
    return {key: getattr(image, key) and str(getattr(image, key).absolute()) for key in _IMAGES}


def _from_folder(folder: Path, select: Any) -> list[Listing]:
    if is_detection_folder(folder):
        return _of_observation(folder.absolute(), select)
    listings = _listings_in(folder, select)
    if not listings:
        raise SensmapError(f"{folder}: holds no pipeline folder; for other files, give a manifest")
    name, times = Counter(listing.name for listing in listings).most_common(1)[0]
    if times > 1:
        raise SensmapError(f"{folder}: pointing {name} is there twice, in two folders or loose")
    return listings


def _listings_in(folder: Path, select: Any) -> list[Listing]:
    listings = []
    for child in sorted(folder.iterdir()):
        if not child.is_dir() or is_product_subfolder(child):
            continue
        if _is_observation(child):
            listings += _of_observation(child, select)
        elif re.fullmatch(r"\d{3}", child.name):  # An all-sky archive sorts its tiles by position.
            listings += _listings_in(child, select)
    if is_pipeline_folder(folder):
        listings += _by_observation(scan_observations(folder, select), select)
    return listings


def _of_observation(folder: Path, select: Any) -> list[Listing]:
    """An observation goes by its folder's name, and a tile by its own."""
    with suppress(SensmapError):  # It is raised again below, and becomes the listing's fault.
        images = scan_observations(folder, select)
        if mission_of(images[0].camera).has_tiles:
            return _by_observation(images, select)
    name = (
        f"{folder.parent.name}/{folder.name}"
        if len(folder.name) == 3 and folder.parent.name.isdigit()
        else folder.name
    )
    return [_from_rows(name, [{"background": str(folder)}], select)]


def _by_observation(images: list[PipelineImage], select: Any) -> list[Listing]:
    rows = defaultdict(list)
    for image in images:
        rows[image.obs_id].append(_paths(image) | {_FOUND: True})
    return [_from_rows(obs_id, own, select) for obs_id, own in rows.items()]


def _is_observation(folder: Path) -> bool:
    """Whether a folder is meant as one. A failed download must not pass for something else."""
    if re.fullmatch(r"\d{9,10}", folder.name) or is_detection_folder(folder):
        return True
    return any(is_product_subfolder(path) or parse_product(path) for path in folder.iterdir())
