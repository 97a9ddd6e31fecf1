"""World coordinates, pixel areas, regridding and regions."""
