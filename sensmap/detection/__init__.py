"""The blind search: from counts and exposure to a background and a source list."""
