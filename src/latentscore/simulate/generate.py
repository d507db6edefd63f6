"""New people and answers from any model."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.checks import check_count, generator
from latentscore.data.groups import Groups
from latentscore.data.items.coding import NO_ANSWER
from latentscore.data.messages import listed, shown
from latentscore.data.tables.frames import aligned, as_frame
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError
from latentscore.model import Model
from latentscore.results.calibration import Calibration, calibration_of
from latentscore.simulate.sample import SimulatedSample


class _People(NamedTuple):
    index: pd.Index
    source: str  # the argument that it came from


def from_model(
    model: Any,
    n: int | None = None,
    covariates: Any = None,
    theta: Any = None,
    missing: Any = 0.0,
    random_state: Any = None,
) -> SimulatedSample:
    """Simulate people and their answers from a fitted, loaded or hand-built model.

    Parameters
    ----------
    model : fitted estimator
    n : int, optional
        The number of people. By default one for each row of `covariates`, `theta` or `missing`,
        or else as many as were fitted.
    covariates : DataFrame, optional
        A row for each person. Needed if the model has covariates. With `random` it holds the
        grouping column too, and each group gets new effects.
    theta : array, Series or DataFrame, optional
        True values, with a column for each dimension. By default they are drawn from the model.
    missing : float, or boolean DataFrame or array of shape (n, n_items), default=0
        The chance that an answer is missing, or True where it is, as ``X.isna()`` gives.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    SimulatedSample
        `X` is in the codes that the model was fitted to. `theta` is a Series, or with several
        dimensions a DataFrame. A mixture also gives `classes`.

    Examples
    --------
    >>> from latentscore import TwoPL, simulate
    >>> model = TwoPL().fit(simulate.pooled_studies(random_state=0).X)
    >>> simulate.from_model(model, n=2000, missing=0.1, random_state=0)
    <SimulatedSample: 2,000 people, 12 items>
    """
    calibration, rng = calibration_of(model), generator(random_state)
    truth, schema = calibration.model, calibration.schema
    if covariates is not None:
        covariates = as_frame(covariates, "covariates")[0]
    elif schema.design.sources:
        raise InputError(
            f"The model has the covariates {listed(schema.design.covariates)}. Pass a table of "
            "them as covariates, with a row for each person to simulate."
        )
    tables = {"covariates": covariates, "theta": theta, "missing": missing}
    people = _people(calibration, n, {k: v for k, v in tables.items() if np.ndim(v)})
    index = people.index
    design = schema.design.matrix(covariates) if schema.design.sources else np.ones((len(index), 1))

    if theta is None and truth.n_random_effects:
        classes = np.zeros(len(index), int)
        values = _draw_theta_in_groups(truth, design, _groups(covariates, schema.group), rng)
    elif theta is None:
        classes = _draw_classes(truth.class_probabilities(design), rng)
        values = _draw_theta(truth, design, classes, rng)
    else:
        values = _given_theta(theta, people, truth.dimensions)
        classes = _draw_classes(truth.class_probabilities_given(values, design), rng)
    mask = _mask(missing, people, calibration.item_names) if np.ndim(missing) else None
    rate = 0.0 if mask is not None else _rate(missing)
    codes, measured = draw_answers(calibration, values, design, classes, rng)
    if mask is not None:
        codes[mask] = NO_ANSWER
    elif rate:
        for column in codes.T:
            column[rng.random(len(index)) < rate] = NO_ANSWER

    true_values = pd.DataFrame(values, index, list(truth.dimensions))
    return SimulatedSample(
        X=schema.decode(codes, measured).set_axis(index),
        theta=true_values.iloc[:, 0] if values.shape[1] == 1 else true_values,
        covariates=None if covariates is None else covariates.set_axis(index).copy(),
        classes=pd.Series(classes, index, name="class") if truth.has_classes else None,
        build_model=partial(copy, copy(model)),
    )


def _people(calibration: Calibration, n: int | None, tables: dict[str, Any]) -> _People:
    sizes = {name: len(table) for name, table in tables.items()}
    if n is not None:
        sizes = {"n": n} | sizes
    elif not sizes:
        if calibration.statistics is None:
            raise InputError("This model was built from parameters. Pass n, the number of people.")
        sizes = {"n": round(calibration.statistics.n)}
    size = next(iter(sizes.values()))
    check_count("n", size)
    if any(other != size for other in sizes.values()):
        stated = " and ".join(f"{name} gives {count:,}" for name, count in sizes.items())
        raise InputError(f"The numbers of people differ: {stated}. Give each person one row.")
    for name, table in tables.items():
        if isinstance(table, pd.Series | pd.DataFrame):
            return _People(table.index, name)
    return _People(pd.RangeIndex(size), "n")


def _columns(name: str, table: Any, people: _People, columns: list[Any]) -> np.ndarray:
    """An array with these rows and columns; pandas objects are matched by label."""
    if isinstance(table, pd.Series | pd.DataFrame):
        table = aligned(table, people.index, name, to=people.source)
    if isinstance(table, pd.DataFrame):
        if absent := [column for column in columns if column not in table.columns]:
            raise InputError(f"{name} has no column for {listed(absent)}. Add it.")
        table = table[columns]
    values = np.asarray(table).reshape(len(people.index), -1)
    if values.shape[1] != len(columns):
        raise InputError(
            f"{name} has {values.shape[1]} columns, but needs one for each of {listed(columns)}."
        )
    return values


def _given_theta(theta: Any, people: _People, dimensions: tuple[str, ...]) -> np.ndarray:
    if not np.ndim(theta):
        theta = np.full((len(people.index), len(dimensions)), theta)
    values = _columns("theta", theta, people, list(dimensions))
    values = pd.DataFrame(values).apply(pd.to_numeric, errors="coerce").to_numpy(float, copy=True)
    if wrong := np.count_nonzero(~np.isfinite(values).all(axis=1)):
        raise InputError(f"theta is not a finite number for {wrong:,} people. Leave them out.")
    return values


def _mask(missing: Any, people: _People, items: list[Any]) -> np.ndarray:
    mask = _columns("missing", missing, people, items)
    if mask.dtype != bool:
        raise InputError("missing must be a rate, or a table of True and False such as X.isna().")
    return mask


def _rate(missing: Any) -> float:
    if missing is None:
        return 0.0
    if isinstance(missing, str | bool) or not 0 <= missing < 1:
        raise InputError(f"missing must be at least 0 and below 1, such as 0.1, not {missing!r}.")
    return float(missing)


def _draw_classes(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)


def _draw_theta(
    model: Model, design: np.ndarray, classes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    theta = rng.standard_normal((len(design), len(model.dimensions)))
    theta = theta if model.shape is None else model.shape.from_normal(theta)
    for c in range(model.n_classes):
        own = classes == c
        rows = design[own] if design.shape[1] > 1 else design[:1]
        spread = np.einsum("...ij,...j->...i", model.latent_root(rows, c), theta[own])
        theta[own] = model.latent_mean(rows, c) + spread
    return theta


def _groups(covariates: pd.DataFrame | None, name: Any) -> np.ndarray:
    """Each row's group, numbered from 0."""
    groups = None if covariates is None else Groups.of(Table(covariates), name, ())
    if groups is None:
        raise InputError(
            f"The model has random effects. Pass covariates with a column {shown(name)} that puts "
            "the rows to simulate into groups."
        )
    return pd.factorize(groups.numbers)[0]


