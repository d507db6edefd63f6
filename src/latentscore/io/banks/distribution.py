"""The distribution of θ that the rows of a table carry."""

from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from latentscore.data.messages import listed
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.io.banks.reading import Bank, Entry, read_bank
from latentscore.model import Kind
from latentscore.results.bank_population import Moments
from latentscore.results.carried import unusual

_KINDS = {"mean": Kind.MEAN, "correlation": Kind.CORRELATION, "shape": Kind.SHAPE}
_ON_LOGS = {"variance": Kind.LOG_VARIANCE, "share": Kind.MEMBERSHIP}


def with_distribution(bank: Bank, stated: dict[str, float | None]) -> Bank:
    """The bank with entries for its distribution. A `stated` mean or variance comes first."""
    # Some rows of a table keep the columns of dimensions that only its other rows measure.
    measured = {entry.dimension for entry in bank.entries}.union(bank.style_weights())
    entries, dimensions = [], [d for d in bank.dimensions() if d in measured] or ["theta"]
    named = {*dimensions, *map(",".join, permutations(dimensions, 2))}
    skipped = {kind for kind, value in stated.items() if value is not None}
    for c in dict.fromkeys(c for _, c in bank.carried):
        rows = [row for (_, own), row in bank.carried.items() if own == c]
        triples = _agreed(rows)
        if triples is None and not (skipped and len(dimensions) == 1 and c is None):
            warn(
                "The rows of the table differ in their latent_distribution, so it is not used. "
                "They come from fits to different people or on different scales. If they are on "
                "one scale, drop that column, and state prior_mean and prior_variance.",
                DataWarning,
            )
        for kind, of, value in triples or ():
            if kind in skipped or not (kind in ("share", "shape") or of in named):
                continue
            entries.append(_entry(kind, of, value)._replace(latent_class=c))
    return replace(bank, entries=[*bank.entries, *entries])


def _agreed(rows: list[Any]) -> tuple[Any, ...] | None:
    """Items that were linked in different years agree on the first year's population."""
    if len(cells := {row.distribution for row in rows}) > 1:
        cells = {_as_triples(row.bank_population) or row.distribution for row in rows}
        cells = {unusual(list(cell)) for cell in cells}
    return cells.pop() if len(cells) == 1 else None


def _as_triples(moments: tuple[Any, ...]) -> tuple[Any, ...]:
    means = [("mean", name, mean) for name, mean, _ in moments]
    return (*means, *(("variance", name, variance) for name, _, variance in moments))


def _entry(kind: str, of: str, value: float) -> Entry:
    if kind in _ON_LOGS and value > 0:
        return Entry(_ON_LOGS[kind], float(np.log(value)), dimension=of)
    if kind not in _KINDS:
        raise InputError(f"The table's latent_distribution cannot have a {kind} of {value:g}.")
    return Entry(_KINDS[kind], value, dimension=of, category=of, label=kind)


def borrowed_by(bank: Bank) -> Moments:
    """The population to which all of the table's items were linked."""
    cells = {row.bank_population for row in bank.carried.values()}
    return {name: (m, v) for name, m, v in cells.pop()} if len(cells) == 1 else {}


def lent_by(table: Any) -> Moments:
    """As `to_lend`, for a table of parameters."""
    if "latent_distribution" not in table and "bank_population" not in table:
        return {}
    bank = read_bank(table)
    values = {(kind, of): v for kind, of, v in _agreed(list(bank.carried.values())) or ()}
    own = {of: (values.get(("mean", of), 0), values.get(("variance", of), 1)) for _, of in values}
    return own | dict(borrowed_by(bank))


def warn_of_lost_dif(bank: Bank) -> None:
    if moved := {item: own.varies_with for item, own in bank.facts.items() if own.varies_with}:
        covariate = next(iter(moved.values()))[0]
        warn(
            f"The table leaves out the DIF of {listed(moved, 5)}, so everyone gets the values of a "
            "typical person. Pass parameters() instead, or make the table for one kind of person "
            f"with item_parameters({{{covariate!r}: ...}}).",
            DataWarning,
        )
