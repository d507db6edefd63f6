"""Whether signs of progress would reach a person."""

import sys


def is_watched() -> bool:
    """True if standard error is a terminal or a notebook, and not a log, closed or absent."""
    try:
        streams = type(sys.stderr).__mro__
        return sys.stderr.isatty() or any(x.__module__.startswith("ipykernel") for x in streams)
    except (AttributeError, OSError, ValueError):
        return False
