"""Moved."""

from sensmap.crowding.prior_files import read_prior

__all__ = ["read_prior"]
