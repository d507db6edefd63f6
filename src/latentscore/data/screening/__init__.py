"""Ask the answers themselves whether they were coded as they seem to be."""
