"""Everything that a map is computed from, loaded from the options of `sensitivity_map`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import Calibration
from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve
from sensmap.maps.methods.base import Method
from sensmap.maps.methods.choice import METHOD_OPTIONS, choose_method
from sensmap.maps.methods.psf_fit import DEFAULT_DETML as DEFAULT_DETML
from sensmap.maps.methods.psf_fit import psf_fit_of
from sensmap.observation.loading import load_observation
from sensmap.observation.locations import file_state, located, locations
from sensmap.observation.records import Observation
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.regions import region_mask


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
    pixel_area: Callable[[slice], NDArray[np.float64]]
    options: dict[str, Any]
    files: dict[Path, tuple[int, int] | None]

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
    method, curves, method_options = choose_method(options)
    observation_options = {key: options[key] for key in options if key not in METHOD_OPTIONS}
    regions = {"include": include, "exclude": exclude}
    options = located({"background": background} | observation_options | method_options | regions)

    observation = load_observation(background, **observation_options)
    _check_is_no_result(observation)
    frame = observation.wcs, observation.field.shape
    reported = region_mask(include, exclude, *frame, observation.header)
    paths = [*observation.paths, *(place.real for place in locations(options))]
    files = {path: file_state(path) for path in paths if not path.is_dir()}
    return Setup(observation, method, curves, reported, pixel_areas(*frame), options, files)


def _check_is_no_result(observation: Observation) -> None:
    """A limit map looks enough like a background to give a plausible result."""
    if observation.header.get("SMKIND") == "MAP":
        name = observation.inputs[0].background.name
        raise SensmapError(f"{name}: is an output of sensmap, where a background map belongs")
