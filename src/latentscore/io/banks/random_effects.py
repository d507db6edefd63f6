"""The random effects' variances and covariances in a table of parameters."""

from itertools import product

import numpy as np

from latentscore.data import Schema
from latentscore.data.messages import listed, unknown_name
from latentscore.exceptions import InputError
from latentscore.io.banks.reading import Bank
from latentscore.model import Kind, Model, Row
from latentscore.model.random_effects import random_columns
from latentscore.results.naming import RANDOM_KINDS, pair_term


def known_factor(bank: Bank, model: Model, schema: Schema) -> dict[Row, float]:
    """The model's own values for the table's covariance. A pair that it leaves out has none."""
    entries = [entry for entry in bank.entries if entry.kind == Kind.RANDOM]
    if not entries:
        return {}
    if not model.n_random_effects:
        raise InputError(
            "The table of parameters has random effects. State them and their groups, as in "
            "MNLFA(random='1 + time | id')."
        )
    columns = random_columns(model).tolist()
    terms, pairs = [schema.design.names[c] for c in columns], product(range(len(columns)), repeat=2)
    places = {(RANDOM_KINDS[j != k], pair_term(terms[j], terms[k])): (j, k) for j, k in pairs}
    covariance = np.diag(np.full(len(columns), np.nan))
    for entry in entries:
        if (place := places.get((str(entry.label), entry.term))) is None:
            known = [term for kind, term in places if kind == entry.label]
            raise unknown_name(entry.term, known, f"A {entry.label} row", "a term of random")
        covariance[place] = covariance[place[::-1]] = entry.value
    if lacking := [
        term for term, own in zip(terms, covariance, strict=True) if np.isnan(own).any()
    ]:
        raise InputError(f"The table of parameters lacks the random_variance of {listed(lacking)}.")
    try:
        # A fitted covariance may be singular, up to rounding.
        nudged = covariance + np.diag(1e-10 * np.diagonal(covariance) + 1e-300)
        factor = np.linalg.cholesky(nudged)
    except np.linalg.LinAlgError:
        raise InputError(
            "The table's random variances and covariances contradict each other: no effects can "
            "have them. If they were rounded, give more digits."
        ) from None
    pairs_held = zip(*np.tril_indices(len(columns)), strict=True)
    return {Row(Kind.RANDOM, -1, int(k), columns[j]): factor[j, k] for j, k in pairs_held}
