"""One picture for each kind of result."""
