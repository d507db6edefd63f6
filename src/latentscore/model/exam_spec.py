"""The part of a specification that exams add: a key, and what items share."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from latentscore.data import ReadOptions
from latentscore.data.messages import shown
from latentscore.exceptions import InputError
from latentscore.model.spec import ModelSpec


@dataclass(frozen=True, kw_only=True, eq=False)
class ExamSpec(ModelSpec):
    key: Any = None
    omitted: str = "missing"
    difficulty: str | None = None
    steps: str | None = None
    item_covariates: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, example in (("difficulty", "criterion + rater"), ("steps", "criterion")):
            if not isinstance(value := getattr(self, option), str | None):
                raise InputError(f"{option} must be text such as {example!r}, not {shown(value)}.")

    def reading(self) -> ReadOptions:
        if self.fixed is not None:
            self.refuse_known_parameters()
        shares = self.difficulty is not None or self.steps is not None
        return replace(super().reading(), key=self.key, omitted=self.omitted, keep_constant=shares)

    def refuse_known_parameters(self) -> None:
        if self.key is not None or self.omitted != "missing":
            raise InputError("Known parameters take neither key nor omitted. Score X as 0 and 1.")
