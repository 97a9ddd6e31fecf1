"""Many pointings as one survey, in which each patch of sky counts once."""
