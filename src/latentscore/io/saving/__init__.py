"""Saved models: versioned JSON that holds no people, and that loading never runs."""

from latentscore.io.saving.files import read_model, write_model
from latentscore.io.saving.values import options_to_plain

__all__ = ["options_to_plain", "read_model", "write_model"]
