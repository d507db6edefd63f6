"""How well a method does on simulated data."""
