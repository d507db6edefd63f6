"""What a DIF effect must gain, in 2 × log-likelihood, to enter the model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, chdtri

from latentscore.engine.kernels.subsets import Groups
from latentscore.engine.totals import Totals
from latentscore.fit.search.candidates import Effect
from latentscore.model import Model

# An item's first effect costs a little more than BIC's log N, and each further one less: an item
# that has shown DIF once is likely to show it again. The values were tuned on simulated data.
_FIRST = 8.2  # up to N = 1,000; then it grows as log N
_FURTHER = 2.7  # up to N = 500; then it catches up, as the data grow able to decide alone
_FOR_A_LOADING = 4.0
_FEW_PEOPLE = 80
# A mirror solution needs larger differences between groups than the true one. Among patterns that
# fit alike, this prefers the one in which covariates explain less of θ. It shrinks no estimate.
_FOR_IMPACT = 20.0


def penalised_groups(effects: Sequence[Effect], n: float, inflation: np.ndarray) -> Groups:
    """The effects with their penalties, and the moves that keep every effect's prerequisites."""
    sizes = np.array([len(effect.rows) for effect in effects])
    care = caution(n / inflation.min())
    first = _FIRST * care + max(np.log(n / 1000), 0)
    further = min(_FURTHER * care + 2 * max(np.log(n / 500), 0), first - 2)
    # More terms give an item more chances of a false alarm.
    n_terms = len({effect.term for effect in effects})
    item_penalty = float(first - further)
    further += 2 * np.log(max(n_terms / 3, 1))
    further += _FOR_A_LOADING * np.array([effect.on_loading for effect in effects])
    as_first = as_often_by_chance(further + item_penalty, sizes) * inflation
    penalty = np.maximum(as_often_by_chance(further, sizes) * inflation, as_first - item_penalty)
    item = np.unique([effect.item for effect in effects], return_inverse=True)[1]
    by_item = [np.flatnonzero(item == j).tolist() for j in range(item[-1] + 1)]
    needs = [
        [h for h in by_item[j] if effect.needs(effects[h])]
        for effect, j in zip(effects, item, strict=True)
    ]
    whole_items = [(True, [g for g in own if not effects[g].on_loading]) for own in by_item]
    whole_items += [(False, own) for own in by_item]
    return grouped(sizes, penalty, needs, whole_items, item, item_penalty)


def caution(n: float) -> float:
    """A factor on costs. Among few people chance gains more, and a wrong effect does more harm."""
    return 1 + (_FEW_PEOPLE / n) ** 2


def as_often_by_chance(single: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The gain that gives several parameters the false-alarm rate of a single one."""
    return chdtri(sizes, np.maximum(chdtrc(1, single), 1e-300))  # among very few it underflows


def grouped(
    sizes: np.ndarray,
    penalty: np.ndarray,
    needs: Sequence[Sequence[int]],
    more_moves: Sequence[tuple[bool, Sequence[int]]] = (),
    item: np.ndarray | None = None,
    item_penalty: float = 0.0,
) -> Groups:
    """A group enters with all that it `needs`, itself included, and leaves with its dependants."""
    dependants: list[list[int]] = [[] for _ in needs]
    for g, own in enumerate(needs):
        for h in own:
            dependants[h].append(g)
    moves = [*((True, own) for own in needs), *((False, own) for own in dependants), *more_moves]
    item = np.zeros(len(sizes), np.int64) if item is None else item
    return Groups(
        start=np.append(0, sizes.cumsum()),
        penalty=penalty,
        item=item,
        item_start=np.searchsorted(item, np.arange(item[-1] + 2)),
        item_penalty=item_penalty,
        move_start=np.append(0, np.cumsum([len(groups) for _, groups in moves])),
        move_groups=np.array([g for _, groups in moves for g in groups], np.int64),
        move_adds=np.array([adds for adds, _ in moves]),
    )


def total_penalty(groups: Groups, chosen: np.ndarray) -> float:
    n_items = np.count_nonzero(np.bincount(groups.item[chosen]))
    return float(groups.penalty[chosen].sum() + groups.item_penalty * n_items)


def impact_penalty(model: Model, totals: Totals) -> float:
    """A multiple of −log(1 − R²), for the covariates' effects on the means."""
    coefficients = model.latent_mean(np.eye(len(totals.design_products)))
    return _FOR_IMPACT * float(np.log1p(_relative_variances(coefficients, model, totals)).sum())


def mean_shift(model: Model, other: Model, totals: Totals) -> float:
    """How differently two fits place the groups, in SDs of θ given the covariates."""
    columns = np.eye(len(totals.design_products))
    difference = model.latent_mean(columns) - other.latent_mean(columns)
    return float(np.sqrt(_relative_variances(difference, other, totals).max()))


def _relative_variances(coefficients: np.ndarray, model: Model, totals: Totals) -> np.ndarray:
    """The variance of design · coefficients, over θ's variance at the average covariates."""
    explained = np.einsum("id,ij,jd->d", coefficients, totals.design_covariance, coefficients)
    return np.abs(explained) / model.latent_sds(totals.design_mean[None])[0] ** 2
