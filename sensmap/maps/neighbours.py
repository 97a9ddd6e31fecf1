"""A pixel's selection function among the field's own sources.

The limits by fitted amplitude stay those of the background as given. What happens to a source of a
true amplitude is taken from a second solution, on a background that holds the neighbours' light.
"""

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.selection import Selection

#: A pixel is flagged where its neighbours raise C50 by more than this factor.
OUTSHONE = 1.5
# A listed amplitude stands for the true one to a tenth, beside its noise. It lies above it by about
# this share of the limit, since there are more faint sources to scatter up.
_LISTED_ERROR, _LISTED_BIAS = 0.1, 0.2
# The share of a blended neighbour's amplitude that a fit takes in, on average over the blend.
_MERGED = 0.7


def among_neighbours(alone: Selection, raised: Selection, rivals: NDArray) -> Selection:
    """`raised` is on the higher background. A source must outshine `rivals`, where they are."""
    stretch = np.fmax(raised.limit / alone.limit, 1e-3)
    variance = 1 + raised.scatter_growth * (1 / stretch - 1)
    beside = alone._replace(
        half=raised.half * stretch,
        steepness=raised.steepness / stretch,
        widening=raised.widening,
        noise=raised.noise,
        scatter=raised.scatter * stretch * np.sqrt(variance),
        scatter_growth=raised.scatter_growth / (stretch * variance),
        # The pass probability stays at the lower limit, so this keeps fits above the higher.
        search_bias=np.sqrt((raised.search_bias * stretch) ** 2 + np.fmax(stretch**2 - 1, 0) / 2),
        floor_bias=raised.floor_bias * stretch,
    )
    rival = np.fmax(rivals / alone.limit - _LISTED_BIAS, 0.5)
    noise = alone.scatter * np.sqrt(1 + alone.scatter_growth * (rival - 1))
    blended = alone._replace(
        half=rival,
        steepness=1 / np.hypot(noise, _LISTED_ERROR * rival),
        noise=np.float32(-7),
        floor_bias=_MERGED * rival,
    )
    return Selection(*(np.where(rivals > 0, *pair) for pair in zip(blended, beside, strict=True)))
