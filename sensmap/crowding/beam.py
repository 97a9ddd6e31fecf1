"""How near and how bright a neighbour must be to matter."""

#: Closer than this, in radii of the noise-equivalent area, two sources make one entry.
BLEND_RADIUS = 1.25
