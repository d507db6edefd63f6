"""Models from outside and to the outside: item banks and saved files."""
