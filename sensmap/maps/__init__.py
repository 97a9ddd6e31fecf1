"""From a field's arrays to each pixel's limits and selection function."""
