"""Quadrature for any model. Arrays in, sums out."""
