"""Estimates from plausible values."""
