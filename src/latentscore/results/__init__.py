"""A calibration, and the labelled tables and reports that are read from it."""
