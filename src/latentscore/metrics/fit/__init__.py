"""How well a model fits its items, its people and the data as a whole."""
