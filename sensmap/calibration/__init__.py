"""Corrections to the asymptotic theory: the measured laws and residual grids."""
