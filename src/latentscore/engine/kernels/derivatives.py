"""Each person's log-likelihood at a θ of their own, with derivatives. Lanes are people."""

from typing import NamedTuple

import numpy as np

from latentscore.compiled.decorators import inlined, kernel
from latentscore.compiled.simd import (
    LANES,
    Vector,
    add_to,
    any_above,
    exp,
    leave_loops_as_written,
    load,
    log,
    splat,
    store,
    where_less,
)
from latentscore.data.coded import Listed
from latentscore.engine.kernels.arrays import Routes, Structure
from latentscore.engine.kernels.densities import CATEGORICAL, numeric, softmax
from latentscore.engine.kernels.unions import part_sign

_ONE_LANE = np.eye(LANES)


class People(NamedTuple):
    """Arrays of (groups of LANES people, variables, LANES).

    Sparse answers are in `lists`, and are taken one at a time. `answers` then has no variables.
    """

    answers: np.ndarray  # NaN-free; a missing answer has `seen` 0
    seen: np.ndarray
    design: np.ndarray
    theta: np.ndarray  # over axes, so the first is 1
    lists: Listed  # with a row for every lane


class Work(NamedTuple):
    predictors: np.ndarray  # (predictors, 1, LANES)
    probabilities: np.ndarray
    slopes: np.ndarray  # (predictors, axes, LANES)
    moments: np.ndarray  # (parts, axes, axes, LANES): normaliser, its gradient, its Hessian
    answer: np.ndarray  # (axes, axes, LANES): log P, its gradient, minus its Hessian


class Result(NamedTuple):
    observed: np.ndarray  # (groups, axes, axes, LANES), laid out as `Work.answer`
    expected: np.ndarray  # (groups, axes × axes, axes, LANES): Fisher's information, Warm's term


@kernel
def derivatives(
    latent_class: int,
    with_expected: bool,
    values: np.ndarray,
    people: People,
    structure: Structure,
    routes: Routes,
    work: Work,
    out: Result,
) -> None:
    """Sum over the items, into zeroed results. Log-likelihoods omit terms free of parameters."""
    leave_loops_as_written()
    n_items, lists = structure.first_answer.shape[1], people.lists
    is_table = people.seen.shape[1] > 0
    for g in range(len(people.theta)):
        row = g * LANES
        first, end = (0, n_items) if is_table else (lists.starts[row], lists.starts[row + LANES])
        for k in range(first, end):
            if is_table:
                j, given, seen = k, load(people.answers, g, k), load(people.seen, g, k)
            else:
                while k >= lists.starts[row + 1]:
                    row += 1
                j, seen = lists.items[k], load(_ONE_LANE, row % LANES)
                given = splat(lists.values[k] if lists.is_measured[j] else 1.0 * lists.codes[k])
            if not any_above(seen, 0.0):
                continue
            u = latent_class * n_items + j
            version = structure.versions[u]
            _predict(u, g, values, people, structure, routes, work)
            if version["density"] != CATEGORICAL:
                _add_numeric(u, g, given, seen, with_expected, structure, work, out)
                continue
            for p in range(version["first_part"], version["end_part"]):
                _part_moments(p, structure, work)
            for index in range(version["first_answer"], version["end_answer"]):
                distance = given - (index - version["first_answer"])
                chosen = where_less(distance * distance, splat(0.25), seen, splat(0.0))
                if with_expected or any_above(chosen, 0.0):
                    _answer_terms(index, u, structure, work)
                    _add_observed(u, g, chosen, structure, work, out)
                if with_expected and structure.answers[index]["log_floor"] == 0:
                    _add_expected(u, g, seen * exp(load(work.answer, 0, 0)), structure, work, out)


@inlined
def _predict(
    u: int,
    g: int,
    values: np.ndarray,
    people: People,
    structure: Structure,
    routes: Routes,
    work: Work,
) -> None:
    version, slopes = structure.versions[u], work.slopes
    for k in range(version["first_predictor"], version["end_predictor"]):
        for a in range(version["n_axes"]):
            store(splat(0.0), slopes, k, a)
    for e in range(routes.spans[u]["first"], routes.spans[u]["end"]):
        entry = routes.entries[e]
        effect = entry["weight"] * values[entry["row"]] * load(people.design, g, entry["column"])
        add_to(effect, slopes, entry["predictor"], entry["axis"])
    for k in range(version["first_predictor"], version["end_predictor"]):
        predictor = load(slopes, k, 0)
        for a in range(1, version["n_axes"]):
            predictor += load(slopes, k, a) * load(people.theta, g, structure.axes[u, a])
        store(predictor, work.predictors, k, 0)
        store(predictor, work.probabilities, k, 0)


