"""How groups of people differ on the trait."""
