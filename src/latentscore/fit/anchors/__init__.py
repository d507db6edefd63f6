"""Items that two calibrations share, and whether they still behave alike."""
