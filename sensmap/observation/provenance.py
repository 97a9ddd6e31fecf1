"""The record of a map's inputs and settings in its primary header, and loading them again."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from astropy.io import fits

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.fitsfiles import open_fits
from sensmap.io.outputs import escape, header_text, read_kind, unescape
from sensmap.maps.methods.base import Card, origin
from sensmap.maps.methods.choice import DEFAULT_METHOD
from sensmap.missions.facts import COUNTS
from sensmap.missions.registry import parse_product
from sensmap.observation.locations import (
    InMemory,
    Location,
    file_state,
    leaves,
    options_from_json,
    options_to_json,
)
from sensmap.observation.map_options import NO_SOURCES, SKY_OPTIONS, Setup, load_setup
from sensmap.observation.moved_inputs import InputFinder, file_digest
from sensmap.observation.records import ImageInputs, InputFile, Observation

#: Stands for the digest of a file that changed between reading it and writing the result.
_UNKNOWN_DIGEST = "unknown"


def provenance_cards(setup: Setup, destination: PathLike | None = None) -> list[fits.Card]:
    """Every setting with its origin, every file with its digest, and the call itself.

    `destination` is where the result will lie, which lets it find inputs that move with it.
    """
    inputs = input_cards(setup.observation, setup.files, setup.options, destination)
    return [_fitting(*card) for card in _setting_cards(setup) if card[1] is not None] + inputs


def input_cards(
    observation: Observation,
    files: dict[Path, tuple[int, int] | None],
    options: dict[str, Any],
    destination: PathLike | None = None,
) -> list[fits.Card]:
    """The part of `provenance_cards` that any result of an observation has."""
    spectrum, scale = observation.spectrum, observation.exposure_scale
    cards: list[Card] = [
        ("DATE", f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}", "UTC"),
        ("SPECTRUM", spectrum and str(spectrum), "photon index, N_H [cm-2]; given"),
        ("EXPSCALE", None if scale == 1 else scale, "factor on background and exposure"),
        ("ECF", observation.total_ecf, "[1e11 count cm2/erg] sum over the images"),
        ("NIMAGES", len(observation.inputs), "images fitted jointly"),
    ]
    for number, image in enumerate(observation.inputs, start=1):
        cards += [(f"{key}{number}", value, text) for key, value, text in _image_cards(image)]
    for number, note in enumerate(observation.notes, start=1):
        cards.append((f"NOTE{number}", header_text(note), "assumption"))
    for number, (path, state) in enumerate(files.items(), start=1):
        digest = file_digest(path) if state and file_state(path) == state else _UNKNOWN_DIGEST
        cards += [(f"FILE{number}", _path_text(path), "input"), (f"SHA{number}", digest, "SHA-256")]
    if destination is not None:
        cards.append(("OUTDIR", _path_text(Path(destination).resolve().parent), "written in"))
    cards.append(("OPTIONS", options_to_json(options), "the call, as JSON"))
    return [_fitting(*card) for card in cards if card[1] is not None]


def reload_setup(result: PathLike) -> Setup:
    """Load again the observation and the settings that a map file was made from.

    Each input is looked for where it was, then at the same place relative to `result`, then
    beside `result`, so a result may move with its inputs or without them.

    Raises
    ------
    SensmapError
        If an input is gone or has changed, or was never a file.
    """
    if (kind := read_kind(result)) != "MAP":
        raise SensmapError(f"{result}: holds a result of kind {kind}, not sensitivity maps")
    with open_fits(Path(result)) as hdus:
        header, is_crowded = hdus[0].header, "CROWDING" in hdus
    if "OPTIONS" not in header:
        raise SensmapError(f"{result}: its header does not record the inputs")
    numbers = takewhile(lambda number: f"FILE{number}" in header, count(1))
    recorded = {Path(unescape(header[f"FILE{n}"])): header[f"SHA{n}"] for n in numbers}
    folder = Path(result).resolve().parent
    old_folder = Path(unescape(header["OUTDIR"])) if "OUTDIR" in header else folder
    finder = InputFinder(folder, old_folder, recorded)
    try:
        options = options_from_json(header["OPTIONS"], finder.find)
    except SensmapError as error:
        raise SensmapError(f"{result}: {error}") from None
    for name, value in options.items():
        if any(isinstance(leaf, InMemory) for leaf in leaves(value)):
            raise SensmapError(
                f"{result}: its {name} was an object in memory, which cannot be read again; "
                "make the map from files"
            )
    if not is_crowded and not options.keys() & SKY_OPTIONS:
        # Such as a map of release 0.1. Any counts images in its folder had no part in it.
        options["sources"] = NO_SOURCES
        recorded = {path: digest for path, digest in recorded.items() if not _is_counts(path)}
    # A built-in profile or the lack of an ECF is as the map had it, whatever is built in now.
    if str(header.get("PSF1")).startswith("king:") and header["NIMAGES"] == 1:
        options.setdefault("psf", header["PSF1"])
    setup = load_setup(**options)
    if "ECF" not in header:
        setup = replace(setup, observation=replace(setup.observation, total_ecf=None))
    if sorted(set(map(finder.digest, setup.files))) != sorted(set(recorded.values())):
        raise SensmapError(f"{result}: its input folder now holds other maps than it was made from")
    return setup


def _is_counts(path: Path) -> bool:
    product = parse_product(path)
    return product is not None and product.kind == COUNTS


def _setting_cards(setup: Setup) -> list[Card]:
    observation, method, options = setup.observation, setup.method, setup.options
    cards: list[Card] = [
        ("METHOD", method.name, origin(method.name == DEFAULT_METHOD)),
        ("CURVES", " ".join(curve.name for curve in setup.curves), ""),
        *method.cards(),
        *method.field_cards(observation.field, observation.ecut_fraction),
    ]
    for name in ("include", "exclude"):
        regions = [leaf for leaf in leaves(options.get(name)) if leaf is not None]
        names = [escape(str(r.path)) if isinstance(r, Location) else "in memory" for r in regions]
        cards.append((name.upper(), ", ".join(names) or None, "regions"))
    return cards


def _image_cards(image: ImageInputs) -> list[Card]:
    def name(file: InputFile | None) -> str | None:
        return escape(file.spec or "in memory") if file else None

    def text(value: object) -> str | None:
        return None if value is None else header_text(str(value))

    ra, dec = image.axis or (None, None)
    origins = "; ".join(f"{setting}: {origin}" for setting, origin in image.origins.items())
    return [
        ("BKG", name(image.background), "background"),
        ("EXP", name(image.exposure), "exposure"),
        ("MASK", name(image.mask), "mask"),
        ("OBSID", text(image.obs_id), "observation"),
        ("CAM", text(image.camera), "camera"),
        ("BAND", text(image.band), "number, or LO:HI in keV"),
        ("FILT", text(image.filter), "filter"),
        ("ECF", image.ecf, "[1e11 count cm2/erg] with the band's share"),
        ("PSF", text(image.psf), "PSF"),
        ("AXRA", ra, "[deg] optical axis"),
        ("AXDEC", dec, "[deg] optical axis"),
        ("SKY", image.sky_background, "[count/s/arcmin2] added sky background"),
        ("FROM", header_text(origins), "origins"),
    ]


def _path_text(path: Path) -> str:
    """A path that survives a header, which drops blanks and `&` at the end of a string."""
    text = escape(str(path))
    return text[:-1] + f"\\x{ord(text[-1]):02x}" if text.endswith((" ", "&")) else text


def _fitting(keyword: str, value: Any, comment: str) -> fits.Card:
    """A card without its comment where that would be cut short, of which astropy warns."""
    width = len(value) + value.count("'") + 2 if isinstance(value, str) else 24
    return fits.Card(keyword, value, comment if max(width, 20) + len(comment) <= 67 else "")
