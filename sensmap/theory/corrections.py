"""The closed-form low-signal corrections of Huang et al., fitted to pn band-4 templates."""

import numpy as np

from sensmap.compiled.jit import shared
from sensmap.compiled.lanes import Lanes

#: a_μ, c_μ and p_μ of the mean; a_σ and c_σ of the dispersion.
MEAN_COEFFICIENTS = (0.59, -1.02, 0.40)
DISPERSION_COEFFICIENTS = (1.49, 0.39)
#: The fits end here, and both forms diverge towards zero counts.
FEWEST_COUNTS = 4.0

_DECADES_PER_E_FOLD = 1 / float(np.log(10))


@shared
def mean_correction(
    counts: Lanes, background: Lanes, coefficients: tuple[float, ...] = MEAN_COEFFICIENTS
) -> Lanes:
    """What to add to μ₃ₚ: (a + c log₁₀b) S⁻ᵖ, held below S = 4.

    Examples
    --------
    >>> round(float(mean_correction(10, 0.04)), 3)
    0.803
    """
    a, c, p = coefficients
    decay = np.exp(-p * np.log(np.fmax(counts, FEWEST_COUNTS)))
    return (a + c * _DECADES_PER_E_FOLD * np.log(background)) * decay


@shared
def dispersion_correction(
    counts: Lanes, background: Lanes, coefficients: tuple[float, ...] = DISPERSION_COEFFICIENTS
) -> Lanes:
    """The factor on Fisher's σ: 1 − (a + c log₁₀b) / S, held below S = 4.

    Examples
    --------
    >>> round(float(dispersion_correction(10, 0.04)), 3)
    0.906
    """
    a, c = coefficients
    return 1 - (a + c * _DECADES_PER_E_FOLD * np.log(background)) / np.fmax(counts, FEWEST_COUNTS)
