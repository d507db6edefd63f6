"""Item banks: known parameters, to score with or to link a new fit to."""

from latentscore.io.banks.building import calibration_from
from latentscore.io.banks.distribution import with_distribution
from latentscore.io.banks.linking import as_bank, bank_population, with_fixed
from latentscore.io.banks.matching import with_bank_categories
from latentscore.io.banks.reading import Bank, read_bank
from latentscore.io.banks.values import check_values

__all__ = [
    "Bank",
    "as_bank",
    "bank_population",
    "calibration_from",
    "check_values",
    "read_bank",
    "with_bank_categories",
    "with_distribution",
    "with_fixed",
]
