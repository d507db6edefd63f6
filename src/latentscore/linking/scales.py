"""Putting one calibration on the scale of another."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice, check_flag
from latentscore.data.messages import listed
from latentscore.engine.backends.threads import serial_blas
from latentscore.estimators import MNLFA, PartialCredit
from latentscore.exceptions import AnchorWarning, InputError, warn
from latentscore.fit.anchors.drift import find_drift
from latentscore.fit.anchors.pairs import Pairs
from latentscore.inference.tiled import in_parts
from latentscore.io.banks import read_bank
from latentscore.linking.methods import METHODS, Solved, solve
from latentscore.model import Kind
from latentscore.model.rescaling import Rescaling
from latentscore.results.bank_population import as_report, to_lend
from latentscore.results.calibration import Calibration, calibration_of, is_estimator
from latentscore.results.labels import chosen_items, one_trait


@dataclass(frozen=True, eq=False, repr=False)
class Link:
    """What `link` found: old θ = slope × new θ + intercept.

    Attributes
    ----------
    method : str
    slope, intercept : float
    slope_se, intercept_se : float
        The linking error: from the sampling of people in each fit, and from the choice of these
        common items. The intercept's is the error of the new scale's 0 on the old scale.
    drift : DataFrame
        A row for each common item. ``drift`` is how much harder it has become, in units of the
        old θ, and ``slope_drift`` about the log of its new discrimination over its old. Both are
        against the sound items, and have standard errors unless both sides are tables.
        ``probability`` is the chance that it has drifted, and ``drifted`` the verdict.
    model : estimator
        The new model on the old scale. Its standard errors include the linking error.

    Examples
    --------
    >>> import pandas as pd
    >>> from latentscore import linking
    >>> old = pd.DataFrame({"discrimination": 1.0, "difficulty": [-1, 0, 1]})
    >>> linking.link(old.assign(difficulty=[-1.5, -0.5, 0.5]), old)
    <Link by stocking_lord: slope 1.000 (SE 0.000), intercept 0.500 (SE 0.000); 0 of 3 drifted>
    """

    method: str
    slope: float
    intercept: float
    slope_se: float
    intercept_se: float
    drift: pd.DataFrame
    _build_model: Callable[[], Any]

    @cached_property
    def model(self) -> Any:
        return self._build_model()

    def __repr__(self) -> str:
        return (
            f"<Link by {self.method}: slope {self.slope:.3f} (SE {self.slope_se:.3f}), intercept "
            f"{self.intercept:.3f} (SE {self.intercept_se:.3f}); {self.drift['drifted'].sum()} of "
            f"{len(self.drift)} drifted>"
        )


def link(
    new: Any,
    old: Any,
    method: str = "stocking_lord",
    *,
    anchors: Any = None,
    drop_drifted: bool = True,
) -> Link:
    """Put a calibration on the scale of an older one, through the items that they share.

    Parameters
    ----------
    new, old : fitted estimator, or a table that `from_parameters` takes
        Each with one dimension. Items are matched by name.
    method : {"stocking_lord", "haebara", "mean_sigma", "mean_mean"}, default="stocking_lord"
        Match the common items' expected total, or their curves one by one, over the old
        population; or the mean of their thresholds, along with the thresholds' SD or the mean
        discrimination. Between two Rasch models the slope is 1.
    anchors : list, optional
        The common items to use. By default, all.
    drop_drifted : bool, default=True
        Whether items that have drifted are set aside, with a warning that names them.

    Returns
    -------
    Link

    Examples
    --------
    >>> from latentscore import TwoPL, linking, simulate
    >>> old = TwoPL().fit(simulate.pooled_studies(n=2000, random_state=0).X)
    >>> theta = [-0.5, 0.5, 0.5, 1.5] * 1000
    >>> new = TwoPL().fit(simulate.from_model(old, theta=theta, random_state=1).X)
    >>> found = linking.link(new, old)
    >>> round(found.intercept, 1), found.model.score().shape
    (0.5, (4000, 2))
    """
    check_choice("method", method, METHODS)
    check_flag("drop_drifted", drop_drifted)
    before, after = (one_trait(_to_compare(*pair), "link") for pair in ((old, new), (new, old)))
    pairs = Pairs.of(before, after, _common_items(before, after, anchors))
    with serial_blas():
        drift = find_drift(pairs, pairs.rough_line())
        solved = solve(pairs, method, drift.line, ~(drift.drifted & drop_drifted))
    if drop_drifted and (text := drift.description()):
        advice = "Choose anchors by their content." if drift.is_unclear else "They were set aside."
        warn(text + advice, AnchorWarning)
    bank = dict(zip(after.model.dimensions, to_lend(before).values(), strict=True))
    build = partial(_on_the_old_scale, copy(new), _levels(old), solved, as_report(bank))
    errors = np.sqrt(abs(solved.covariance.diagonal()))
    slope, intercept, slope_se, intercept_se = map(float, (*solved.line, *errors))
    return Link(method, slope, intercept, slope_se, intercept_se, drift.table, build)


def _as_model(source: Any, **options: Any) -> Any:
    if is_estimator(source):
        return source
    has_slopes = any(entry.kind == Kind.LOADING for entry in read_bank(source).entries)
    estimator = MNLFA if has_slopes else PartialCredit
    try:
        return estimator.from_parameters(source, **options)
    except InputError as error:
        advice = f"For options, give link {estimator.__name__}.from_parameters(table, ...)."
        raise InputError(f"{error} {advice}") from None


def _levels(source: Any) -> Any:
    """Of a model's categorical covariates, which a table of parameters does not list."""
    return calibration_of(source).schema.design.levels if is_estimator(source) else None


