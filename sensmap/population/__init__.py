"""From selection functions to posteriors, source counts and luminosity functions."""
