"""What every compiled kernel shares: the JIT options and a vector type."""
