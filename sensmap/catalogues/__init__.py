"""From any source list to positions, amplitudes and likelihoods."""
