"""What is to be fitted, in the user's own terms. Every estimator is a preset of this one value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from latentscore.data import ReadOptions
from latentscore.data.checks import check_choice, check_count, check_flag, is_number
from latentscore.data.groups import RandomFormula
from latentscore.data.limits import (
    MAX_CLASSES,
    MAX_DIMENSIONS,
    MAX_GROUP_FACTORS,
    MAX_STARTS,
    check_limit,
)
from latentscore.data.messages import shown
from latentscore.data.options import as_list
from latentscore.exceptions import InputError
from latentscore.model.bifactor import shared_by_all
from latentscore.model.families import OWN_PARAMETERS
from latentscore.model.items import answer_kinds
from latentscore.model.styles import stated_styles

# marginal: mean 0 and variance 1 over the sample. reference: where all covariates are 0.
# residual: mean 0 over the sample, and variance 1 given the average covariates.
# midpoint, location and mean link latent classes.
ScaleRule = Literal["marginal", "reference", "residual", "midpoint", "location", "mean"]
PRIOR_TARGETS = ("loading", "log_loading", "intercept", *OWN_PARAMETERS)
_READING = (
    "items",
    "categories",
    "missing_values",
    "reverse",
    "key",
    "omitted",
    "missing_covariates",
)


def is_auto(option: Any) -> bool:
    return isinstance(option, str) and option == "auto"


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelSpec:
    """Fields mean what the estimators' options of the same names do. Making one checks them."""

    items: Any = None
    categories: Any = None
    missing_values: Any = None
    reverse: Any = None
    key: Any = None
    omitted: str = "missing"
    missing_covariates: str = "error"

    item_type: Any = "auto"
    traits: Any = None
    traits_option: str = "traits"  # what the user calls them
    n_factors: Any = None  # to explore: every item loads on each of these, in place of traits
    rotation: str | None = None
    groups: Any = None  # factors beside one trait that is on all items
    testlet: bool = False
    styles: Any = None
    free_style_loadings: bool = False
    equal: Any = None
    difficulty: str | None = None
    steps: str | None = None
    item_covariates: Any = None  # a frame, with the items' names as its index

    mean: str | None = None
    variance: str | None = None
    correlation: str | None = None
    distribution: str = "normal"
    shrinkage: Any = None
    random: str | None = None

    dif: Any = None
    loading_dif: Any = None
    dif_candidates: str | None = None
    anchors: Any = None
    threshold_dif: bool = False

    n_classes: int | None = None  # None is no mixture
    n_init: int = 1
    equal_locations: bool = False
    membership: str | None = None

    scale: ScaleRule = "residual"
    fixed: Any = None
    prior: Any = "auto"

    def __post_init__(self) -> None:
        for option in ("items", "reverse", "anchors", "equal"):
            # Iterating a mapping such as {"q1": False} would name its keys, whatever their values.
            if isinstance(value := getattr(self, option), Mapping):
                raise InputError(f"{option} must be a list of item names, not {shown(value)}.")
        for option, example in (("difficulty", "criterion + rater"), ("steps", "criterion")):
            if not isinstance(value := getattr(self, option), str | None):
                raise InputError(f"{option} must be text such as {example!r}, not {shown(value)}.")
        self._check_dimensions()
        check_flag("threshold_dif", self.threshold_dif)
        if self.loading_dif is not None and not isinstance(self.loading_dif, Mapping):
            check_choice("loading_dif, unless it is None or a mapping,", self.loading_dif, ["same"])
        check_count("n_init", self.n_init)
        check_limit("starts", self.n_init, MAX_STARTS, "Lower n_init.")
        check_limit("classes", self.n_classes or 1, MAX_CLASSES, "Lower n_classes.")
        check_flag("equal_locations", self.equal_locations)
        _check_prior(self.prior)
        _check_shrinkage(self.shrinkage)

    def _check_dimensions(self) -> None:
        named = self.traits if self.groups is None else self.groups
        if named is not None and (not isinstance(named, Mapping) or not named):
            raise InputError(
                f"{self.traits_option} must map each name to its items, as in "
                f"{{'worry': ['q1', 'q2', 'q3']}}, not {shown(named)}."
            )
        size = self.n_dimensions
        check_flag("testlet", self.testlet)
        if self.has_trees and (self.groups or stated_styles(self.styles)):
            raise InputError(
                "Tree items bring their own styles, and take no other styles or groups."
            )
        if size > MAX_DIMENSIONS and self._is_nested:
            check_limit("groups", size - 1, MAX_GROUP_FACTORS, "Join some, or fit them in parts.")
        else:
            check_limit("dimensions", size, MAX_DIMENSIONS, "Fit groups of traits one at a time.")
        if _formulas("correlation", self.correlation) and size < 2:
            raise InputError("correlation needs at least two factors, or a style.")
        check_choice("distribution", self.distribution, ("auto", "normal", "flexible"))
        if self.distribution == "flexible" and size > 1:
            raise InputError("distribution='flexible' needs one factor, and no styles.")
        if self.random_formula and (size > 1 or self.n_classes or self.distribution == "flexible"):
            raise InputError(
                "random needs one factor with a normal distribution, and no styles. Fit each "
                "factor by itself, or leave random out."
            )
        if (
            self.random
            and isinstance(self.prior, Mapping)
            and {"loading", "log_loading"} & {*self.prior}
        ):
            raise InputError(
                "A prior on the loadings needs θ's variance to be held, and with random it is "
                "estimated. Use prior='auto', or hold known loadings with fixed."
            )
        if self.equal is not None and not (
            isinstance(self.equal, list | tuple)
            and all(isinstance(own, list | tuple) and len(own) > 1 for own in self.equal)
        ):
            raise InputError(
                "equal must hold lists of two or more items, as in [['sad_1', 'sad_2']], not "
                f"{shown(self.equal)}."
            )

    @property
    def _is_nested(self) -> bool:
        memberships: dict[str, set[Any]] = {}
        for name, items in (self.traits or {}).items():
            for item in as_list(items):
                memberships.setdefault(str(item), set()).add(name)
        is_nested = shared_by_all(list(memberships.values())) is not None
        return self.groups is not None or (is_nested and not (self.styles or self.has_trees))

    def has_type(self, item_type: str) -> bool:
        types = self.item_type.values() if isinstance(self.item_type, Mapping) else [self.item_type]
        return any(isinstance(name, str) and name == item_type for name in types)

    @property
    def has_trees(self) -> bool:
        return self.has_type("tree")

    @property
    def uses_item_covariates(self) -> bool:
        return self.difficulty is not None or self.steps is not None

    @property
    def n_dimensions(self) -> int:
        n_styles = len(stated_styles(self.styles)) + 2 * self.has_trees
        return len(self.traits or [None]) + len(self.groups or ()) + n_styles

    @property
    def random_formula(self) -> RandomFormula | None:
        return None if self.random is None else RandomFormula.of(self.random)

    @property
    def chooses_a_shape(self) -> bool:
        options = (self.distribution, self.mean, self.variance)
        return all(map(is_auto, options)) and self.n_dimensions == 1 and self.random is None

    def formula(self, option: str) -> str | None:
        """The effects on the mean or the variance from which a fit starts."""
        return "." if is_auto(value := getattr(self, option)) else value

    def reading(self) -> ReadOptions:
        """How to read the data."""
        formulas = _formulas("mean", self.formula("mean"))
        formulas += _formulas("variance", self.formula("variance"))
        formulas += _formulas("correlation", self.correlation)
        formulas += _formulas("membership", self.membership)
        candidates = _formulas("dif_candidates", self.dif_candidates)
        formulas += candidates if is_auto(self.dif) else _formulas("dif", self.dif, by_item=True)
        if isinstance(self.loading_dif, Mapping):
            formulas += _formulas("loading_dif", self.loading_dif, by_item=True)
        slopes, group = self.random_formula or (None, None)
        return ReadOptions(
            **{name: getattr(self, name) for name in _READING},
            item_kinds=answer_kinds(self.item_type),
            formulas=formulas + _formulas("random", slopes),
            group=group,
            shared_scale=bool(stated_styles(self.styles)) or self.has_trees,
            keep_constant=self.uses_item_covariates,
        )


