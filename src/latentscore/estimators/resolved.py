"""The options that state a fitted `MNLFA` in full, with nothing left to a search."""

from typing import Any

import numpy as np

from latentscore.io.saving.values import from_plain
from latentscore.model import Kind, Status
from latentscore.results.calibration import Calibration


def resolved_options(calibration: Calibration) -> dict[str, Any]:
    schema, table = calibration.schema, calibration.model.table
    is_effect = table.has(Status.FREE) & (table.column > 0)

    def formula(kind: Kind, item: int = -1) -> str | None:
        own = is_effect & table.is_a(kind) & (table.item == item)
        return schema.design.formula_of(table.column[own].tolist())

    def by_item(kind: Kind) -> dict[Any, Any] | None:
        items = np.unique(table.item[is_effect & table.is_a(kind)]).tolist()
        return {schema.items[j].name: formula(kind, j) for j in items} or None

    options = {name: from_plain(value) for name, value in calibration.options.items()}
    shrinkage = calibration.reports.get("shrinkage")
    types = [item.family.name for item in calibration.model.items]
    if "negative_binomial" in types:  # which the fit may have chosen for counts
        options["item_type"] = dict(zip(calibration.item_names, types, strict=True))
    return options | {
        # A covariate in X that no formula names any more would otherwise become an item.
        "items": options.get("items") or [*calibration.item_names, *schema.left_out],
        "mean": formula(Kind.MEAN),
        "variance": formula(Kind.LOG_VARIANCE),
        "distribution": "flexible" if calibration.model.has_shape else "normal",
        "shrinkage": options.get("shrinkage") if shrinkage is None else dict(shrinkage.values),
        "dif": by_item(Kind.INTERCEPT),
        "dif_candidates": ".",
        "loading_dif": by_item(Kind.LOADING),
    }
