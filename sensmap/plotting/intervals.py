"""A column with the ends of its interval, drawn as a band or as points."""

from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from numpy.typing import NDArray

from sensmap.io.tables import numbers


def interval(table: Table, name: str) -> NDArray[np.float64]:
    """The lower ends, the values and the upper ends."""
    return np.array([numbers(table, name + suffix) for suffix in ("_LO", "", "_HI")])


def draw_band(axes: Axes, x: NDArray, ends: NDArray, colour: str, **line: Any) -> Any:
    axes.fill_between(x, ends[0], ends[2], color=colour, alpha=0.25, linewidth=0)
    return axes.plot(x, ends[1], color=colour, **line)[0]


def draw_points(axes: Axes, x: NDArray, ends: NDArray, colour: str) -> Any:
    errors = np.abs(np.diff(ends, axis=0))
    return axes.errorbar(x, ends[1], errors, fmt="o", color=colour, ms=2.5, lw=0.7)
