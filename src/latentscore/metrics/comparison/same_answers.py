"""Whether fits are to the same data, without which their likelihoods say nothing."""

from typing import Any

import numpy as np

from latentscore.data.messages import listed, shown
from latentscore.engine.blocks import Block
from latentscore.exceptions import DataWarning, InputError, warn
from latentscore.results.calibration import Calibration, FitStatistics


def check_same_answers(fits: dict[Any, Calibration], statistics: dict[Any, FitStatistics]) -> None:
    def refusal(one: Any, other: Any, reason: str) -> InputError:
        return InputError(
            f"{shown(one)} and {shown(other)} were fitted to different data ({reason}), so their "
            "likelihoods cannot be compared. Fit both to the same rows, items and weights."
        )

    first, *others = fits
    for name in others:
        own, firsts = (
            {(item.name, item.kind == "normal") for item in fits[k].schema.items}
            for k in (name, first)
        )
        if odd := sorted({item for item, _ in own ^ firsts}, key=str):
            raise refusal(first, name, f"{listed(odd)}: in one only, or normal items in one only")
        a, b = statistics[first], statistics[name]
        if not np.isclose(a.n, b.n, rtol=1e-9):
            raise refusal(first, name, f"{a.n:,.0f} and {b.n:,.0f} people")
    marks = {name: _fingerprint(fit) for name, fit in fits.items() if fit.training is not None}
    for name, mark in marks.items():
        first = next(iter(marks))
        if abs(mark - marks[first]) > 1e-11:
            raise refusal(first, name, "the answers or the weights differ")
    if loaded := [name for name in fits if name not in marks]:
        warn(
            f"A loaded model holds no answers, so for {listed(loaded)} only the items and the "
            "number of people were checked to be the same.",
            DataWarning,
        )


def _fingerprint(fit: Calibration) -> float:
    """A number that changes with any answer, but not with coding or the order of rows or items."""
    runner = fit.runner()
    items, totals = fit.schema.items, runner.totals
    ranks = np.argsort(np.argsort([str(item.name) for item in items]))
    frequencies = np.random.default_rng(0).uniform(1, 2, len(items))[ranks]
    # A gap, and then each answer. That to a measured item is `signs` × its value on top.
    places = [
        [0, *(np.subtract(x.positions, min(x.positions)) if x.positions else [x.mirror])]
        for x in items
    ]
    signs = np.array([-1.0 if item.reversed else 1.0 for item in items])
    return runner.total(_waves, np.concatenate(places), signs, frequencies) / totals.total_weight


def _waves(block: Block, places: np.ndarray, signs: np.ndarray, frequencies: np.ndarray) -> float:
    own, weights = block.answers.listed(), block.rows.weights
    answers = places[block.answer_keys.first_answer[own.items] + own.codes] + np.exp(1)
    answers += signs[own.items] * own.values if len(own.values) else 0.0
    phase = np.bincount(own.rows(), frequencies[own.items] * answers, len(weights))
    return float((weights * np.cos(phase)).sum())
