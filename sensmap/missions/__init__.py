"""What is particular to each telescope, behind one interface."""
