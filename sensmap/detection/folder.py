"""Writing a search's images and list as a folder that the other commands take."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.io.atomic import PathLike, atomic_write, check_output
from sensmap.io.hdus import frame_header, observation_cards
from sensmap.io.outputs import stamp, stamped_primary, table_hdu, write_fits
from sensmap.observation.detection_folders import (
    IMAGES,
    IN_MEMORY,
    KIND,
    SETTINGS,
    SOURCES,
    image_name,
)
from sensmap.observation.locations import InMemory, Location
from sensmap.observation.records import Observation
from sensmap.observation.requests import as_list

IMAGE_KIND = "DETIMAGE"
#: The images that are written for each image of the fit.
ROLES = (*IMAGES, "model")


def check_folder(
    folder: PathLike, images: int, *, overwrite: bool, inputs: Iterable[PathLike]
) -> list[Path]:
    """The files of a folder of so many `images`, if all of them may be written."""
    names = [image_name(role, number + 1) for number in range(images) for role in ROLES]
    paths = [Path(folder, name) for name in (SETTINGS, SOURCES, *names)]
    if not Path(folder).is_dir():
        check_output(folder, overwrite=False)
        return paths
    return [check_output(path, overwrite=overwrite, inputs=inputs) for path in paths]


def write_folder(
    paths: list[Path],
    table: Table,
    planes: Mapping[str, list[NDArray]],
    headers: list[fits.Header],
    observation: Observation,
    options: Mapping[str, Any],
) -> None:
    """Write the `paths` of `check_folder`, all or none. `options` are those of the search."""
    # Loading multiplies an exposure in cm² s by the number of images that see each band.
    bands = {image.band for image in observation.inputs}
    scale = 1 if observation.exposure_unit == "s" else len(bands) / len(headers)
    exposures = [np.asarray(i.exposure, np.float32) * scale for i in observation.field.images]
    counts = [plane.astype(np.int32) for plane in planes["counts"]]
    planes = {**planes, "exposure": exposures, "counts": counts}
    settings = json.dumps(stamp(KIND) | _settings(observation, options), indent=1, default=_text)
    writers: list[Callable[[Path], object]] = [
        lambda path: path.write_text(settings + "\n", encoding="utf-8"),
        lambda path: write_fits(
            fits.HDUList([stamped_primary(KIND), table_hdu(table, "SOURCES")]), path
        ),
    ]
    for number, source in enumerate(headers):
        for role in ROLES:
            header = frame_header(observation.wcs, observation.header)
            header.extend(observation_cards(source))
            header.update(stamp(IMAGE_KIND), CONTENT=role.upper())
            header["BUNIT"] = observation.exposure_unit if role == "exposure" else "count"
            hdus = fits.HDUList([fits.PrimaryHDU(planes[role][number], header)])
            writers.append(lambda path, hdus=hdus: write_fits(hdus, path))  # type: ignore[misc]
    paths[0].parent.mkdir(exist_ok=True)
    # The settings go in place last, so that a folder that has them is whole.
    with ExitStack() as pending:
        for path, write in zip(paths, writers, strict=True):
            write(pending.enter_context(atomic_write(path)))


def _settings(observation: Observation, options: Mapping[str, Any]) -> dict[str, Any]:
    """What the headers of the folder's images do not say."""
    inputs = observation.inputs
    each: dict[str, list] = {
        "band": [image.band and str(image.band) for image in inputs],
        "ecf": [image.ecf for image in inputs],
        "optical_axis": [image.axis if "optical_axis" in options else None for image in inputs],
    }
    for name in ("psf", "instrument"):
        given = as_list(options.get(name)) or [None]
        each[name] = given * (len(inputs) // len(given))
    each = {name: values for name, values in each.items() if any(values)}
    return {
        "images": [{name: each[name][number] for name in each} for number in range(len(inputs))],
        "options": {key: options[key] for key in ("detml", "ecut", "spectrum") if key in options},
    }


def _text(value: Location | InMemory) -> str:
    return f"{value.path}{value.suffix}" if isinstance(value, Location) else IN_MEMORY
