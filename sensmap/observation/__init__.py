"""From files and options to a field, with its checks and its provenance."""
