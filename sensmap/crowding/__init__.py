"""What neighbouring sources do to the detection of a source."""
