"""Tests of differential item functioning."""

from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.checks import check_choice
from latentscore.exceptions import InputError
from latentscore.fit.refits.climb import refitting
from latentscore.fit.refits.hypotheses import DifTester, Hypothesis, all_terms
from latentscore.model.items import item_numbers
from latentscore.model.parameters import SLOPES
from latentscore.model.spec import is_auto
from latentscore.results.calibration import calibration_of


def dif_tests(
    model: Any,
    test: str = "auto",
    *,
    kind: str = "both",
    terms: str | None = None,
    items: Any = None,
) -> pd.DataFrame:
    """Test each item for DIF on each covariate, with all other DIF as it is in the model.

    Parameters
    ----------
    model : fitted estimator with covariates
        ``MNLFA(dif=None)`` tests each item with all others as anchors.
    test : {"auto", "wald", "score", "lr"}, default="auto"
        "auto" needs no refit: a Wald test for an effect that is in the model, and a score test for
        one that is not. With guessing, where those are rough, it is "lr". The others refit the
        model where they must. With sampling weights or clusters, Wald and score tests use the
        sandwich, and the likelihood ratio is divided by the mean design effect (Rao & Scott, 1984).
    kind : {"both", "intercept", "loading"}, default="both"
        A loading effect is tested with its intercept effect free. An effect is tested together
        with any in the model that build on it: its interactions, or its loading effect.
    terms : str, optional
        A formula of the terms to test, each as a whole. By default all of the model's terms.
    items : list, optional
        By default every item that is not one of the model's `anchors`.

    Returns
    -------
    DataFrame
        A row for each item and term: `item`, `term`, `kind`, `test`, `statistic`, `df`, `p_value`,
        `p_adjusted` (Benjamini-Hochberg, over the table), `in_model` and `after_search`. After a
        search, the p-values of the effects that it chose are too small. Where the likelihood is
        too far from quadratic for a Wald or score test, `test` shows that the ratio was used.

    Examples
    --------
    >>> from latentscore import MNLFA, metrics, simulate
    >>> sample = simulate.pooled_studies(n=2000, n_items=6, dif_share=1 / 3, random_state=0)
    >>> model = MNLFA(dif=None).fit(sample.X, sample.covariates)
    >>> tests = metrics.dif_tests(model, terms="gender")
    >>> tests.loc[tests["statistic"].idxmax(), "item"]
    'item5'
    """
    check_choice("test", test, ("auto", "wald", "score", "lr"))
    check_choice("kind", kind, ("both", "intercept", "loading"))
    calibration = calibration_of(model)
    schema = calibration.schema
    if calibration.model.n_classes > 1 or not schema.design.sources:
        raise InputError(
            "DIF tests need a model with covariates and without latent classes. Fit "
            "MNLFA(dif=None) with the covariates, and test that."
        )
    chosen = all_terms(schema.design) if terms is None else schema.design.terms(terms)
    if terms is None and is_auto(calibration.options.get("mean")):
        # The bends and products that "auto" gave the mean were never meant as terms for DIF.
        table, mains = calibration.model.table, schema.design.columns(".")
        in_dif, in_impact = table.column[table.is_dif], table.column[table.is_impact]
        own = set(in_impact.tolist()).difference(mains, in_dif.tolist())
        chosen = [term for term in chosen if not own.issuperset(term.columns)]
    if items is None:
        anchors = set(item_numbers(getattr(model, "anchors", None), schema, "anchors"))
        numbers = [j for j in range(len(schema.items)) if j not in anchors]
    else:
        numbers = list(dict.fromkeys(item_numbers(items, schema, "items")))

    with refitting("Testing for DIF", model.tol, model.max_iter) as settings:
        tester = DifTester(calibration, settings)
        hypotheses = tester.hypotheses(
            numbers, chosen, kind, getattr(model, "threshold_dif", False)
        )
        if not hypotheses:
            raise InputError(
                "These items have no such DIF effect to test: their loadings are fixed, or the "
                "terms do not vary among those who answered them. Change kind, terms or items."
            )
        outcomes = tester.run(hypotheses, test)
    statistics = np.array([outcome.statistic for outcome in outcomes])
    df = np.array([len(hypothesis.tested) for hypothesis in hypotheses])
    p_values, present = tester.p_values(statistics, df), calibration.model.table.number
    return pd.DataFrame(
        {
            "item": [schema.items[hypothesis.item].name for hypothesis in hypotheses],
            "term": [hypothesis.term.name for hypothesis in hypotheses],
            "kind": [_kind(hypothesis) for hypothesis in hypotheses],
            "test": [outcome.test for outcome in outcomes],
            "statistic": statistics,
            "df": df,
            "p_value": p_values,
            "p_adjusted": _benjamini_hochberg(p_values),
            "in_model": [any(row in present for row in h.tested) for h in hypotheses],
            "after_search": calibration.follows_search,
        }
    )


def _kind(hypothesis: Hypothesis) -> str:
    on_loading = [row.kind in SLOPES for row in hypothesis.tested]
    return "loading" if all(on_loading) else "both" if any(on_loading) else "intercept"


def _benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    from scipy.stats import false_discovery_control

    adjusted, known = p_values.copy(), ~np.isnan(p_values)
    adjusted[known] = false_discovery_control(p_values[known])
    return adjusted
