"""Whatever the user hands over, as aligned frames of cells."""
