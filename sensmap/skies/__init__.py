"""Whole skies drawn on a field, searched blindly, and scored against their truth."""
