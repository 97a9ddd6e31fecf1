"""Energy conversion factors: their unit, and their plausible range."""

import numpy as np

from sensmap.errors import SensmapError

ECF_UNIT = 1e11
#: No X-ray telescope comes within a factor of 100 of these; a value beyond is in other units.
MIN_ECF, MAX_ECF = 1e-6, 1e4


def check_ecf(ecf: float) -> None:
    """Refuse an ECF that is out of range, with the value to use if its unit is the fault."""
    if not 0 < ecf < np.inf:
        raise SensmapError(f"ecf must be a positive number, not {ecf:g}")
    if MIN_ECF <= ecf <= MAX_ECF:
        return
    unit, meant = (
        ("plain ct cm2/erg", ecf / ECF_UNIT)
        if ecf > MAX_ECF
        else ("erg/cm2 per count", 1 / ecf / ECF_UNIT)
    )
    raise SensmapError(
        f"ecf {ecf:g} seems to be in {unit}; its unit is 1e11 ct cm2/erg, so use {meant:.6g}"
    )
