"""Counting in circles: their radii, their sums, and the Poisson law of a detection."""
