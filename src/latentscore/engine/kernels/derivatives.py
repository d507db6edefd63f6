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


class People(NamedTuple):
    """Arrays of (groups of LANES people, variables, LANES).

    Sparse answers are in `lists`, and `answers` then has no variables.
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
    listed: np.ndarray  # (2, LANES): answers from the lists, and which lanes have one
    next_listed: np.ndarray  # (LANES,): where each person's list goes on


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
    is_table, first_version = people.seen.shape[1] > 0, latent_class * n_items
    for g in range(len(people.theta)):
        for lane in range(0 if is_table else LANES):
            work.next_listed[lane] = lists.starts[g * LANES + lane]
        for k in range(n_items if is_table else len(lists.items)):
            if is_table:
                given, seen = load(people.answers, g, k), load(people.seen, g, k)
                if not any_above(seen, 0.0):
                    continue
                u = first_version + k
                _set_slopes(u, g, values, people, structure, routes, work)
            else:
                u = _take_listed(first_version, g, values, people, structure, routes, work)
                if u < 0:
                    break
                given, seen = load(work.listed, 0), load(work.listed, 1)
            version = structure.versions[u]
            _predict(u, g, people, structure, work)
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
def _set_slopes(
    u: int,
    g: int,
    values: np.ndarray,
    people: People,
    structure: Structure,
    routes: Routes,
    work: Work,
) -> None:
    _clear_slopes(u, structure, work)
    for entry in routes.entries[routes.spans[u]["first"] : routes.spans[u]["end"]]:
        effect = entry["weight"] * values[entry["row"]] * load(people.design, g, entry["column"])
        add_to(effect, work.slopes, entry["predictor"], entry["axis"])


@inlined
def _take_listed(
    first_version: int,
    g: int,
    values: np.ndarray,
    people: People,
    structure: Structure,
    routes: Routes,
    work: Work,
) -> int:
    """Take the next answer of everyone whose item is like that of the one with most left.

    Return the version in whose place each lane now has its own item's slopes; −1 if none is left.
    """
    lists, ends, versions = people.lists, people.lists.starts[g * LANES + 1 :], structure.versions
    most, leader = 0, -1
    for lane in range(LANES):
        at = work.next_listed[lane]
        if ends[lane] - at > most:
            most, leader = ends[lane] - at, first_version + lists.items[at]
    if leader < 0:
        return -1
    u = versions[leader]["first_alike"]
    _clear_slopes(u, structure, work)
    for lane in range(LANES):
        at = work.next_listed[lane]
        own, given, seen = leader, 0.0, 0.0  # an idle lane still needs sound parameters
        if at < ends[lane] and versions[first_version + lists.items[at]]["first_alike"] == u:
            own, seen = first_version + lists.items[at], 1.0
            given = lists.values[at] if versions[u]["value_column"] >= 0 else 1.0 * lists.codes[at]
            work.next_listed[lane] = at + 1
        work.listed[0, lane], work.listed[1, lane] = given, seen
        apart = versions[own]["first_predictor"] - versions[u]["first_predictor"]
        for entry in routes.entries[routes.spans[own]["first"] : routes.spans[own]["end"]]:
            effect = (
                entry["weight"] * values[entry["row"]] * people.design[g, entry["column"], lane]
            )
            work.slopes[entry["predictor"] - apart, entry["axis"], lane] += effect
    return u


@inlined
def _clear_slopes(u: int, structure: Structure, work: Work) -> None:
    version = structure.versions[u]
    for k in range(version["first_predictor"], version["end_predictor"]):
        for a in range(version["n_axes"]):
            store(splat(0.0), work.slopes, k, a)


@inlined
def _predict(u: int, g: int, people: People, structure: Structure, work: Work) -> None:
    version, slopes = structure.versions[u], work.slopes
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
