"""The values of θ at which an answer of at least some category has a chance of one half."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from latentscore.data.messages import listed, shown
from latentscore.exceptions import InputError
from latentscore.model import Item, Kind, Row
from latentscore.results.calibration import Calibration
from latentscore.results.facets import Estimates
from latentscore.results.naming import object_array
from latentscore.results.tables import raw_values

_TYPES = ("binary", "pcm", "rating", "gpcm", "graded")
_HALVINGS = 60


def median_thresholds(calibration: Calibration, confidence: float) -> pd.DataFrame:
    model, codings, values = calibration.model, calibration.schema.items, raw_values(calibration)
    if len(model.dimensions) > 1 or model.n_classes > 1:
        raise InputError("Thurstonian thresholds need a model with one trait and no classes.")
    names, categories, estimates, slopes, rows = [], [], [], [], []
    for j, (item, coding) in enumerate(zip(model.items, codings, strict=True)):
        if item.family.name not in _TYPES:
            raise InputError(
                f"Thurstonian thresholds are given for the item types {listed(_TYPES, 5)}, and "
                f"{shown(coding.name)} is {item.family.name!r}. See item_parameters()."
            )
        own = [Row(Kind.INTERCEPT, j, k) for k in range(len(item.form.shift))]
        numbers = [model.table.number[row] for row in (*own, Row(Kind.LOADING, j))]
        intercepts, loading = values[numbers[:-1]], values[numbers[-1]] or np.nan
        logits, derivatives = _medians(item, intercepts)
        estimates.append(logits / loading)
        slopes.append(np.column_stack([derivatives, -estimates[-1]]) / loading)
        names += [coding.name] * len(own)
        categories += [coding.categories[k] for k in item.form.categories]
        rows += numbers
    chosen = sparse.eye_array(len(values), format="csr")[rows]
    found = Estimates.of(calibration, sparse.block_diag(slopes, "csr") @ chosen)
    found = found._replace(values=np.concatenate(estimates))
    columns = found.columns(calibration.error_df, confidence)
    return pd.DataFrame(
        {"item": object_array(names), "category": object_array(categories)} | columns
    )


def _medians(item: Item, intercepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values of loading × θ, and their derivatives in the intercepts."""
    size = len(intercepts)
    if item.family.name == "graded" or len(item.used) == 2:
        return -intercepts, -np.eye(size)
    scores, logits = np.append(0, item.form.shift), np.append(0, intercepts)
    is_above = np.arange(size + 1) > np.arange(size)[:, None]
    middle, reach = np.zeros(size), 2 * np.abs(intercepts).max() + size
    for _ in range(_HALVINGS):
        reach /= 2
        chances = softmax(logits + middle[:, None] * scores, axis=1)
        middle -= reach * np.sign((chances * is_above).sum(axis=1) - 0.5)
    change = chances * (is_above - 0.5)
    return middle, -change[:, 1:] / (change @ scores)[:, None]
