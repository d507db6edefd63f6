"""From each released format to the next."""

from typing import Any

from latentscore.data.records import exactly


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
    return document | {"model": model | {"parameters": rows}}