def _draw_theta_in_groups(
    model: Model, design: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    effects = rng.standard_normal((groups.max() + 1, model.n_random_effects))[groups]
    residuals = model.residual_sd(design) * rng.standard_normal(len(design))
    shifts = (model.random_slopes(design) * effects).sum(axis=1)
    return model.latent_mean(design) + (shifts + residuals)[:, None]


def draw_answers(
    calibration: Calibration,
    theta: np.ndarray,
    design: np.ndarray,
    classes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Codes for every item, and values for the normal and count items."""
    model, n = calibration.model, len(theta)
    is_measured = np.array([not item.is_categorical for item in calibration.schema.items])
    codes = np.zeros((n, len(is_measured)), np.int8, order="F")
    measured = np.zeros((n, is_measured.sum()), order="F")
    places, curves = np.cumsum(is_measured) - 1, model.curves
    for c in np.unique(classes).tolist():
        own = classes == c if model.n_classes > 1 else slice(None)
        own_theta, own_design = theta[own], design[own]
        for batch in curves.batches(len(own_theta)):
            # People lie along the nodes' axis when items take the rows.
            points = own_theta[None, None] if len(batch) > 1 else own_theta[:, None, None]
            drawn = curves.curve(batch, points, own_design, [c]).draw(rng).reshape(len(batch), -1)
            for j, answers in zip(batch, drawn, strict=True):
                column = measured[:, places[j]] if is_measured[j] else codes[:, j]
                column[own] = answers
    return codes, measured
