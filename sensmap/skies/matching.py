"""Which true source each entry of a list belongs to."""

import numpy as np
from numpy.typing import NDArray

#: A source owns no entry that is this many times as bright as itself.
MOST_BOOST = 5.0


def owners(
    true_positions: NDArray,
    true_rates: NDArray,
    positions: NDArray,
    rates: NDArray,
    radius: NDArray | float,
) -> NDArray[np.int64]:
    """For each entry, the row of its true source, or −1 if it is spurious.

    From the brightest down, each true source takes the nearest free entry within `radius`, which
    may differ from entry to entry. So where sources merge, the entry belongs to the brightest.
    """
    from scipy.spatial import KDTree

    owner = np.full(len(positions), -1)
    if len(positions) == 0 or len(true_positions) == 0:
        return owner
    near = KDTree(true_positions, balanced_tree=False).query_ball_point(positions, radius)
    entry = np.repeat(np.arange(len(near)), [len(each) for each in near])
    source = np.concatenate(near).astype(np.int64)
    distance = np.hypot(*(positions[entry] - true_positions[source]).T)
    order = np.lexsort((distance, source, -true_rates[source]))
    order = order[(true_rates[source] * MOST_BOOST >= rates[entry])[order]]
    taken = set()
    for one, other in zip(entry[order].tolist(), source[order].tolist(), strict=True):
        if owner[one] < 0 and other not in taken:
            owner[one] = other
            taken.add(other)
    return owner
