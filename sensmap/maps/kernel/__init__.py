"""The vector code that solves sixteen pixels at a time."""
