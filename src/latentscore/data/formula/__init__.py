"""Covariates and formulas, and the design columns that they make."""
