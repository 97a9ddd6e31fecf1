"""The sky that a map, a survey or another tool's curve covers, and how deeply."""