def _formulas(option: str, value: Any, by_item: bool = False) -> tuple[str, ...]:
    """The formulas that an option holds."""
    values = list(value.values()) if by_item and isinstance(value, Mapping) else [value]
    for formula in values:
        if formula is not None and not isinstance(formula, str):
            raise InputError(
                f"{option} takes a formula such as 'age + site', or None, not {shown(formula)}."
            )
    return tuple(formula for formula in values if formula is not None)


def _check_prior(prior: Any) -> None:
    if prior is None or is_auto(prior):
        return
    if not isinstance(prior, Mapping):
        raise InputError(
            "prior must be 'auto', None, or a mapping such as {'log_loading': (0, 0.5)}, not "
            f"{shown(prior)}."
        )
    for target, pair in prior.items():
        check_choice("Each key of prior", target, PRIOR_TARGETS)
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and all(map(is_number, pair))
        if not (is_pair and pair[1] > 0):
            raise InputError(
                f"prior[{target!r}] must be a mean and a positive SD, not {shown(pair)}."
            )


def _check_shrinkage(shrinkage: Any) -> None:
    is_sound = isinstance(shrinkage, Mapping) and all(
        isinstance(key, str) and is_number(sd) and sd > 0 for key, sd in shrinkage.items()
    )
    if shrinkage is not None and not is_sound:
        raise InputError(
            "shrinkage must map effects to positive SDs, as in {'mean of theta ~ age': 0.1}, not "
            f"{shown(shrinkage)}."
        )
