"""What the correlations of the answers show: items that run the other way, and copies."""

from typing import NamedTuple

import numpy as np

from latentscore.data.coded import starts_of
from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.engine.layout import Layout
from latentscore.engine.peaks import point_estimates
from latentscore.model import Kind, Model, Status

# A sample of the rows will do. The work grows with rows × items².
_MOST_ROWS, _FEWEST_ROWS, _MOST_WORK = 3000, 300, 3e7
_MOST_ITEMS = {False: 1000, True: 150}  # by whether the answers are sparse
_CLEARLY_OPPOSED = -3.3  # a z value
# By whether both items have categories, which keep even steep items from agreeing closely.
_CLOSEST_STRANGERS = {True: 0.75, False: 0.97}
_CLEARLY_CLOSER, _FEWEST_FOR_A_COPY = 4.0, 15  # a z value; people off the usual answer
_COPY_DISAGREEMENT = 0.4  # as a share of that with any third item


class ItemPairs(NamedTuple):
    """Sums over the people who answered both items of each pair; of many, the most answered."""

    items: np.ndarray
    products: np.ndarray
    squares: np.ndarray  # of the row's item
    counts: np.ndarray
    n: float

    @classmethod
    def of(cls, model: Model, runner: Runner) -> "ItemPairs":
        items, totals = np.arange(len(model.items)), runner.totals
        if len(items) > _MOST_ITEMS[True]:
            by_use = np.argsort(-totals.answered, kind="stable")
            items = np.sort(by_use[: _MOST_ITEMS[totals.is_sparse]])
        most = min(max(int(_MOST_WORK / len(items) ** 2), _FEWEST_ROWS), _MOST_ROWS)
        stride = -(-runner.totals.n_rows // most)
        keyed = {
            k: model.items[j].points for k, j in enumerate(items.tolist()) if model.items[j].right
        }
        sums = runner.total(_pair_sums, stride, items, keyed, runner.frequency_weights)
        return cls(items, sums[0], sums[1], sums[2], runner.n / stride)

    def opposed(self, model: Model, runner: Runner) -> list[int]:
        """The items that clearly run against most others of their trait."""
        table, found = model.table, []
        alone = np.array(
            [len(i.traits) == 1 and (i.family.is_ordered or bool(i.right)) for i in model.items]
        )
        trait = np.array([item.dimensions[0] for item in model.items])
        is_main = table.is_baseline(Kind.LOADING) & (table.latent_class == 0)
        is_main &= alone[table.item] & (table.position == trait[table.item])
        for d in range(len(model.dimensions)):
            rows = np.flatnonzero(is_main & (table.position == d))
            is_fixed, signs = table.has(Status.FIXED)[rows], np.sign(model.values[rows])
            if not is_fixed.any() and abs(signs.sum()) == len(signs):
                continue
            members = table.item[rows]
            if len(self.items) < len(model.items):
                is_suspect = (signs > 0) if is_fixed.any() else (signs * signs.sum() < 0)
                is_opposed = _against_the_rest(model, runner, members) < _CLEARLY_OPPOSED
                found += members[is_suspect & is_opposed].tolist()
                continue
            products = self.products[members[:, None], members]
            spread = np.sqrt(np.diagonal(products)) + 1e-12
            correlations = products / np.outer(spread, spread)
            is_known = is_fixed & (signs <= 0)
            if is_fixed.any():  # such a loading cannot turn negative
                signs = _first_component_signs(correlations)
            signs *= -1 if (signs.sum(), signs[0]) < (0, 0) else 1
            toward = correlations @ signs
            rest_variance = signs @ toward - 2 * signs * toward + 1
            z = (toward - signs) * np.sqrt(self.n / np.maximum(rest_variance, 1e-12))
            # In sparse data a few items may agree with each other, and hardly meet the majority.
            against = correlations @ (signs > 0)
            across = against * np.sqrt(self.n / max(against[signs > 0].sum(), 1e-12))
            is_opposed = (signs < 0) & (z < _CLEARLY_OPPOSED) & (across < _CLEARLY_OPPOSED / 2)
            is_opposed &= np.diagonal(self.counts)[members] >= _FEWEST_FOR_A_COPY
            found += members[is_opposed & ~is_known].tolist()
        if found and len(runner.totals.incomplete_items()):
            # An adaptive test follows a right answer with harder items, and so with wrong answers.
            suspects = np.array(sorted(found))
            found = _falling(model, runner, suspects, _CLEARLY_OPPOSED / 2)
            if len(found) < len(suspects):  # the correlations mislead, and may hide an item too
                rest = np.setdiff1d(table.item[is_main & (model.values > 0)], found)
                for half in filter(len, (rest[::2], rest[1::2])):
                    found += _falling(model, runner, half, _CLEARLY_OPPOSED)
        return sorted(found)

    def copies(self, model: Model) -> list[tuple[int, int]]:
        """The pairs that agree far better than two measures of one trait, or than any others."""
        r = np.abs(self.products) / np.sqrt(self.squares * self.squares.T + 1e-300)
        r[self.counts < _FEWEST_FOR_A_COPY] = 0.0
        np.fill_diagonal(r, 0.0)
        if r.max() < _CLOSEST_STRANGERS[True]:
            return []
        found = []
        for j, k in np.argwhere(np.triu(r) > _CLOSEST_STRANGERS[True]).tolist():
            pair = int(self.items[j]), int(self.items[k])
            has_categories = all(model.items[each].used for each in pair)
            n = self.counts[j, k]
            n = min(n, self.squares[j, k], self.squares[k, j]) if has_categories else n
            excess = np.arctanh(min(r[j, k], 0.999)) - np.arctanh(
                _CLOSEST_STRANGERS[has_categories]
            )
            if n < _FEWEST_FOR_A_COPY or excess * np.sqrt(n) < _CLEARLY_CLOSER:
                continue
            third = np.delete(r[[j, k]], [j, k], axis=1).max(initial=0.0)
            if r[j, k] > 0.999 or 1 - r[j, k] < _COPY_DISAGREEMENT * (1 - third):
                found.append(pair)
        return found


def _pair_sums(
    block: Block,
    stride: int,
    items: np.ndarray,
    keyed: dict[int, tuple[int, ...]],
    are_counts: bool,
) -> np.ndarray:
    chosen = block.answers.take(np.arange(0, len(block.positions), stride))
    codes, values, is_measured = (
        chosen if len(items) == chosen.shape[1] else chosen.columns(items)
    ).dense()
    # Single precision is ample for codes, and halves the time.
    answers, seen = codes.astype(float if values.size or are_counts else np.float32), codes >= 0
    if values.size:
        answers[:, is_measured] = values
    for j, points in keyed.items():
        answers[:, j] = np.take(points, codes[:, j])
    weights = block.rows.weights[::stride] if are_counts else np.ones(len(answers), answers.dtype)
    sums = np.empty((3, answers.shape[1], answers.shape[1]))
    if seen.all():
        answers -= weights @ answers / weights.sum()
        sums[0] = (answers.T * weights if are_counts else answers.T) @ answers
        sums[1], sums[2] = np.diagonal(sums[0])[:, None], weights.sum()
        return sums
    given = seen.astype(answers.dtype)
    counted = given * weights[:, None] if are_counts else given
    answers -= weights @ (given * answers) / (weights @ given + 1e-30)
    answers *= given
    weighted = answers * counted if are_counts else answers
    sums[:] = weighted.T @ answers, np.square(answers).T @ counted, given.T @ counted
    return sums


def _against_the_rest(model: Model, runner: Runner, members: np.ndarray) -> np.ndarray:
    """A z value for each item's covariance with the sum of the others. It needs no pairs."""
    totals, items = runner.totals, model.items
    by_kind = {item: [0, *(item.points or [0])] for item in set(items)}
    points = np.concatenate([by_kind[item] for item in items], dtype=float)
    sums = np.add.reduceat(points * totals.answer_counts, totals.first_answer - 1)
    sums[[not item.used for item in items]] = totals.value_sums[0]
    means = sums / np.maximum(totals.answered * totals.total_weight, 1e-300)
    found = runner.total(_rest_sums, members, points, means, runner.frequency_weights)
    return found[0] / np.sqrt(found[1] + 1e-300)


def _rest_sums(
    block: Block, members: np.ndarray, points: np.ndarray, means: np.ndarray, are_counts: bool
) -> np.ndarray:
    answers = block.answers
    own = (answers if len(members) == len(means) else answers.columns(members)).listed()
    rows, first = own.rows(), block.answer_keys.first_answer[members]
    apart = points[first[own.items] + own.codes] - means[members][own.items]
    apart += own.values if len(own.values) else 0.0
    products = apart * (np.bincount(rows, apart)[rows] - apart)
    weighted = products * block.rows.weights[rows] if are_counts else products
    return np.array(
        [np.bincount(own.items, x, len(members)) for x in (weighted, weighted * products)]
    )


def _falling(model: Model, runner: Runner, suspects: np.ndarray, below: float) -> list[int]:
    """Those whose answers fall, by a z value, with the score that the other items give."""
    is_silenced = model.table.is_slope & np.isin(model.table.item, suspects)
    others = model.with_values(np.where(is_silenced, 0.0, model.values))
    sums = runner.total(_score_sums, others, Layout(others), suspects, runner.frequency_weights)
    means = sums[0] / np.maximum(sums[0, 0], 1e-300)
    centred = sums[1:, 1:] - sums[1:, :1] * means[1:]
    z = centred[0, 1] * np.sqrt(sums[0, 0] / np.maximum(centred[0, 0] * centred[1, 1], 1e-12))
    return suspects[z < below].tolist()


def _score_sums(
    block: Block, model: Model, layout: Layout, suspects: np.ndarray, are_counts: bool
) -> np.ndarray:
    """The products of 1, the answer and the score, as (3, 3, suspects)."""
    block, items = block.unmerged(), [model.items[j] for j in suspects]
    theta = point_estimates(block, model, layout, 0, "map", None)[0]
    own = block.answers.columns(suspects).listed()
    rows, points = own.rows(), [item.points or (0,) for item in items]
    answers = np.concatenate(points)[
        starts_of(np.array([*map(len, points)]))[own.items] + own.codes
    ]
    scores = theta[rows, np.array([item.dimensions[0] for item in items])[own.items]]
    terms = np.ones(len(rows)), answers + (own.values if len(own.values) else 0.0), scores
    weights = block.rows.weights[rows] if are_counts else 1.0
    return np.array(
        [[np.bincount(own.items, weights * a * b, len(items)) for a in terms] for b in terms]
    )


def _first_component_signs(correlations: np.ndarray) -> np.ndarray:
    component = correlations[np.argmax((correlations**2).sum(axis=1))]
    for _ in range(8):
        component = correlations @ component / (np.linalg.norm(component) + 1e-300)
    return np.sign(component)
