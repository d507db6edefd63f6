"""Steps of a fit that only some models need."""
