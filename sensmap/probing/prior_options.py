"""The prior that the options of `probe` describe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.units import deg

from sensmap.astropy_types import amplitude, in_unit
from sensmap.coverage.coverage import Coverage
from sensmap.crowding.prior_files import read_prior
from sensmap.crowding.priors import Prior
from sensmap.errors import SensmapError

DEFAULT_SLOPE = 2.0
# The default faint bound is this share of the MEAN limit that the deepest 1% of the area reaches.
_FAINT_SHARE, _DEEPEST_AREA = 0.1, 0.01
_FARTHEST = 1e8


def choose_prior(
    coverage: Coverage,
    prior: Any,
    slope: float | None,
    faint_bound: float | None,
    number_above: Sequence[float] | None = None,
) -> Prior:
    """The prior that the options of `probe` describe."""
    faint_bound = amplitude(faint_bound, coverage.unit, "faint_bound")
    if prior is not None and (slope is not None or number_above is not None):
        raise SensmapError("slope and number-above describe a power law; give them or a prior")
    if isinstance(prior, Prior):
        if faint_bound is not None:
            raise SensmapError("a Prior has its own faint bound")
        return prior
    if faint_bound is None:
        deepest = 10 ** coverage.curves["MEAN"].log_flux_at(_DEEPEST_AREA)
        faint_bound = float(f"{_FAINT_SHARE * deepest:.2g}")
    elif np.log10(max(faint_bound, 1e-99)) > coverage.curves["MEAN"].log_flux[-1]:
        raise SensmapError(f"faint-bound {faint_bound:g} is brighter than every limit by far")
    if prior is not None:
        quantity, unit = str(coverage.quantity), str(coverage.unit)
        return read_prior(prior, faint_bound=faint_bound, quantity=quantity, unit=unit)
    above = None
    if number_above is not None:
        first, second = number_above
        above = amplitude(first, coverage.unit, "number_above"), in_unit(second, "N", deg**-2)
    if above is not None and not faint_bound / _FARTHEST < above[0] < faint_bound * _FARTHEST:
        raise SensmapError(f"number-above takes S, then N; {above[0]:g} is far from the limits")
    slope = DEFAULT_SLOPE if slope is None else slope
    return Prior.power_law(slope, faint_bound=faint_bound, above=above)
