"""Whether items work alike for everyone, and how much it matters."""
