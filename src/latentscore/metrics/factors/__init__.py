"""How many factors there are, and whether one total score is defensible."""
