"""Response trees, against fits of their pseudo-items."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from models.cases import frame, people, quiet_fit, with_holes
from numpy.testing import assert_allclose
from scipy.special import expit

from latentscore import MNLFA, IRTree, load


def ratings(n_categories, n=500, n_items=6, n_traits=1, seed=0, shift=0.0):
    """Coded from 1. The second half of the people get a `shift` in the direction of q0."""
    rng = np.random.default_rng(seed)
    mrs, ers, *traits = rng.normal(size=(2 + n_traits, n)) + 0.4 * rng.normal(size=n)
    columns = []
    for j in range(n_items):

        def takes(eta):
            return rng.random(n) < expit(eta + rng.normal(0, 0.3))

        side = (
            2 * takes(1.5 * traits[j % n_traits] + shift * (j == 0) * (np.arange(n) >= n / 2)) - 1
        )
        steps = np.cumprod(
            [np.ones(n), *(takes(1.3 * ers) for _ in range(n_categories // 2 - 1))], 0
        )
        size = steps.sum(0) * ~takes(1.2 * mrs - 1) if n_categories % 2 else steps.sum(0) - 0.5
        columns.append((n_categories + 1) / 2 + side * size)
    return with_holes(rng, frame(columns), 0.05)


def pseudo_items(X, n_categories, reverse=()):
    apart = (X - (n_categories + 1) / 2) * [-1 if name in reverse else 1 for name in X]
    size = np.ceil(apart.abs())
    nodes = {
        "midpoint": (size == 0).where(X.notna()),
        "direction": (apart > 0).where(size > 0),
        "extremity": (size > 1).where(size > 0),
        "extremity_2": (size > 2).where(size > 1),
    }
    table = pd.concat([own.add_suffix(f" {node}") for node, own in nodes.items()], axis=1)
    return table.loc[:, table.nunique() == 2].astype(float)


@pytest.mark.parametrize(("n_categories", "n_traits"), [(3, 1), (4, 2), (5, 1)])
def test_a_tree_equals_a_fit_of_its_pseudo_items(n_categories, n_traits):
    X = ratings(n_categories, n_items=8, n_traits=n_traits)
    X["q1"] = n_categories + 1 - X["q1"]
    if n_categories == 5:  # a node that nobody took, a path that nobody took, and one side alone
        X = X.replace({"q2": {3: 4}, "q3": {1: 2}, "q4": {1: 5, 2: 4}})
    traits = {f"t{t}": list(X)[t::n_traits] for t in range(n_traits)}
    tree = IRTree(traits, reverse=["q1"], prior=None).fit(X)
    pseudo = pseudo_items(X, n_categories, ["q1"])
    factors = {
        t: [c for c in pseudo if c.removesuffix(" direction") in own] for t, own in traits.items()
    }
    factors |= {
        "mrs": list(pseudo.filter(like="midpoint")),
        "ers": list(pseudo.filter(like="extrem")),
    }
    plain = MNLFA(factors={name: own for name, own in factors.items() if own}, prior=None).fit(
        pseudo
    )
    assert tree.n_params_ == plain.n_params_
    assert tree.loglik_ == pytest.approx(plain.loglik_, abs=0.01)
    pd.testing.assert_frame_equal(tree.score(), plain.score(), atol=2e-3)
    ours, theirs = (model.parameters().dropna(subset="item") for model in (tree, plain))
    ours = ours.assign(item=ours["item"] + " " + ours["node"]).set_index(["kind", "item"])
    theirs = theirs.set_index(["kind", "item"]).loc[ours.index]
    assert_allclose(ours[["estimate", "se"]], theirs[["estimate", "se"]], atol=2e-3)
    by_item = plain.loadings_.groupby(lambda name: name.split()[0]).sum()
    assert_allclose(tree.loadings_, by_item, atol=1e-3)


@cache
def seven_points():
    X = ratings(7)
    X["q0"] = 8 - X["q0"]
    return IRTree(reverse=["q0"]).fit(X), X


def test_further_steps_outwards_share_the_loading():
    model, X = seven_points()
    pseudo, rows = pseudo_items(X, 7, ["q0"]), []
    for row in model.parameters().itertuples():
        for node in [
            row.node,
            *["extremity_2"] * (row.kind == "loading" and row.dimension == "ers"),
        ]:
            rows.append(
                (
                    row.kind,
                    f"{row.item} {node}" if pd.notna(node) else None,
                    row.dimension,
                    row.estimate,
                )
            )
    plain = MNLFA.from_parameters(
        pd.DataFrame(rows, columns=["kind", "item", "dimension", "estimate"]),
        styles=None,
        factors={
            name: list(pseudo.filter(like=node))
            for name, node in [("theta", "direction"), ("mrs", "midpoint"), ("ers", "extremity")]
        },
    )
    assert plain.score_samples(pseudo) == pytest.approx(model.score_samples(), abs=1e-6)


def test_files_and_tables_keep_the_model(tmp_path):
    model, X = seven_points()
    model.save(tmp_path / "model.json")
    twins = [load(tmp_path / "model.json"), MNLFA.from_parameters(model.parameters())]
    twins.append(IRTree.from_parameters(model.parameters()))
    for twin in twins:
        assert_allclose(twin.score(X[:20]), model.score(X[:20]), atol=1e-6)
    wide = IRTree.from_parameters(model.item_parameters())
    assert_allclose(wide.score(X[:20], method="wle"), model.score(X[:20], method="wle"), atol=1e-5)
    linked = IRTree(reverse=["q0"], fixed=model).fit(X)
    assert linked.loglik_ == pytest.approx(model.loglik_, abs=0.01)


def test_dif_moves_the_direction():
    X = ratings(4, n=1000, shift=1.5)
    covariates = people(np.random.default_rng(0), 1000).assign(group=np.arange(1000) // 500)
    model = quiet_fit(MNLFA(item_type="tree"), X, covariates[["group"]])
    effects = model.parameters().dropna(subset="item").query("term != '1'")
    assert set(zip(effects["item"], effects["node"], strict=True)) == {("q0", "direction")}
    twin = MNLFA.from_parameters(model.parameters())
    assert_allclose(twin.score(X, covariates), model.score(), atol=1e-6)
