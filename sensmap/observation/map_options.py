"""Everything that a map is computed from, loaded from the options of `sensitivity_map`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import Calibration
from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve
from sensmap.maps.methods.band_fit import BandFit
from sensmap.maps.methods.base import Method
from sensmap.maps.methods.choice import METHOD_OPTIONS, choose_method
from sensmap.maps.methods.psf_fit import DEFAULT_DETML as DEFAULT_DETML
from sensmap.maps.methods.psf_fit import psf_fit_of
from sensmap.missions.registry import mission_of
from sensmap.observation.detection_folders import expand_detection_folder
from sensmap.observation.loading import load_observation
from sensmap.observation.locations import file_state, located, locations
from sensmap.observation.records import Observation
from sensmap.observation.requests import as_list, folder_counts
from sensmap.sky.pixel_areas import PixelArea, pixel_areas
from sensmap.sky.regions import region_mask

#: The value of `sources` for an empty sky.
NO_SOURCES = "none"
SKY_OPTIONS = ("sources", "counts", "prior")


class SkyOptions(NamedTuple):
    """What was said of the field's other sources. Nothing of it is read until it is needed."""

    sources: Any = None
    counts: Any = None
    prior: Any = None
    #: Whether `counts` are a folder's own, which a method without crowding passes over.
    is_default: bool = False

    @property
    def is_empty(self) -> bool:
        return isinstance(self.sources, str) and self.sources.lower() == NO_SOURCES


@dataclass(frozen=True, eq=False)
class Setup:
    """An observation, and what is asked of it.

    Attributes
    ----------
    reported
        The pixels that the regions leave; None without regions.
    pixel_area
        A function from a slice of rows to their pixels' areas in deg².
    options
        The options that were given, with each file as a `Location`.
    files
        The absolute path of every file that was read, with its `file_state` at that time.
    """

    observation: Observation
    method: Method
    curves: tuple[Curve, ...]
    reported: NDArray[np.bool_] | None
    pixel_area: PixelArea
    options: dict[str, Any]
    files: dict[Path, tuple[int, int] | None]
    sky: SkyOptions

    @property
    def detml(self) -> float:
        """The PSF fit's threshold. Other methods refuse."""
        return psf_fit_of(self.method, "a DET_ML threshold").detml

    @property
    def calibration(self) -> Calibration:
        """The PSF fit's calibration. Other methods refuse."""
        return psf_fit_of(self.method, "a calibration").calibration

    def check_something_is_reported(self) -> None:
        if self.reported is not None and not np.any(
            self.observation.field.covered() & self.reported
        ):
            raise SensmapError("the include and exclude regions leave no usable pixel")


def load_setup(
    background: Any, *, include: Any = None, exclude: Any = None, **options: Any
) -> Setup:
    """Check the options of `sensitivity_map`, and read the files that they name."""
    has_counts = bool(as_list(options.get("counts")))
    background, options = expand_detection_folder(background, options)
    sky = {key: options.pop(key, None) for key in SKY_OPTIONS}
    method, curves, method_options = choose_method(options)
    observation_options = {key: options[key] for key in options if key not in METHOD_OPTIONS}
    given = observation_options | method_options | sky | {"include": include, "exclude": exclude}
    options = located({"background": background} | given)
    if not as_list(sky["counts"]):
        sky["counts"] = _folder_images(background, given) if sky["sources"] is None else None

    observation = load_observation(background, **observation_options)
    _check_is_no_result(observation)
    if isinstance(method, BandFit):
        method = method.with_dof(mission_of(observation.inputs[0].camera).band_likelihood_dof)
    frame = observation.wcs, observation.field.shape
    reported = region_mask(include, exclude, *frame, observation.header)
    paths = [*observation.paths, *(place.real for place in locations(options))]
    paths += [path.resolve() for path in as_list(sky["counts"]) if isinstance(path, Path)]
    files = {path: file_state(path) for path in paths if not path.is_dir()}
    area, sky["is_default"] = pixel_areas(*frame), not has_counts
    return Setup(observation, method, curves, reported, area, options, files, SkyOptions(**sky))


def _folder_images(background: Any, options: dict[str, Any]) -> list[Path] | None:
    """A pipeline folder's counts images, if it has them all and they show the depth asked about."""
    images = folder_counts(background, options.get("select"))
    is_whole = images and None not in images and options.get("exposure_time") is None
    return [image for image in images if image] if is_whole else None


def _check_is_no_result(observation: Observation) -> None:
    """A limit map looks enough like a background to give a plausible result."""
    if observation.header.get("SMKIND") == "MAP":
        name = observation.inputs[0].background.name
        raise SensmapError(f"{name}: is an output of sensmap, where a background map belongs")
