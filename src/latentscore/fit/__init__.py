"""From a specification and data to a calibration: checks, optimiser, penalties and searches."""
