"""The part of a specification that exams add: a key."""

from dataclasses import dataclass, replace
from typing import Any

from latentscore.data import ReadOptions
from latentscore.exceptions import InputError
from latentscore.model.spec import ModelSpec


@dataclass(frozen=True, kw_only=True, eq=False)
class ExamSpec(ModelSpec):
    key: Any = None
    omitted: str = "missing"

    def reading(self) -> ReadOptions:
        if self.fixed is not None:
            self.refuse_known_parameters()
        return replace(super().reading(), key=self.key, omitted=self.omitted)

    def refuse_known_parameters(self) -> None:
        if self.key is not None or self.omitted != "missing":
            raise InputError("Known parameters take neither key nor omitted. Score X as 0 and 1.")
