"""A finished map or survey, read at a list of positions."""
