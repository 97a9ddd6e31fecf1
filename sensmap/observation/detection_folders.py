"""The folder that `sensmap detect` writes, as the options that map it."""

import json
import os
from pathlib import Path
from typing import Any

from sensmap.errors import SensmapError
from sensmap.io.outputs import FORMAT_VERSION
from sensmap.observation.requests import as_list

KIND = "DETECT"
SETTINGS, SOURCES = "detect.json", "sources.fits"
#: The options that name one of the folder's images.
IMAGES = ("background", "exposure", "counts")
#: Stands for a PSF that was no file and no formula.
IN_MEMORY = "in memory"


def image_name(role: str, number: int) -> str:
    """The file of image `number`, counted from 1."""
    return f"{role}_{number}.fits"


def is_detection_folder(folder: Any) -> bool:
    return isinstance(folder, str | os.PathLike) and Path(folder, SETTINGS).expanduser().is_file()


def read_detection_folder(folder: Any) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The options of each image, and those of the whole fit."""
    path = Path(folder, SETTINGS).expanduser().absolute()
    try:
        settings = json.loads(path.read_text(encoding="utf-8"))
        version, images, shared = (settings[key] for key in ("SMFORMAT", "images", "options"))
    except (OSError, ValueError, KeyError, TypeError):
        raise SensmapError(f"{path}: is damaged; run `sensmap detect` again") from None
    if version != FORMAT_VERSION:
        raise SensmapError(f"{path}: has format {version}, which needs a newer sensmap")
    return [
        {role: str(path.with_name(image_name(role, number))) for role in IMAGES} | image
        for number, image in enumerate(images, start=1)
    ], shared


def expand_detection_folder(background: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Replace such a folder by its backgrounds and its settings, which `options` override."""
    given = as_list(background)
    if not any(map(is_detection_folder, given)):
        return background, options
    chosen = {key: value for key, value in options.items() if value is not None}
    if len(given) > 1 or chosen.keys() & {"exposure", "select", "sky_background"}:
        raise SensmapError(
            f"{next(filter(is_detection_folder, given))}: a folder of `sensmap detect` is one "
            "whole fit, with its own exposures; for several, use `sensmap survey`"
        )
    images, shared = read_detection_folder(given[0])
    own = {key: [image[key] for image in images] for key in images[0]} | shared
    if "spectrum" in chosen:
        own.pop("ecf", None)
    if "sources" in chosen:
        own.pop("counts")
    if chosen.get("method", "psf-fit") != "psf-fit":
        own.pop("detml", None)
    own |= chosen
    if any(psf is not None and str(psf) == IN_MEMORY for psf in as_list(own.get("psf"))):
        raise SensmapError(f"{given[0]}: was searched with a PSF in memory; give it again as psf")
    return own.pop("background"), own
