"""Reading user input: answers become small integer codes, and covariates a design matrix."""

from latentscore.data.formula.design import Design, Term
from latentscore.data.items.coding import ItemCoding
from latentscore.data.learn import learn_schema, read, read_answers
from latentscore.data.options import ReadOptions
from latentscore.data.partition import Sample
from latentscore.data.schema import Schema
from latentscore.data.tables.long import from_long, to_wide
from latentscore.data.tables.long_answers import LongAnswers
from latentscore.data.tables.table import Table, as_table

__all__ = [
    "Design",
    "ItemCoding",
    "LongAnswers",
    "ReadOptions",
    "Sample",
    "Schema",
    "Table",
    "Term",
    "as_table",
    "from_long",
    "learn_schema",
    "read",
    "read_answers",
    "to_wide",
]
