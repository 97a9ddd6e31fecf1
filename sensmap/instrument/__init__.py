"""Telescopes and cameras: PSFs, geometry, bands and energy conversion factors."""
