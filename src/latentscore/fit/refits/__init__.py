"""Fitting a finished model again with other parameters free, as tests and group means do."""
