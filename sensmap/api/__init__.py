"""The public functions, from files to results that can be written."""
