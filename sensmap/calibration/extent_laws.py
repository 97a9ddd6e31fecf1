"""The emulator of the fit with a free core radius, which `scripts/calibration` fitted."""

import json
from importlib.resources import files

from sensmap.calibration.extent_features import ExtentFeatures
from sensmap.compiled.jit import shared
from sensmap.compiled.polynomials import compile_table

_SHIPPED = json.loads(files(__package__).joinpath("extent_laws.json").read_text())
_detected, _classed = (
    compile_table(_SHIPPED[cut], list(_SHIPPED[cut]["laws"]), ExtentFeatures._fields)
    for cut in ("detected", "classed")
)


@shared
def extent_laws(features: ExtentFeatures, has_cut: bool) -> tuple:
    """The values that `extent_features.corrected` takes."""
    return _classed(features) if has_cut else _detected(features)
