"""From a field's arrays to each pixel's response, limits and sky coverage."""
