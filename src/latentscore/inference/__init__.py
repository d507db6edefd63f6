"""What follows from an optimum: the scale, the covariance, and expectations over people."""
