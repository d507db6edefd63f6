"""From each released format to the next."""

from typing import Any

import pandas as pd

from latentscore.data.records import exactly
from latentscore.io.saving.values import from_plain, to_plain
from latentscore.results.naming import Z_KINDS


def to_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """In format 1 a tied parameter equals the same one of class 0. Format 2 says what it equals."""
    model = exactly(dict, document["model"])
    rows = [exactly(dict, row) for row in exactly(list, model.get("parameters"))]

    def name(row: dict[str, Any]) -> str:
        return repr([row.get(field) for field in ("kind", "item", "position", "column")])

    in_class_0 = {name(row): number for number, row in enumerate(rows) if row.get("class") == 0}
    rows = [
        row | {"equals": [[in_class_0.get(name(row)), 1.0]] if row.get("status") == "tied" else []}
        for row in rows
    ]
    return document | {"model": model | {"parameters": rows}, "options": _options(document)}


def _options(document: dict[str, Any]) -> dict[str, Any]:
    """In format 1, the correlations in `fixed` were Fisher's z, given all earlier dimensions."""
    options = exactly(dict, document["options"])
    fixed = from_plain(options.get("fixed"))
    if not (isinstance(fixed, pd.DataFrame) and "kind" in fixed):
        return options
    fixed = fixed.replace({"kind": {"correlation": Z_KINDS[1]}})
    return options | {"fixed": to_plain(fixed, "fixed")}
