"""Each person's group, from the argument `by`."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data import Design
from latentscore.data.tables.frames import aligned, as_frame
from latentscore.exceptions import InputError
from latentscore.metrics.respondents import Respondents


def group_labels(by: Any, people: Respondents, X: Any, covariates: Any) -> pd.Series:
    """Each person's group. Several columns give tuples, under a tuple of their names."""
    index = people.sample.index
    is_names = isinstance(by, list) and len(by) < len(index) and set(map(type, by)) == {str}
    if is_names or isinstance(by, pd.DataFrame):
        columns = by if is_names else [column for _, column in by.items()]
        table = pd.concat([group_labels(own, people, X, covariates) for own in columns], axis=1)
        if table.shape[1] == 1:
            return table.iloc[:, 0]
        labels = pd.Series(list(table.itertuples(False, None)), index, name=tuple(table))
        return labels.where(table.notna().all(axis=1).to_numpy())
    if not isinstance(by, str):
        if np.ndim(by) != 1:
            raise InputError("by must be a column's name, or hold one group label for each person.")
        labelled = isinstance(by, pd.Series) and (X is None or isinstance(X, pd.DataFrame))
        return aligned(pd.Series(by), index, "by", labelled)
    for table in (covariates, X):
        if by in getattr(table, "columns", ()):
            column = table[by] if isinstance(table, pd.DataFrame) else as_frame(table, "X")[0][by]
            labelled = isinstance(table, pd.DataFrame) and isinstance(X, pd.DataFrame)
            return aligned(column, index, "covariates", labelled)
    return _covariate(by, people.calibration.schema.design, people.sample.design)


def group_index(groups: pd.Index, labels: pd.Series) -> pd.Index:
    if isinstance(labels.name, tuple) and isinstance(groups[0], tuple):
        return pd.MultiIndex.from_tuples(groups, names=labels.name)
    return pd.Index(list(groups), name=labels.name or "group")


def _covariate(name: str, design: Design, standardised: np.ndarray) -> pd.Series:
    """A covariate's values, read back from the design: a fit keeps no other copy."""
    raw = dict(zip(design.names, (standardised * design.scale + design.centre).T, strict=True))
    if name in raw:
        return pd.Series(raw[name].round(9) + 0.0, name=name)
    levels = design.levels.get(name, ())
    indicators = [raw.get(f"{name}[{level}]") for level in levels[1:]]
    if not indicators or any(column is None for column in indicators):
        raise InputError(
            f"by names {name!r}, which is neither a column given here nor a main effect in the "
            f"model. Pass the values themselves, as in by=data[{name!r}]."
        )
    codes = np.arange(1, len(levels)) @ (np.array(indicators) > 0.999)
    return pd.Series(pd.Categorical.from_codes(codes, list(levels)), name=name)
