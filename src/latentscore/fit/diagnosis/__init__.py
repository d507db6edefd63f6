"""What the user should know about a finished fit."""
