"""The ways of detecting a source that `--method` chooses among."""
