"""Finding the mission of a header, a camera or a file."""

import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path

from astropy.io import fits

import sensmap.missions
from sensmap.errors import SensmapError
from sensmap.missions.base import NO_NAME, Camera, Mission
from sensmap.missions.facts import Product, keyword

_UNKNOWN = Mission()
# Files that have lost their TELESCOP and INSTRUME are read as this camera's mission wrote them.
_USUAL_CAMERA = "pn"


@cache
def all_missions() -> tuple[Mission, ...]:
    """The ``MISSION`` of each module in `sensmap.missions` that has one."""
    names = [found.name for found in pkgutil.iter_modules(sensmap.missions.__path__)]
    modules = [import_module(f"sensmap.missions.{name}") for name in names]
    return tuple(module.MISSION for module in modules if hasattr(module, "MISSION"))


def usual_mission() -> Mission:
    """The one whose conventions fill in for a mission that has none."""
    return mission_of(_USUAL_CAMERA)


def mission_of(camera: str | None) -> Mission:
    """The mission that has a camera of this standard name."""
    owners = (m for m in all_missions() if any(own.name == camera for own in m.cameras))
    return next(owners, _UNKNOWN)


def find_camera(name: str | None) -> Camera:
    """The camera of this standard name. Of an unknown one, only the name is filled in."""
    return next((c for c in mission_of(name).cameras if c.name == name), Camera(name or ""))


def recognise_mission(header: fits.Header, path: Path | None = None) -> Mission:
    """By TELESCOP; without it, by INSTRUME or the file's name."""
    telescope = keyword(header, "TELESCOP").upper()
    if telescope not in NO_NAME:
        return next((m for m in all_missions() if re.fullmatch(m.telescope, telescope)), _UNKNOWN)
    product = parse_product(path) if path else None
    camera = recognise_camera(keyword(header, "INSTRUME")) or (product.camera if product else None)
    return mission_of(camera or _USUAL_CAMERA)


def recognise_camera(text: str) -> str | None:
    """A camera's standard name from any usual spelling (``EPN``, ``M1``, ``mos2``), or None."""
    return next(filter(None, (mission.camera_called(text) for mission in all_missions())), None)


def parse_camera(name: object) -> str:
    """A known camera's name, or any other's TELESCOP and INSTRUME with a blank between."""
    camera, words = recognise_camera(str(name)), str(name).upper().split()
    if camera is None and len(words) != 2:
        raise SensmapError(
            f"instrument {str(name)!r} is not one of {camera_names()}; for any other, give "
            "--psf, and leave this out or write its TELESCOP and INSTRUME, as in 'NuSTAR FPMA'"
        )
    return camera or " ".join(words)


def camera_names() -> str:
    """The built-in cameras, for messages. A module that bears its camera's name is left out."""
    names = [camera.name for mission in all_missions() for camera in mission.cameras]
    return ", ".join(name for name in names if name.rpartition(" ")[0] not in names)


def parse_product(path: Path) -> Product | None:
    """What the name of any mission's pipeline file says, or None for another file."""
    return next(filter(None, (mission.parse_name(path) for mission in all_missions())), None)
