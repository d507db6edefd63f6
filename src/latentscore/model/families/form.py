"""An item described in linear *predictors*, intercept + loadings · θ.

A categorical item groups its predictors into *parts*, each a multinomial logit against a baseline
of 0, and says which parts and predictors each answer involves. The kernels and the curves both work
from that one description.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    """log P = Σ weight × predictor − Σ log normalisers of the parts + log(1 − exp(−gap))."""

    parts: tuple[int, ...]
    predictors: tuple[tuple[int, float], ...] = ()
    gap: tuple[int, int] | None = None  # the first intercept minus the second


class Form(NamedTuple):
    """One item, described in predictors.

    Its *terms* are intercept + loadings · θ for each intercept, then the family's own parameters.
    They are the predictors themselves, unless `mixing` adds them up.
    """

    scoring: np.ndarray  # (intercepts, dimensions): what multiplies loading × θ
    shift: np.ndarray  # (intercepts,): what multiplies an intercept DIF effect
    categories: tuple[int, ...]  # the category that each intercept is reported under
    parts: tuple[range, ...]
    answers: tuple[Answer, ...]
    free_slopes: tuple[int, ...] = ()  # intercepts that come with loadings of their own
    mixing: np.ndarray | None = None  # (predictors, terms)
    unions: tuple[int, ...] = ()  # parts whose log normaliser is added; see `hidden_states`
    nodes: tuple[str, ...] = ()  # a tree's names for its intercepts, in place of their categories


def numeric_form(n_dimensions: int) -> Form:
    """The form of an item with one predictor and a density of its own."""
    return Form(np.ones((1, n_dimensions)), np.ones(1), (0,), (range(1),), (Answer((0,)),))


def steps_form(n_dimensions: int, categories: Sequence[int], answers: Sequence[Answer]) -> Form:
    """A binary part for the step up to each of these categories, all with the same loadings."""
    n = len(categories)
    parts = tuple(range(step, step + 1) for step in range(n))
    return Form(np.ones((n, n_dimensions)), np.ones(n), tuple(categories), parts, tuple(answers))


def hidden_states(
    scoring: np.ndarray,
    shift: np.ndarray,
    categories: tuple[int, ...],
    answer_in: Mapping[tuple[int, ...], int],
) -> Form:
    """A multinomial logit over states, of which several may give the same answer.

    A state is named by its logit's weights on the terms, and the first one's are all 0. The states
    of one answer sum to the first of them times the normaliser of a *union* part.
    """
    states, given = np.array(list(answer_in), float), np.array(list(answer_in.values()))
    mixing, parts, answers = list(states[1:]), [range(len(states) - 1)], []
    for category in range(given.max() + 1):
        first, *others = np.flatnonzero(given == category).tolist()
        involved = (0, len(parts)) if others else (0,)
        answers.append(Answer(involved, ((first - 1, 1.0),) if first else ()))
        if others:
            parts.append(range(len(mixing), len(mixing) + len(others)))
            mixing += list(states[others] - states[first])
    plain = Form(scoring, shift, categories, tuple(parts), tuple(answers))
    return plain._replace(mixing=np.array(mixing), unions=tuple(range(1, len(parts))))
