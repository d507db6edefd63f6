"""Everything needed to turn a user's table into coded arrays, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.declared import declare_design, declare_items
from latentscore.data.formula.design import Design
from latentscore.data.groups import with_index_as_covariates
from latentscore.data.items.absent import check_absent_items, refuse_new_items
from latentscore.data.items.answers import Codebook
from latentscore.data.items.coding import NO_ANSWER, ItemCoding
from latentscore.data.items.keys import as_options
from latentscore.data.messages import listed
from latentscore.data.options import ReadOptions
from latentscore.data.partition import Partition, Sample
from latentscore.data.storage import fields_from_dict, fields_to_dict
from latentscore.data.tables.layout import explaining_layout, layout_fault
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError


@dataclass(frozen=True, eq=False)
class Schema:
    """How a model reads answers and covariates.

    Attributes
    ----------
    items : tuple of ItemCoding
    left_out : tuple
        Names of the items that had one observed value, or none.
    design : Design
    x_columns, covariate_columns : tuple
        All the columns that were fitted, which give names to an array of the same width.
    group : str or None
        The column that puts rows into groups.

    Examples
    --------
    >>> from latentscore.data import as_table
    >>> schema = Schema.declare({"q1": ["no", "yes"], "q2": [1, 2, 3]})
    >>> schema.encode(as_table([["Yes", 3]])).codes.tolist()
    [[1, 2]]
    """

    items: tuple[ItemCoding, ...]
    left_out: tuple[Any, ...]
    design: Design
    x_columns: tuple[Any, ...] = ()
    covariate_columns: tuple[Any, ...] = ()
    group: str | None = None

    @classmethod
    def declare(
        cls,
        items: Mapping[Any, Any],
        terms: Sequence[str] = (),
        *,
        levels: Mapping[str, Sequence[Any]] | None = None,
        **reading: Any,
    ) -> "Schema":
        """A schema for an item bank, with no data.

        Parameters
        ----------
        items : mapping from name to a list of categories, "normal" or "count"
            A keyed item's categories are its options, and may be empty.
        terms : sequence of str
            Design columns, such as "age", "site[B]" or "age:site[B]". They are not standardised.
        levels : mapping from covariate to its levels, the reference first
        **reading
            As in `ReadOptions`.
        """
        options = ReadOptions(**reading)
        design = declare_design(terms, levels or {}, options.missing_values)
        if design.sources and options.missing_covariates == "impute":
            raise InputError(
                "missing_covariates='impute' needs the covariates' means, which a table of "
                "parameters does not hold. Fill the gaps first, or choose 'drop'."
            )
        design = replace(design, missing_covariates=options.missing_covariates)
        return cls(declare_items(items, options, design.covariates), (), design)

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook(self.items)

    def encode(self, table: Table) -> Sample:
        """Code a table, finding columns by name (or by position, in an array).

        Items without a column count as not asked.
        """
        with explaining_layout(lambda: [layout_fault(table)]):
            return self._encode(with_index_as_covariates(table, self.group))

    def _encode(self, table: Table) -> Sample:
        design = self.design
        if table.unnamed_X:
            names = [item.name for item in self.items]
            table = replace(table, X=_named(table.X, "X", self.x_columns, names))
        if (
            table.unnamed_covariates
            and table.covariates is not None
            and (design.sources or self.group)
        ):
            named = _named(
                table.covariates, "covariates", self.covariate_columns, design.covariates
            )
            table = replace(table, covariates=named)
        known = {*self.x_columns, *self.left_out, *self.covariate_columns, *design.sources}
        if table.is_long:
            refuse_new_items(table, self.items, known)
        else:
            check_absent_items(table.X, self.items, known.union(table.reserved))
        missing = {name: source.missing for name, source in design.sources.items()}
        partition = Partition(
            table, self.items, missing, design.missing_covariates, design.background
        )
        return partition.sample(self.codebook, design, self.group)

    def decode(self, codes: np.ndarray, values: np.ndarray | None = None) -> pd.DataFrame:
        """Turn a sample's `codes` and `values` back into the user's own codes."""
        measured = iter(() if values is None else values.T)
        columns, rng = [], np.random.default_rng(np.count_nonzero(codes))
        for item, column in zip(self.items, codes.T, strict=True):
            if item.is_scored:
                columns.append(as_options(item, column, self.items, rng))
                continue
            if item.is_categorical:
                columns.append(item.decode(column))
                continue
            answers, absent = item.mirrored(next(measured)), column == NO_ANSWER
            whole = item.kind == "count" and not absent.any()
            columns.append(answers.astype(np.int64) if whole else np.where(absent, np.nan, answers))
        frame = pd.DataFrame(dict(enumerate(columns)))
        frame.columns = pd.Index([item.name for item in self.items])
        return frame

    def to_dict(self) -> dict[str, Any]:
        """The schema in plain JSON types."""
        return fields_to_dict(
            self.items, self.left_out, self.design, self.x_columns, self.covariate_columns
        ) | ({} if self.group is None else {"group": self.group})

    @classmethod
    def from_dict(cls, saved: Any) -> "Schema":
        """The inverse of `to_dict`. Raises `ModelFileError` if anything is amiss."""
        return cls(*fields_from_dict(saved))


def _named(frame: pd.DataFrame, what: str, *choices: Sequence[Any]) -> pd.DataFrame:
    for names in choices:
        if names and len(names) == frame.shape[1]:
            frame = frame.copy(deep=False)
            frame.columns = pd.Index(list(names), dtype=object, tupleize_cols=False)
            return frame
    expected = choices[0] or choices[1]
    raise InputError(
        f"{what} has {frame.shape[1]} features, but latentscore is expecting {len(expected)} "
        f"features as input: {listed(expected)}. Pass those columns in that order, or a data "
        "frame with their names."
    )
