"""What the correlations of the answers show: items that run the other way, and copies."""

from typing import NamedTuple

import numpy as np

from latentscore.engine.backends.runner import Runner
from latentscore.engine.blocks import Block
from latentscore.model import Kind, Model, Status

# A sample of the rows will do. The work grows with rows × items².
_MOST_ROWS, _FEWEST_ROWS, _MOST_WORK = 3000, 300, 3e7
_CLEARLY_OPPOSED = -3.3  # a z value
# By whether both items have categories, which keep even steep items from agreeing closely.
_CLOSEST_STRANGERS = {True: 0.75, False: 0.97}
_CLEARLY_CLOSER, _FEWEST_FOR_A_COPY = 4.0, 15  # a z value; people off the usual answer
_COPY_DISAGREEMENT = 0.4  # as a share of that with any third item


class ItemPairs(NamedTuple):
    """Sums over the people who answered both items of each pair."""

    products: np.ndarray
    squares: np.ndarray  # of the row's item
    counts: np.ndarray
    n: float

    @classmethod
    def of(cls, model: Model, runner: Runner) -> "ItemPairs":
        most = min(max(int(_MOST_WORK / len(model.items) ** 2), _FEWEST_ROWS), _MOST_ROWS)
        stride = -(-runner.totals.n_rows // most)
        measured = [j for j, item in enumerate(model.items) if not item.used]
        keyed = {j: item.points for j, item in enumerate(model.items) if item.right}
        sums = runner.total(_pair_sums, stride, measured, keyed, runner.frequency_weights)
        return cls(sums[0], sums[1], sums[2], runner.n / stride)

    def opposed(self, model: Model) -> list[int]:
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
            has_categories = bool(model.items[j].used and model.items[k].used)
            n = self.counts[j, k]
            n = min(n, self.squares[j, k], self.squares[k, j]) if has_categories else n
            excess = np.arctanh(min(r[j, k], 0.999)) - np.arctanh(
                _CLOSEST_STRANGERS[has_categories]
            )
            if n < _FEWEST_FOR_A_COPY or excess * np.sqrt(n) < _CLEARLY_CLOSER:
                continue
            third = np.delete(r[[j, k]], [j, k], axis=1).max(initial=0.0)
            if r[j, k] > 0.999 or 1 - r[j, k] < _COPY_DISAGREEMENT * (1 - third):
                found.append((j, k))
        return found


def _pair_sums(
    block: Block,
    stride: int,
    measured: list[int],
    keyed: dict[int, tuple[int, ...]],
    are_counts: bool,
) -> np.ndarray:
    rows = block.rows
    answers, seen = rows.codes[::stride].astype(float), rows.codes[::stride] >= 0
    if measured:
        answers[:, measured] = rows.values[::stride]
    for j, points in keyed.items():
        answers[:, j] = np.take(points, rows.codes[::stride, j])
    weights = rows.weights[::stride] if are_counts else np.ones(len(answers))
    sums = np.empty((3, answers.shape[1], answers.shape[1]))
    if seen.all():
        answers -= weights @ answers / weights.sum()
        sums[0] = (answers.T * weights if are_counts else answers.T) @ answers
        sums[1], sums[2] = np.diagonal(sums[0])[:, None], weights.sum()
        return sums
    counted = seen * weights[:, None]
    answers -= (counted * answers).sum(axis=0) / (counted.sum(axis=0) + 1e-300)
    answers *= seen
    sums[:] = (answers * counted).T @ answers, np.square(answers).T @ counted, seen.T @ counted
    return sums


def _first_component_signs(correlations: np.ndarray) -> np.ndarray:
    component = correlations[np.argmax((correlations**2).sum(axis=1))]
    for _ in range(8):
        component = correlations @ component / (np.linalg.norm(component) + 1e-300)
    return np.sign(component)
