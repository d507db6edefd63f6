"""The mathematics of exploratory factors: correlations, their number, and simple loadings."""