@inlined
def _part_moments(p: int, structure: Structure, work: Work) -> None:
    part = structure.parts[p]
    first, end, moments = part["first_predictor"], part["end_predictor"], work.moments
    store(softmax(work.probabilities, first, end, 0), moments, p, 0, 0)
    for a in range(1, structure.versions[part["version"]]["n_axes"]):
        mean = splat(0.0)
        for k in range(first, end):
            mean += load(work.probabilities, k, 0) * load(work.slopes, k, a)
        store(mean, moments, p, a, 0)
        for b in range(1, a + 1):
            other, summed = load(moments, p, b, 0), splat(0.0)
            for k in range(first, end):
                weighted = load(work.probabilities, k, 0) * load(work.slopes, k, a)
                summed += weighted * (load(work.slopes, k, b) - other)
            store(summed, moments, p, a, b)


@inlined
def _answer_terms(index: int, u: int, structure: Structure, work: Work) -> None:
    """Fill the lower triangle of `work.answer`."""
    answer = structure.answers[index]
    for a in range(structure.versions[u]["n_axes"]):
        for b in range(a + 1):
            summed = splat(0.0)
            for i in range(answer["first_link"], answer["end_link"]):
                link = structure.links[i]
                if b == 0:
                    k = link["predictor"]
                    term = load(work.slopes, k, a) if a else load(work.predictors, k, 0)
                    summed += link["weight"] * term
                if link["part"] >= 0:
                    sign = part_sign(structure.unions, structure.parts, link["part"])
                    summed += (sign if b else -sign) * load(work.moments, link["part"], a, b)
            store(summed, work.answer, a, b)
    if answer["gap"] >= 0:
        add_to(log(1.0 - exp(-load(work.predictors, answer["gap"], 0))), work.answer, 0, 0)


@inlined
def _add_observed(
    u: int, g: int, weight: Vector, structure: Structure, work: Work, out: Result
) -> None:
    axes = structure.axes[u]
    for a in range(structure.versions[u]["n_axes"]):
        for b in range(a + 1):
            add_to(weight * load(work.answer, a, b), out.observed, g, axes[a], axes[b])


@inlined
def _add_expected(
    u: int, g: int, probability: Vector, structure: Structure, work: Work, out: Result
) -> None:
    """Add P s s′ to the information, and P (s s′ − H) s to Warm's term."""
    axes, n_axes = structure.axes[u], structure.versions[u]["n_axes"]
    stride = structure.n_dimensions + 1
    for a in range(1, n_axes):
        for b in range(1, a + 1):
            pair = axes[a] * stride + axes[b]
            square = load(work.answer, a, 0) * load(work.answer, b, 0)
            add_to(probability * square, out.expected, g, pair, 0)
            bend = probability * (square - load(work.answer, a, b))
            for c in range(1, n_axes):
                add_to(bend * load(work.answer, c, 0), out.expected, g, pair, axes[c])


@inlined
def _add_numeric(
    u: int,
    g: int,
    given: Vector,
    seen: Vector,
    with_expected: bool,
    structure: Structure,
    work: Work,
    out: Result,
) -> None:
    version, axes, stride = structure.versions[u], structure.axes[u], structure.n_dimensions + 1
    k = version["first_predictor"]
    loss, slope, _, second, fisher, third = numeric(
        version["density"], given, load(work.predictors, k, 0), load(work.predictors, k + 1, 0)
    )
    add_to(-seen * loss, out.observed, g, 0, 0)
    for a in range(1, version["n_axes"]):
        add_to(-seen * slope * load(work.slopes, k, a), out.observed, g, axes[a], 0)
        for b in range(1, a + 1):
            square = seen * load(work.slopes, k, a) * load(work.slopes, k, b)
            add_to(second * square, out.observed, g, axes[a], axes[b])
            if with_expected:
                pair = axes[a] * stride + axes[b]
                add_to(fisher * square, out.expected, g, pair, 0)
                for c in range(1, version["n_axes"]):
                    add_to(third * square * load(work.slopes, k, c), out.expected, g, pair, axes[c])


@kernel
def gather_lanes(
    chosen: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    structure: Structure,
    answers: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Copy the chosen rows' answers into lanes."""
    for i in range(len(chosen)):
        for j in range(codes.shape[1]):
            code, column = codes[chosen[i], j], structure.versions[j]["value_column"]
            answers[i // LANES, j, i % LANES] = values[chosen[i], column] if column >= 0 else code
            seen[i // LANES, j, i % LANES] = code >= 0
