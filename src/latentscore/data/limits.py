"""The largest inputs that latentscore accepts."""

from latentscore.exceptions import LimitError

MAX_CATEGORIES = 101
MAX_ITEMS = 200_000
MAX_CELLS = 200_000_000
MAX_ITEMS_IN_A_SUM = 10_000
MAX_ITEMS_IN_PAIRS = 3_000
MAX_ITEMS_TO_EXPLORE = 500
MAX_FACTORS_TO_EXPLORE = 10
MAX_LEVELS = 200
MAX_DESIGN_COLUMNS = 500
MAX_FORMULA_LENGTH = 10_000
MAX_EXPRESSION_PARTS = 150
MAX_DEGREE = 10
MAX_DIMENSIONS = 15
MAX_GROUP_FACTORS = 99
MAX_CLASSES = 20
MAX_STARTS = 10_000
MAX_PARAMETERS = 1_000_000
MAX_CLASS_PARAMETERS = 50_000
MAX_TIED_PARAMETERS = 3_000
MAX_PARAMETERS_WITH_ERRORS = 12_000
MAX_SPARSE_ITEMS_TO_SEARCH = 1_000
MAX_DIF_CANDIDATES = 6_000
MAX_FILE_BYTES = 2**30


def check_limit(what: str, value: int, limit: int, advice: str) -> None:
    """Raise `LimitError` if there are more than `limit` of `what`, a plural such as "items"."""
    if value > limit:
        raise LimitError(f"Too many {what}: {value:,}, and the limit is {limit:,}. {advice}")
