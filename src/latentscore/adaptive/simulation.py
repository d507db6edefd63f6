"""Many adaptive tests of people whose θ is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentscore.adaptive.pool import Pool
from latentscore.adaptive.rules import SHARED_DOCS, Options, Rules
from latentscore.adaptive.sittings import Sittings, check_range
from latentscore.data import Schema
from latentscore.data.checks import check_flag, generator
from latentscore.data.coded import joined
from latentscore.data.messages import listed
from latentscore.data.tables.frames import aligned, as_frame
from latentscore.engine.backends.threads import ordered_map, serial_blas
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.results.labels import design_at, one_trait

_NUMBERS_AT_ONCE = 2_500_000  # people × items
_ROUNDS = 20  # of counting exposure, while an item is used up


def simulate(
    model: Any,
    theta: Any,
    *,
    covariates: Any = None,
    return_answers: bool = False,
    random_state: Any = None,
    **options: Any,
) -> Any:
    """Simulate an adaptive test for each of many people, by the same rules as `Test`.

    Parameters
    ----------
    model : fitted estimator with one dimension
    theta : array-like of shape (n_people,)
        The true values.
    covariates : DataFrame with a row for each person, or one mapping for all, optional
        Without them, everyone has the population's prior, and DIF is as at typical covariates.
    return_answers : bool, default=False
    random_state : int or numpy.random.Generator, optional
    {shared}

    Returns
    -------
    scores : DataFrame
        The columns of `score`, and ``n_items``.
    answers : DataFrame
        Only with `return_answers`: a column for each item, missing where it was not given. So
        ``answers.notna().mean()`` is the items' exposure.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from latentscore import TwoPL, adaptive
    >>> bank = pd.DataFrame({"discrimination": 2.0, "difficulty": np.linspace(-3, 3, 100)})
    >>> model = TwoPL.from_parameters(bank)
    >>> tests = adaptive.simulate(model, np.zeros(500), target_se=0.3, random_state=0)
    >>> list(tests.columns), bool(tests["theta_se"].max() <= 0.3)
    (['theta', 'theta_se', 'n_items'], True)
    """
    check_flag("return_answers", return_answers)
    calibration, rng = one_trait(model, "An adaptive test"), generator(random_state)
    schema, pool = calibration.schema, Pool.of(calibration)
    rules, (truth, design) = Rules(Options.of(options), schema), _people(theta, covariates, schema)
    check_range(calibration, design, truth.index)
    n, rate, values = len(truth), rules.options.max_exposure, truth.to_numpy()
    order, uses = np.arange(n), np.zeros(len(schema.items))
    size = max(_NUMBERS_AT_ONCE // max(len(uses), 500), 1)
    if rate is not None:
        _check_exposure(rules, rate)
        allowed = max(int(rate * n + 1e-9), 1)
        order, size = rng.permutation(n), min(max(allowed // _ROUNDS, 1), size)
    seed = int(rng.integers(2**63))

    def run(start: int) -> tuple[pd.DataFrame, Any]:
        people, overuse = order[start : start + size], np.zeros(len(uses))
        if rate is not None:
            # Spare what is at the limit so far, or could pass it in the end.
            overuse = uses * ((uses >= rate * start) | (uses + len(people) > allowed))
        tests = Sittings(calibration, rules, design[people], covariates is not None)
        luck = np.random.default_rng([seed, start])
        while len(going := people[tests.going]):
            items, drawn = tests.choose(luck.random(len(going)), overuse), np.empty(len(going))
            for own, curve in pool.curves(items, values[going, None], design[going]):
                drawn[own] = curve.draw(luck).ravel()
            tests.record(items, drawn)
        if rate is not None:
            uses[:] += np.bincount(tests.given[tests.given >= 0], minlength=len(uses))
        scores = tests.scores().assign(n_items=(tests.given >= 0).sum(axis=1))
        return scores, tests.sample(np.arange(len(people))).answers if return_answers else None

    n_jobs = (
        calibration.n_jobs if rate is None else 1
    )  # exposure makes each round wait for the last
    with serial_blas():
        scores, answers = zip(*ordered_map(run, range(0, n, size), n_jobs), strict=True)
    if rate is not None and (overused := np.flatnonzero(uses > allowed).tolist()):
        warn(
            f"These were in up to {uses.max() / n:.1%} of the tests, as no other item met the "
            f"rules: {listed(schema.items[j].name for j in overused)}. Raise max_exposure, shorten "
            "the tests, or add items.",
            DataWarning,
        )
    back = np.argsort(order)
    result = pd.concat(scores).take(back).set_axis(truth.index)
    if not return_answers:
        return result
    codes, numbers, _ = joined(answers).take(back).dense()
    return result, schema.decode(codes, numbers).set_axis(truth.index)


simulate.__doc__ = simulate.__doc__ and simulate.__doc__.replace("{shared}", SHARED_DOCS)


def _people(theta: Any, covariates: Any, schema: Schema) -> tuple[pd.Series, np.ndarray]:
    """The true values, and the design."""
    table = pd.DataFrame(theta if np.ndim(theta) else [theta])
    if table.shape[1] != 1 or not len(table):
        raise InputError("theta must hold one true value for each person.")
    truth = pd.to_numeric(table.iloc[:, 0], errors="coerce").astype(float)
    if wrong := np.count_nonzero(~np.isfinite(truth)):
        raise InputError(f"theta is not a finite number for {wrong:,} people. Leave them out.")
    if isinstance(covariates, Mapping | None) and not any(
        map(np.ndim, (covariates or {}).values())
    ):
        return truth, design_at(schema, covariates).repeat(len(truth), axis=0)
    if not schema.design.sources:
        raise InputError("covariates were given, but the model has none. Leave them out.")
    frame = as_frame(covariates, "covariates")[0]
    is_labelled = isinstance(theta, pd.Series | pd.DataFrame)
    frame = aligned(frame, truth.index, "covariates", is_labelled, to="theta")
    return (truth if is_labelled else truth.set_axis(frame.index)), schema.design.matrix(frame)


def _check_exposure(rules: Rules, rate: float) -> None:
    length = rules.length if rules.has_fixed_length else rules.options.min_items
    sizes = np.bincount(rules.area[rules.offered], minlength=len(rules.fewest))
    fewest = np.maximum(rules.fewest, length - (rules.most.sum() - rules.most))
    if (least := max(length / sizes.sum(), (fewest / np.maximum(sizes, 1)).max())) > rate:
        raise InputError(
            f"Such tests use some items at least {least:.1%} of the time, so max_exposure={rate} "
            "cannot hold. Raise it, shorten the tests, or add items."
        )
