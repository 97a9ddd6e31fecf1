"""Where a limit in counts cannot be trusted without an exposure map.

Bad columns and the edges of CCDs are partly exposed, so a background drops there from one pixel to
the next. The background alone cannot tell that from a quieter sky, and the limit is too deep.
"""

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.field import Field
from sensmap.sky.pixels import Box, Window

#: A dip is a pixel whose background is below this part of a neighbour's.
_DIP = 0.8
_NEIGHBOURS = ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]))


def near_dips(field: Field, window: Window) -> NDArray[np.bool_]:
    """The pixels of a window that lie on or beside a dip in some image's background."""
    rows, columns = (part.indices(size)[:2] for part, size in zip(window, field.shape, strict=True))
    own = Box(*rows, *columns)
    box = own.grown(2).within(Box.whole(field.shape))
    dips, window = np.zeros(box.shape, bool), box.window()
    for image in field.images:
        background = np.where(image.usable(window), image.background[window], np.float32("nan"))
        lowered = _DIP * background
        for one, other in _NEIGHBOURS:
            dips[one] |= background[one] < lowered[other]
            dips[other] |= background[other] < lowered[one]
    for one, other in _NEIGHBOURS:  # Importing scipy.ndimage would take longer than the map.
        dips[one] |= dips[other]
        dips[other] |= dips[one]
    return dips[own.window(box)]