def _to_compare(source: Any, other: Any) -> Any:
    """A model. What a table does not say of its items is taken from the other calibration."""
    if is_estimator(source):
        return source
    options: dict[str, Any] = {"levels": _levels(other)}
    bank, known = read_bank(source), {}
    if is_estimator(other):
        theirs = calibration_of(other)
        known = dict(zip(theirs.item_names, theirs.model.items, strict=True))
    steps = {item: own for item, own in bank.intercepts().items() if len(own) > 1}
    types = bank.item_types()
    untyped = [item for item in steps if item not in types]
    usual = {known[item].family.name for item in untyped if item in known}
    if len(usual) == 1 and any(entry.kind == Kind.LOADING for entry in bank.entries):
        options["item_type"] = types | dict.fromkeys(untyped, usual.pop())
    # Names that are no codes make the categories match by their order.
    options["categories"] = {
        item: [f"step {k}" for k in range(len(own) + 1)]
        for item, own in steps.items()
        if bank.facts[item].scale is None and own[0].category is None
    } or None
    return _as_model(source, **options)


def _common_items(old: Calibration, new: Calibration, anchors: Any) -> list[Any]:
    if anchors is not None:
        chosen_items(anchors, new.schema, "anchors")
        return [old.item_names[j] for j in chosen_items(anchors, old.schema, "anchors")]
    present = set(new.item_names)
    if not (names := [name for name in old.item_names if name in present]):
        raise InputError(
            f"The two forms share no item, so nothing links them: the new one has "
            f"{listed(new.item_names, 3)}, and the old one {listed(old.item_names, 3)}. Give the "
            "same items the same names. If some people took both forms, fit both in one model."
        )
    return names


def _on_the_old_scale(
    new: Any, levels: Any, solved: Solved, reports: dict[str, pd.DataFrame]
) -> Any:
    linked = copy(_as_model(new, levels=levels))
    calibration, (line, covariance, following) = calibration_of(linked), solved
    origin, unit = np.array([[-line.intercept / line.slope]]), np.array([1 / line.slope])
    rescaling, training = Rescaling(calibration.model), calibration.training

    def values_at(slope: float, intercept: float) -> np.ndarray:
        moves = np.array([[-intercept / slope]]), np.array([1 / slope])
        return rescaling.moved(calibration.model.values, *moves)

    if uncertainty := calibration.uncertainty_if_any():
        moved = partial(rescaling.moved_changes, origin=origin, unit=unit)
        step = 1e-5 * abs(line.slope)
        changes = [values_at(*(line + x)) - values_at(*(line - x)) for x in step * np.eye(2)]
        tangents = np.transpose(changes) / (2 * step)
        # The line rests on the same estimates that it moves.
        own, roots = in_parts(uncertainty.covariance)
        with_line = moved(own @ following.T + roots @ (following @ roots).T)
        uncertainty = uncertainty.mapped(moved).plus(
            tangents, with_line + tangents @ covariance / 2
        )
    errors = {"slope_variance": covariance[0, 0], "intercept_variance": covariance[1, 1]}
    report = pd.DataFrame([line]).assign(**errors, covariance=covariance[0, 1])
    if (shared := calibration.reports.get("shared_marks")) is not None:
        variances = shared[["variance", "absorbed"]] * line.slope**2
        reports = reports | {"shared_marks": shared.assign(**variances)}
    if training:
        at = training.optimum
        at = at._replace(origin=at.origin + at.unit * origin, unit=at.unit * unit)
        training = training._replace(optimum=at)
    linked.calibration_ = replace(
        calibration,
        model=calibration.model.with_values(values_at(*line)),
        population=calibration.population.moved(origin, unit),
        training=training,
        known_uncertainty=uncertainty,
        reports=calibration.reports | reports | {"link": report},
    )
    return linked
