"""A study's finished replications on disk: a line of JSON for the design, then one for each."""

import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from latentscore.data.messages import listed, shown
from latentscore.exceptions import InputError, LatentScoreWarning, warn
from latentscore.simulate.replication import Outcome

# A condition, as canonical text, and a replication's number.
Task = tuple[str, int]
Results = dict[Task, dict[str, Outcome]]

_FORMAT = "latentscore study 1"
_REMEDY = "Choose another checkpoint file, or delete this one to start again."
# Loose enough for another machine's rounding.
_TOLERANCE = {"rel_tol": 1e-6, "abs_tol": 1e-12}


class Checkpoint:
    """A file that only grows, so that a kill can damage no more than its last line."""

    def __init__(self, path: str | os.PathLike, design: dict[str, Any]) -> None:
        self._path = Path(path)
        self._header = {"format": _FORMAT, **design}

    def resume(self, run: Callable[[Iterable[Task]], Iterable[Any]]) -> Results:
        """Return the results so far, if `run` still gives them, and make ready for more."""
        content = self._path.read_bytes() if self._path.exists() else b""
        header = _as_line(self._header)
        if header.startswith(content):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(header)
            return {}
        *lines, unfinished = content.split(b"\n")
        self._check_design(lines[0] if lines else b"")
        try:
            records = map(json.loads, lines[1:])
            stored = {(key, replication): outcomes for key, replication, outcomes in records}
        except (ValueError, TypeError):
            raise InputError(f"The checkpoint {self._path} is damaged. {_REMEDY}") from None
        self._check_results(stored, run)
        os.truncate(self._path, len(content) - len(unfinished))
        return stored

    def append(self, record: Any) -> None:
        with self._path.open("ab") as file:
            file.write(_as_line(record))

    def _check_design(self, line: bytes) -> None:
        try:
            saved = json.loads(line)
        except ValueError:
            saved = None
        if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
            raise InputError(f"{self._path} is not a study checkpoint. Choose another file.")
        saved["analyses"] = sorted(saved.get("analyses", ()))
        changed = [part for part, value in self._header.items() if saved.get(part) != value]
        if changed:
            raise InputError(
                f"The checkpoint {self._path} is from another design: it differs in "
                f"{' and '.join(changed)}. {_REMEDY}"
            )

    def _check_results(
        self, stored: Results, run: Callable[[Iterable[Task]], Iterable[Any]]
    ) -> None:
        """Repeat a replication of each condition: the one in which most analyses succeeded."""
        by_failures = sorted(stored, key=lambda t: -sum(o["failed"] for o in stored[t].values()))
        fresh = dict(run({task[0]: task for task in by_failures}.values()))
        changed = _differences(fresh, stored)
        if not changed:
            return
        # A timing or an unseeded draw differs every time, which says nothing about the design.
        unsteady = _differences(dict(run(fresh)), fresh)
        for (name, measure), (task, now, before) in changed.items():
            if (name, measure) not in unsteady:
                raise InputError(
                    f"The checkpoint {self._path} is from other code or settings: in replication "
                    f"{task[1]} of {task[0]}, the analysis {shown(name)} now gives {measure} = "
                    f"{shown(now)}, and gave {shown(before)}. {_REMEDY}"
                )
        warn(
            f"The checkpoint {self._path} could not be checked for "
            f"{listed(changed, show=lambda pair: f'{pair[1]} of {shown(pair[0])}')}: the same "
            "seed gives other values each time. If you changed the study, start a new checkpoint.",
            LatentScoreWarning,
        )


def _differences(new: Results, old: Results) -> dict[tuple[str, str], tuple[Task, Any, Any]]:
    """For each analysis and measure that differs: where, and its new and old value."""
    found = {}
    for task, outcomes in new.items():
        for name, outcome in outcomes.items():
            now, before = _values(outcome), _values(old[task][name])
            for measure in now | before:
                pair = now.get(measure, "nothing"), before.get(measure, "nothing")
                if not _agree(*pair):
                    found[name, measure] = (task, *pair)
    return found


def _values(outcome: Outcome) -> dict[str, Any]:
    return {"failed": outcome["failed"], **outcome["measures"]}


def _agree(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, **_TOLERANCE) or (math.isnan(a) and math.isnan(b))
    return a == b


def _as_line(record: Any) -> bytes:
    return json.dumps(record).encode() + b"\n"
