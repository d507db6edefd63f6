"""One person's adaptive test."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentscore.adaptive.rules import SHARED_DOCS, Options, Rules
from latentscore.adaptive.sittings import Sittings, check_range
from latentscore.data import Schema
from latentscore.data.checks import generator, is_number
from latentscore.data.items.answers import Answers, Codebook
from latentscore.data.items.coding import NO_ANSWER, OMISSION, places
from latentscore.data.messages import shown
from latentscore.data.tables.cells import key_of, label_of
from latentscore.data.tables.table import Table
from latentscore.exceptions import InputError
from latentscore.io.saving.values import from_plain, to_plain
from latentscore.model.items import by_item
from latentscore.results.labels import chosen_items, covariate_values, design_at, one_trait


class Test:
    """An adaptive test for one person: ask `next_item`, record its `answer`, until it is `done`.

    Parameters
    ----------
    model : fitted estimator with one dimension
    covariates : mapping or one-row DataFrame, optional
        The person's, for DIF and the prior. Those left out are at their mean or commonest level.
        Without any, the prior is the population's.
    exposure : mapping or Series, optional
        For `max_exposure`: the share of the earlier tests that each item was in.
    random_state : int or numpy.random.Generator, optional
        For `n_best`.
    {shared}

    Attributes
    ----------
    done : bool
    answers : dict
        From item to answer, in the order of the test. A skipped item has None, or "omitted" if
        the model counts omissions as wrong. The model's `score` takes them as a row.

    Examples
    --------
    >>> import pandas as pd
    >>> from latentscore import TwoPL, adaptive
    >>> bank = pd.DataFrame({"discrimination": 1.5, "difficulty": [-1, 0, 1]}, list("abc"))
    >>> test = adaptive.Test(TwoPL.from_parameters(bank), max_items=2)
    >>> while not test.done:
    ...     test.answer(test.next_item(), 1)
    >>> test.answers, round(float(test.score()["theta"]), 1)
    ({'b': 1, 'c': 1}, 1.1)
    """

    __test__ = False  # for pytest, in the files of those who import it

    def __init__(
        self,
        model: Any,
        covariates: Any = None,
        *,
        exposure: Any = None,
        random_state: Any = None,
        **options: Any,
    ) -> None:
        calibration = one_trait(model, "An adaptive test")
        self._model, self._schema = model, calibration.schema
        rules, covariates = Rules(Options.of(options), self._schema), covariate_values(covariates)
        self._overuse = _overuse(exposure, rules.options.max_exposure, self._schema)
        design = design_at(self._schema, covariates)
        check_range(calibration, design, pd.RangeIndex(1))
        self._sitting = Sittings(calibration, rules, design, bool(covariates))
        self._seed = int(generator(random_state).integers(2**53))
        self._options = options | {"covariates": covariates, "exposure": exposure}
        self._answers: dict[Any, Any] = {}

    @property
    def done(self) -> bool:
        return not len(self._sitting.going)

    @property
    def answers(self) -> dict[Any, Any]:
        return dict(self._answers)

    def next_item(self) -> Any:
        """The name of the item to give now, which stays the same until an answer; None if `done`.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import TwoPL, adaptive
        >>> bank = pd.DataFrame({"discrimination": [1, 2], "difficulty": 0}, ["a", "b"])
        >>> adaptive.Test(TwoPL.from_parameters(bank)).next_item()
        'b'
        """
        if self.done:
            return None
        luck = np.random.default_rng([self._seed, self._sitting.step]).random(1)
        return self._schema.items[self._sitting.choose(luck, self._overuse)[0]].name

    def answer(self, item: Any, value: Any) -> None:
        """Record an answer, in the codes that `score` takes.

        A missing one skips the item, which counts as given. The item need not be `next_item`.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import TwoPL, adaptive
        >>> bank = pd.DataFrame({"discrimination": [1, 2], "difficulty": 0}, ["a", "b"])
        >>> test = adaptive.Test(TwoPL.from_parameters(bank))
        >>> test.answer("b", None)
        >>> test.next_item()
        'a'
        """
        [number] = chosen_items([item], self._schema, "answer")
        if (name := self._schema.items[number].name) in self._answers:
            raise InputError(f"{shown(name)} has been answered already. Ask for next_item().")
        if self.done:
            raise InputError(f"This test is done, so it takes no answer to {shown(name)}.")
        if not pd.api.types.is_scalar(value):
            raise InputError(f"The answer to {shown(name)} must be one value, not {shown(value)}.")
        code, coding = _coded(self._schema, number, value), self._schema.items[number]
        if np.isnan(code) and coding.omitted_is_wrong:  # a blank would pass for not reached
            code, value = 0.0, OMISSION
        self._sitting.record(np.array([number]), np.array([code]))
        self._answers[name] = None if key_of(value) is None else label_of(value)

    def score(self) -> pd.Series:
        """The score so far and its standard error, as the model's `score` gives them.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import TwoPL, adaptive
        >>> bank = pd.DataFrame({"discrimination": [1, 2], "difficulty": 0}, ["a", "b"])
        >>> test = adaptive.Test(TwoPL.from_parameters(bank))
        >>> test.answer("b", 0)
        >>> test.score().round(1).to_dict()
        {'theta': -0.6, 'theta_se': 0.8}
        """
        return self._sitting.scores().iloc[0].rename(None)

    def to_dict(self) -> dict[str, Any]:
        """The options and the answers in plain JSON types, for `from_dict`. It holds no model.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import TwoPL, adaptive
        >>> bank = pd.DataFrame({"discrimination": [1, 2], "difficulty": 0}, ["a", "b"])
        >>> list(adaptive.Test(TwoPL.from_parameters(bank)).to_dict())
        ['options', 'seed', 'answers']
        """
        options = {
            name: to_plain(value.to_dict() if isinstance(value, pd.Series) else value, name)
            for name, value in self._options.items()
        }
        return {
            "options": options,
            "seed": self._seed,
            "answers": to_plain(self._answers, "answer"),
        }

    @classmethod
    def from_dict(cls, model: Any, state: Mapping[str, Any]) -> "Test":
        """Take up a test where `to_dict` left it, with the same model.

        Examples
        --------
        >>> import pandas as pd
        >>> from latentscore import TwoPL, adaptive
        >>> bank = pd.DataFrame({"discrimination": [1, 2], "difficulty": 0}, ["a", "b"])
        >>> test = adaptive.Test(model := TwoPL.from_parameters(bank))
        >>> test.answer("b", 0)
        >>> adaptive.Test.from_dict(model, test.to_dict()).next_item()
        'a'
        """
        if not (isinstance(state, Mapping) and state.keys() == {"options", "seed", "answers"}):
            raise InputError("state must be what to_dict gave. If it is JSON text, use json.loads.")
        test = cls(model, **{name: from_plain(value) for name, value in state["options"].items()})
        test._seed = int(state["seed"])
        for item, value in from_plain(state["answers"]).items():
            test.answer(item, value)
        return test

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self._model, self.to_dict())

    def __repr__(self) -> str:
        return f"<Test: {len(self._answers)} items given{', done' * self.done}>"


Test.__doc__ = Test.__doc__ and Test.__doc__.replace("{shared}", SHARED_DOCS)


def _overuse(exposure: Any, rate: float | None, schema: Schema) -> np.ndarray:
    if exposure is None and rate is None:
        return np.zeros(len(schema.items))
    if rate is None or not isinstance(exposure, Mapping | pd.Series):
        raise InputError(
            "One test knows nothing of the others, so max_exposure and exposure go together. Map "
            "each item to the share of the earlier tests that it was in; for the first test, {}."
        )
    stated = by_item("exposure", dict(exposure.items()), schema)
    shares = np.zeros(len(schema.items))
    if not all(is_number(share) and 0 <= share <= 1 for share in stated.values()):
        raise InputError("exposure must hold shares from 0 to 1. Divide counts by the tests given.")
    shares[list(stated)] = list(stated.values())
    return shares * (shares >= rate)


def _coded(schema: Schema, number: int, value: Any) -> float:
    """The model's code or number for an answer; NaN for none."""
    item, key = schema.items[number], key_of(value)
    lookup = item.lookup()
    if item.is_categorical and key not in lookup.beyond and key in lookup.codes:
        code = lookup.codes[key]
    elif item.is_scored and key in places(item.options):
        code = lookup.otherwise
    elif not item.is_categorical and key not in item.missing and _is_plain(item.kind, value):
        return float(item.mirrored(value))
    else:  # the reader of tables has the checks; an option may be one that other items show
        items, at = (schema.items, number) if item.options else ([item], 0)
        X = pd.DataFrame([[value]], columns=pd.Index([item.name], tupleize_cols=False))
        coded = Answers(Table(X), items, np.ones(1, bool)).encode(Codebook(items)).answers.dense()
        if (code := coded.codes[0, at]) != NO_ANSWER and not item.is_categorical:
            return coded.values[0, 0]
    return float(code) if code != NO_ANSWER else np.nan


def _is_plain(kind: str, value: Any) -> bool:
    is_moderate = is_number(value) and abs(value) < 1e15
    return is_moderate and (kind == "normal" or (value >= 0 and value % 1 == 0))
