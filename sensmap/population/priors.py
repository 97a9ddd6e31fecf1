"""Moved."""

from sensmap.crowding.priors import Floats, Prior, log_edges, midpoints

__all__ = ["Floats", "Prior", "log_edges", "midpoints"]
