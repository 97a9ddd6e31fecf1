"""Everything that a map is computed from, loaded from the options of `sensitivity_map`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import Calibration
from sensmap.calibration.grid_files import load_calibration
from sensmap.errors import SensmapError
from sensmap.maps.curves import MEAN, Curve, requested_curves
from sensmap.observation.loading import load_observation
from sensmap.observation.locations import file_state, located, locations
from sensmap.observation.records import Observation
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.regions import region_mask

DEFAULT_DETML = 6.0
PSF_FIT, BOX = METHODS = ("psf-fit", "box")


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
    detml: float
    curves: tuple[Curve, ...]
    calibration: Calibration
    method: str
    reported: NDArray[np.bool_] | None
    pixel_area: Callable[[slice], NDArray[np.float64]]
    options: dict[str, Any]
    files: dict[Path, tuple[int, int] | None]

    def check_something_is_reported(self) -> None:
        if self.reported is not None and not np.any(
            self.observation.field.covered() & self.reported
        ):
            raise SensmapError("the include and exclude regions leave no usable pixel")


def load_setup(
    background: Any,
    *,
    detml: float = DEFAULT_DETML,
    percentiles: float | Iterable[float] | None = (),
    completeness: float | Iterable[float] | None = (),
    calibration: Any = None,
    method: str = PSF_FIT,
    include: Any = None,
    exclude: Any = None,
    **observation_options: Any,
) -> Setup:
    """Check the options of `sensitivity_map`, and read the files that they name."""
    (detml,) = option_numbers([detml], "detml")
    percentiles = option_numbers(percentiles, "percentile")
    completeness = option_numbers(completeness, "completeness")
    curves = requested_curves(percentiles, completeness)
    _check_method(method, curves, calibration)
    given = {"detml": detml, "percentiles": percentiles, "completeness": completeness}
    given |= {"calibration": calibration, "method": method, "include": include, "exclude": exclude}
    options = located({"background": background, **observation_options, **given})

    if not isinstance(calibration, Calibration):
        calibration = load_calibration(calibration)
    observation = load_observation(background, **observation_options)
    _check_is_no_result(observation)
    frame = observation.wcs, observation.field.shape
    reported = region_mask(include, exclude, *frame)
    paths = [*observation.paths, *(place.real for place in locations(options))]
    files = {path: file_state(path) for path in paths if not path.is_dir()}
    return Setup(
        observation,
        detml,
        curves,
        calibration,
        method,
        reported,
        pixel_areas(*frame),
        options,
        files,
    )


def option_numbers(values: Any, option: str) -> list[float]:
    if values is None:
        return []
    try:
        items: Any = [values] if np.isscalar(values) else values
        return [float(item) for item in items]
    except (TypeError, ValueError):
        raise SensmapError(f"{option} takes numbers; got {values!r}") from None


def _check_is_no_result(observation: Observation) -> None:
    """A limit map looks enough like a background to give a plausible result."""
    if observation.header.get("SMKIND") == "MAP":
        name = observation.inputs[0].background.name
        raise SensmapError(f"{name}: is an output of sensmap, where a background map belongs")


def _check_method(method: str, curves: tuple[Curve, ...], calibration: Any) -> None:
    if method not in METHODS:
        raise SensmapError(f"method must be {' or '.join(METHODS)}; got {method!r}")
    if method == BOX and (curves != (MEAN,) or calibration is not None):
        raise SensmapError(
            "the box method gives one limit, and takes no percentile, completeness or calibration"
        )
