"""The limits and selection functions of an extended source, from its emulator."""

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import UNCORRECTED
from sensmap.calibration.extent_features import Base, ExtentFeatures, corrected
from sensmap.calibration.extent_laws import extent_laws
from sensmap.compiled.jit import inlined, kernel
from sensmap.compiled.lanes import WIDTH, Lanes, any_lane, gather_record, splat
from sensmap.maps.kernel.extent_features import BASE, FEATURES, PIXEL
from sensmap.maps.kernel.pixels import Pixel
from sensmap.maps.kernel.solver import (
    CURVES,
    R_EML,
    SELECTION,
    Question,
    about_limit,
    put,
    write_pixel,
)
from sensmap.maps.selection import Selection


@kernel
def emulate_block(planes: NDArray, question: Question, has_cut: bool, out: NDArray) -> None:
    """Fill `out` as `solve_block` does, from the `feature_planes`.

    Without a calibration, `solve_block` must have run: its MEAN and P curves stay.
    """
    for y in range(planes.shape[1]):
        for x in range(0, planes.shape[2], WIDTH):
            pixel = gather_record(planes, (PIXEL, y, x), Pixel)
            if not any_lane(pixel.images > 0):
                continue
            base = gather_record(planes, (BASE, y, x), Base)
            laws = extent_laws(gather_record(planes, (FEATURES, y, x), ExtentFeatures), has_cut)
            own = corrected(base, laws)
            if question.rules[0] == UNCORRECTED:
                theory = gather_record(out, (SELECTION, y, x), Selection)
                selection = about_limit(theory.limit, theory[1:3], own[0] / theory.limit, own[3:])
            else:
                selection = about_limit(own[0], own[1:3], splat(1), own[3:])
                for index, probit in enumerate(question.percentile_probits):
                    put(out, (CURVES + index, y, x), pixel.images, _passing_at(selection, -probit))
                # With a cut, no ΔC belongs to MEAN.
                residual = pixel.threshold - base.theory * np.exp(base.slope * laws[0])
                put(out, (R_EML, y, x), pixel.images, splat(np.nan) if has_cut else residual)
            write_pixel(out, x, y, pixel.images, question, pixel, selection)


@inlined
def _passing_at(pixel: Selection, probit: float) -> Lanes:
    """The fitted amplitude at which `pass_probability` is Φ(`probit`)."""
    straight = distance = probit / pixel.pass_slope
    for _ in range(20):
        bent = pixel.pass_bend * distance
        distance = straight / (1 + 0.75 * bent / np.sqrt(0.5625 + bent * bent))
    return pixel.limit * np.exp(distance)
