import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from latentscore import MNLFA, plot


def effect(model, kind, term):
    return model.parameters().query("kind == @kind and term == @term").iloc[-1]


def band_at(ax, x):
    corners = ax.collections[0].get_paths()[0].vertices
    ends = corners[np.isclose(corners[:, 0], x), 1]
    return ends.min(), ends.max()


def test_mean_along_a_number_covers_the_data(with_dif, pooled):
    ax = plot.impact(with_dif, "age", at={"site": "north"})
    age, mean = ax.lines[0].get_data()
    slope = effect(with_dif, "mean", "age")
    np.testing.assert_allclose(age[[0, -1]], pooled[1]["age"].agg(["min", "max"]))
    # The mean is fixed at 0 where the covariates are, so only the slope is uncertain.
    np.testing.assert_allclose(mean, slope["estimate"] * age)
    expected = age[-1] * slope[["ci_low", "ci_high"]].to_numpy(float)
    np.testing.assert_allclose(band_at(ax, age[-1]), expected, rtol=1e-5)


def test_sd_by_level(with_dif):
    ax = plot.impact(with_dif, "site", kind="sd", at={"age": 0})
    row = effect(with_dif, "log_variance", "site[south]")
    expected = np.exp(row[["estimate", "ci_low", "ci_high"]].to_numpy(float) / 2)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [1, expected[0]])
    np.testing.assert_allclose(ax.collections[0].get_segments()[1][:, 1], expected[1:], rtol=1e-5)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["north", "south"]


def test_class_probabilities(with_classes):
    ax = plot.impact(with_classes, "age", kind="class", values=(0, 50))
    age, second = ax.lines[1].get_data()
    base, slope = (effect(with_classes, "membership", term) for term in ("1", "age"))
    np.testing.assert_allclose(second, expit(base["estimate"] + slope["estimate"] * age))
    expected = expit(-base[["ci_high", "ci_low"]].to_numpy(float))
    np.testing.assert_allclose(band_at(ax, 0), expected, rtol=1e-5)


def test_correlation():
    rng, site = np.random.default_rng(0), np.repeat(["north", "south"], 200)
    a, noise = rng.normal(size=(2, 400))
    b = np.where(site == "south", a, 0) + noise
    X = np.column_stack([a, a, a, b, b, b]) + rng.normal(size=(400, 6))
    factors = {"a": [0, 1, 2], "b": [3, 4, 5]}
    model = MNLFA(item_type="normal", factors=factors, correlation="site", dif=None)
    ax = plot.impact(model.fit(X, pd.DataFrame({"site": site})), "site", kind="correlation")
    base = np.arctanh(effect(model, "correlation", "1")["estimate"])
    shift = effect(model, "correlation_z", "site[south]")["estimate"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.tanh([base, base + shift]))
    assert ax.get_ylabel() == "Correlation of a and b"


def test_a_bank_needs_a_range_and_has_no_band(with_dif):
    bank = MNLFA.from_parameters(with_dif.parameters(), levels={"site": ["north", "south"]})
    with pytest.raises(ValueError, match="values="):
        plot.impact(bank, "age")
    ax = plot.impact(bank, "age", values=pd.Series([12, None, 10]), at={"site": "north"})
    slope = effect(with_dif, "mean", "age")["estimate"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), slope * np.linspace(10, 12, 101))
    assert not any(len(path) for path in ax.collections[0].get_paths())


def test_dif_effects_are_those_of_the_parameter_table(with_dif):
    ax = plot.dif_effects(with_dif, confidence=0.9)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["item2: age", "item2: site[south]", "item3: site[south]"]
    table = with_dif.parameters(0.9).dropna(subset="item").query("term != '1'")
    kinds = ["intercept", "loading"]
    for kind, points, bars in zip(kinds, ax.lines[1:], ax.collections, strict=True):
        rows = table[table["kind"] == kind]
        np.testing.assert_allclose(points.get_xdata(), rows["estimate"])
        np.testing.assert_allclose(np.round(points.get_ydata()), [0, 1, 2])
        ends = np.array(bars.get_segments())[:, :, 0]
        np.testing.assert_allclose(ends, rows[["ci_low", "ci_high"]])


def test_dif_effects_of_one_term_and_kind(with_dif):
    ax = plot.dif_effects(with_dif, terms="site", kind="loading")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["item2", "item3"]
    assert ax.get_xlabel() == "Effect of site[south] on the loading, with 95% interval"


def test_no_dif_is_said_in_words(pooled, with_style):
    assert plot.dif_effects(MNLFA(dif=None).fit(*pooled)).texts[0].get_text() == "No DIF effects"
    with pytest.raises(ValueError, match="Fit MNLFA"):
        plot.dif_effects(with_style)
