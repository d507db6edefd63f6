"""A parameter that only some families have, beside intercepts and loadings."""

from collections.abc import Callable
from typing import Any, NamedTuple

from scipy.special import expit, logit


class Link(NamedTuple):
    """Between the value that tables show and the unbounded one that a `Form` works with."""

    name: str
    to_model: Callable[[Any], Any]
    to_table: Callable[[Any], Any]  # rising
    slope: Callable[[Any], Any]  # of `to_table`
    domain: str  # the tables' values, in words


def _expit_slope(value: Any) -> Any:
    return expit(value) * expit(-value)


LOGIT = Link("logit", logit, expit, _expit_slope, "a probability")


class OwnParameter(NamedTuple):
    """Everything about it. Numbers but `neutral` are on the model's side of the link."""

    name: str  # in tables, in banks and as a key of `prior`
    link: Link
    start: float
    limits: tuple[float, float]
    neutral: float | None = None  # the value, in a table, at which it does nothing
    prior: tuple[float, float] | None = None  # the mean and SD that prior="auto" gives it
