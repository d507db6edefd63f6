import gc
import multiprocessing
import os
import pickle
import shutil
import time
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from latentscore import (
    MNLFA,
    Bifactor,
    ExploratoryFactors,
    MixedPCM,
    MultidimPCM,
    PartialCredit,
    RatingScale,
    TwoPL,
    from_long,
    metrics,
    score,
    simulate,
)
from latentscore.exceptions import DataWarning, InputError
from latentscore.fit.progress import Progress

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

ITEMS = [f"q{j}" for j in range(6)]
EDGES = [0, 200, 200, 500, 900]  # the second partition is empty
# On so few rows, dask would spend more on watching itself than on the work.
UNWATCHED = {
    "worker.profile.enabled": False,
    "admin.tick.interval": "1s",
    "admin.system-monitor.interval": "1h",
    "admin.system-monitor.gil.enabled": False,
    "nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**30,
}


@pytest.fixture(scope="module")
def client():
    settings = {f"distributed.{name}": value for name, value in UNWATCHED.items()}
    if "forkserver" in multiprocessing.get_all_start_methods():  # one import for all workers
        settings["distributed.worker.multiprocessing-method"] = "forkserver"
        with dask.config.set(settings):
            context = distributed.utils.get_mp_context()
        context.set_forkserver_preload(
            ["latentscore.engine.backends.distributed", "latentscore.metrics"]
        )
    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(gc.freeze)
        yield client


@pytest.fixture(scope="module")
def people():
    """The first partition lacks the top category and site A, which is the reference level."""
    rng, n = np.random.default_rng(0), EDGES[-1]
    site = np.where(np.arange(n) < 200, rng.choice(["B", "C"], n), rng.choice(["A", "B", "C"], n))
    age = rng.uniform(20, 60, n)
    latent = 1.5 * rng.normal(0.02 * (age - 40) + 0.4 * (site == "B"))[:, None]
    latent = latent + rng.logistic(size=(n, len(ITEMS)))
    latent[:, 0] += 1.5 * (site == "C")
    answers = np.digitize(latent, [-1.5, 0, 1.5]) + 1.0
    answers[:200] = np.minimum(answers[:200], 3)
    answers[rng.random(answers.shape) < 0.05] = np.nan
    answers[300] = np.nan
    frame = pd.DataFrame(answers, pd.RangeIndex(1000, 1000 + n, name="person"), ITEMS)
    return frame.assign(site=site, age=age, w=rng.integers(4, size=n), school=np.arange(n) % 40)


def spread(frame, edges=EDGES):
    parts = [dask.delayed(frame.iloc[start:end]) for start, end in pairwise(edges)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


def assert_close(left, right):
    pd.testing.assert_frame_equal(left, right, rtol=0, atol=1e-6, check_dtype=False)


def assert_same_fit(remote, local):
    assert remote.converged_
    assert remote.loglik_ == pytest.approx(local.loglik_, abs=1e-6)
    assert remote.bic_ == pytest.approx(local.bic_, abs=1e-6)
    assert local.parameters()["se"].notna().any()
    assert_close(remote.parameters(), local.parameters())
    lazy = remote.score()
    scores = lazy.compute()
    pd.testing.assert_frame_equal(lazy._meta, scores.iloc[:0], check_index_type="equiv")
    assert_close(scores, local.score())


def held_by_workers(client):
    """The names of what the workers hold, once releases have had time to arrive."""
    gc.collect()
    for _ in range(100):
        if not (keys := list(client.who_has())):
            break
        time.sleep(0.05)
    return keys


def test_the_rows_left_out_are_counted(client, people):
    frame = people.assign(age=people["age"].mask(people["school"] == 1))
    model = MNLFA(items=ITEMS, mean="age", variance=None, dif=None, missing_covariates="drop")
    remote, local = (
        model.fit(data, sample_weight="w").summary().tables["Rows left out"]
        for data in (spread(frame), frame)
    )
    assert_close(remote, local)
    assert (
        local["rows"].sum()
        == ((frame["w"] == 0) | frame["age"].isna() | (frame.index == 1300)).sum()
    )


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (lambda: PartialCredit(items=ITEMS), {"sample_weight": "w"}),
        (lambda: PartialCredit(items=ITEMS, weight_type="frequency"), {"sample_weight": "w"}),
        (lambda: MultidimPCM(items=ITEMS, styles=["ers"], mean="site"), {"cluster": "school"}),
        (lambda: MNLFA(items=ITEMS, mean="site + poly(age, 2)", dif={"q0": "site"}), {}),
    ],
    ids=["sandwich", "frequency", "cluster", "formulas"],
)
def test_fits_equal_those_in_memory(client, people, estimator, options):
    assert_same_fit(estimator().fit(spread(people), **options), estimator().fit(people, **options))


def test_dif_search_from_parquet_with_separate_collections(client, people, tmp_path):
    spread(people).to_parquet(tmp_path)

    def fit(data):
        options = {"sample_weight": data["w"], "cluster": data["school"]}
        return MNLFA().fit(data[ITEMS], data[["site"]], **options)

    data = dd.read_parquet(tmp_path)
    remote, local = fit(data), fit(people)
    assert "q0" in set(local.dif_["item"])
    assert_close(remote.dif_, local.dif_)
    assert_same_fit(remote, local)
    joined = data.assign(theta=remote.score(data[ITEMS], data[["site"]])["theta"])
    assert_close(joined[["theta"]].compute(), local.score()[["theta"]])


def test_weights_in_a_dask_array(client, people):
    lazy = spread(people)
    remote = PartialCredit().fit(lazy[ITEMS], sample_weight=lazy["w"].values)
    assert_same_fit(remote, PartialCredit().fit(people[ITEMS], sample_weight=people["w"]))


def test_text_labels_and_categories_that_differ_between_partitions(client, people):
    labels = ["never", "seldom", "often", "always"]
    X = people[ITEMS].map(lambda code: labels[int(code) - 1], na_action="ignore")
    X["site"] = people["site"]
    lazy = dd.from_pandas(X, npartitions=5).astype("category")
    remote, local = (MNLFA(categories=labels, mean="site", dif=None).fit(x) for x in (lazy, X))
    assert_same_fit(remote, local)


def test_mixture_with_starts_in_threads(client):
    # Both classes use every category: an estimate that runs to infinity has no value to compare.
    rng, n = np.random.default_rng(0), EDGES[-1]
    liking_for_ends = np.where(rng.random((n, 1, 1)) < 0.4, 1.0, -1.0) * [1, 0, 0, 1]
    logits = rng.normal(0, 0.7, (n, 1, 1)) * np.arange(4) + liking_for_ends
    X = pd.DataFrame((logits + rng.gumbel(size=(n, 8, 4))).argmax(axis=2).astype(float))
    X.iloc[3] = np.nan
    remote, local = (MixedPCM(n_init=3, n_jobs=3).fit(data) for data in (spread(X), X))
    assert_close(remote.starts_, local.starts_)
    assert_same_fit(remote, local)


def test_fixed_parameters_and_many_partitions(client, people):
    X = (people[ITEMS] > 2).astype(int)
    bank = TwoPL().fit(X).item_parameters().iloc[:2]
    lazy = dd.from_pandas(X, npartitions=11)
    remote, local = TwoPL(fixed=bank).fit(lazy), TwoPL(fixed=bank).fit(X)
    assert_same_fit(remote, local)
    assert remote.score().divisions == lazy.divisions
    again = TwoPL(fixed=bank).fit(lazy)
    pd.testing.assert_frame_equal(again.parameters(), remote.parameters(), check_exact=True)


def test_a_model_fitted_in_memory_scores_lazily(client, people):
    model, lazy = PartialCredit(items=ITEMS).fit(people), spread(people)
    assert_close(model.score(lazy, method="wle").compute(), model.score(people, method="wle"))
    for method in (model.transform, model.score_samples):
        np.testing.assert_allclose(method(lazy).compute(), method(people), atol=1e-9)
    model.set_output(transform="pandas")
    assert_close(model.transform(lazy), model.transform(people))


def test_workers_hold_only_coded_blocks_and_only_during_the_fit(client, people, monkeypatch):
    assert not held_by_workers(client)
    kinds = set()

    def look(progress, loglik):
        held = client.run(lambda dask_worker: [type(x).__name__ for x in dask_worker.data.values()])
        kinds.update(*held.values())

    monkeypatch.setattr(Progress, "advance", look)
    model = PartialCredit(items=ITEMS).fit(dd.from_pandas(people, npartitions=3))
    assert "_Blocks" in kinds
    assert "DataFrame" not in kinds
    assert model.converged_
    assert not held_by_workers(client)


def test_pickles_keep_working_and_changed_files_are_noticed(client, people, tmp_path):
    folder = tmp_path / "answers"
    spread(people[ITEMS]).to_parquet(folder)
    local = PartialCredit().fit(people[ITEMS])
    saved = pickle.dumps(PartialCredit().fit(dd.read_parquet(folder).map_partitions(lambda x: x)))
    assert_same_fit(pickle.loads(saved), local)

    people[ITEMS].iloc[:199].to_parquet(folder / "part.0.parquet")
    with pytest.raises(InputError, match="no longer gives the rows"):
        pickle.loads(saved).parameters()

    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(pickle.loads(saved)))
    assert_close(copy.score(people), local.score())


def test_errors_and_warnings_on_workers_reach_the_user(client, people):
    with pytest.raises(InputError, match="sample_weight is negative"):
        TwoPL(items=ITEMS).fit(spread(people.assign(w=-people["w"])), sample_weight="w")
    model = PartialCredit(categories=[1, 2, 3, 4])
    with pytest.warns(DataWarning):
        model.fit(people[ITEMS].assign(q1=people["q1"].clip(upper=3)))
    with pytest.warns(DataWarning, match="Nobody in the fitted sample answered 4"):
        model.score(spread(people)).compute()
    with pytest.raises(InputError, match="'q2' holds 9"):
        model.score(spread(people.assign(q1=1, q2=9))).compute()
    with pytest.raises(InputError, match="no column for the items 'q3'"):
        model.score(spread(people.rename(columns={"q3": "Q3"})))


def test_parts_that_cannot_be_matched_are_refused(client, people):
    lazy, model = spread(people), MNLFA(dif=None)
    with pytest.raises(InputError, match="covariates must be a dask DataFrame"):
        model.fit(lazy[ITEMS], people[["age"]])
    with pytest.raises(InputError, match="X must be a dask DataFrame"):
        model.fit(people[ITEMS], lazy[["age"]])
    with pytest.raises(InputError, match="needs it in memory"):
        score.proportion(lazy[ITEMS])
    with pytest.raises(InputError, match="4 partitions and cluster has 2"):
        model.fit(lazy[ITEMS], cluster=lazy["school"].repartition(npartitions=2))
    with pytest.raises(InputError, match=r"rows and covariates has"):
        model.fit(lazy[ITEMS], spread(people[["age"]], [0, 100, 200, 500, 900]))


def exam():
    scored = simulate.pooled_studies(random_state=0).X
    wrong = np.random.default_rng(0).choice(["A", "c", "D", ""], scored.shape)
    chosen = pd.DataFrame(np.where(scored, "B", wrong), columns=scored.columns)
    return scored, chosen, dict.fromkeys(scored, "B")


def test_keys_shared_parameters_and_factors(client):
    scored, chosen, key = exam()
    ratings = simulate.response_styles(500, 6, "none", random_state=0).X
    items = simulate.questionnaire(items_per_factor=3, random_state=0).X
    facts = {"item": list(scored), "position": range(12)}
    for model, X in [
        (
            PartialCredit(key=key, omitted="wrong", difficulty="position", item_covariates=facts),
            chosen,
        ),
        (RatingScale(), ratings),
        (ExploratoryFactors(), simulate.questionnaire(n_factors=2, random_state=0).X),
        (Bifactor({g: items.columns[3 * g :][:3] for g in range(3)}, testlet=True), items),
    ]:
        expected = model.fit(X).score()
        found = model.fit(dd.from_pandas(X, npartitions=3)).score().compute()
        pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_classical_statistics(client):
    _, chosen, key = exam()
    X = chosen.assign(group=np.arange(500) // 300, w=1 + np.arange(500) % 3)
    lazy = dd.from_pandas(X, npartitions=3)
    options = {"key": key, "items": list(key), "sample_weight": "w"}
    for function in (metrics.item_analysis, metrics.distractors):
        pd.testing.assert_frame_equal(function(lazy, **options), function(X, **options))
    expected = metrics.mantel_haenszel(X, "group", **options)
    for group in ("group", lazy["group"]):
        pd.testing.assert_frame_equal(metrics.mantel_haenszel(lazy, group, **options), expected)


def test_a_worker_killed_midway_changes_nothing(client, people, monkeypatch):
    local = MNLFA(items=ITEMS, mean="site", dif=None).fit(people)
    passes, killed = [], []

    def kill_at_the_third_pass(progress, loglik):
        passes.append(loglik)
        if len(passes) == 3:
            holder = max(client.has_what().items(), key=lambda entry: len(entry[1]))[0]
            killed.append(client.run(os.getpid)[holder])
            psutil.Process(killed[0]).kill()

    monkeypatch.setattr(Progress, "advance", kill_at_the_third_pass)
    remote = MNLFA(items=ITEMS, mean="site", dif=None).fit(spread(people))
    assert len(passes) > 3
    assert_same_fit(remote, local)
    client.wait_for_workers(2)
    assert killed[0] not in client.run(os.getpid).values()


@pytest.mark.parametrize("shuffled", [False, True])
def test_groups_may_span_partitions(client, shuffled):
    sample = simulate.repeated_measures(n=225, random_state=0)
    data = sample.X.join(sample.covariates).assign(w=lambda rows: 1 + rows["id"] % 3)
    data = data.sample(frac=1, random_state=0) if shuffled else data
    lazy = spread(data, [0, 202, 202, 501, 900])
    options = {"mean": "time", "variance": None, "dif": None, "random": "1 + time | id"}
    here, there = (MNLFA(**options).fit(rows, sample_weight="w") for rows in (data, lazy))
    columns = ["estimate", "se"]
    np.testing.assert_allclose(there.parameters()[columns], here.parameters()[columns], atol=1e-5)
    pd.testing.assert_frame_equal(there.score().compute(), here.score(), atol=1e-5)
    for method in ("transform", "score_samples"):
        found, expected = getattr(there, method)(lazy), getattr(here, method)(data)
        np.testing.assert_allclose(found.compute(), expected, atol=1e-5)
    for table in (MNLFA.random_effects, lambda model: score.change(model, "time", 0, 3)):
        pd.testing.assert_frame_equal(
            table(there).sort_index(), table(here).sort_index(), atol=1e-5
        )
    clustered = TwoPL(items=list(sample.X)).fit(lazy, cluster="id", sample_weight="w")
    counted = TwoPL(items=list(sample.X), weight_type="frequency")
    counted.fit(lazy.assign(w=1), cluster="id", sample_weight="w")
    for model in (there, clustered, counted):
        draws = score.plausible_values(model, random_state=0).compute().sort_index()
        first, second = (draws[wave::4].to_numpy().ravel() for wave in (0, 1))
        assert np.corrcoef(first, second)[0, 1] == pytest.approx(0.8, abs=0.08)


def test_long_answers_may_lie_in_any_partition(client):
    rng, n = np.random.default_rng(0), 600
    people = pd.DataFrame({"age": rng.normal(size=n), "w": rng.integers(1, 4, n)})
    theta, people = rng.normal(people["age"] / 2), people.rename_axis("person")
    rows = pd.DataFrame({"person": rng.integers(0, n, 2400), "item": rng.integers(0, 40, 2400)})
    rows["answer"] = (rng.logistic(size=len(rows)) < theta[rows["person"]]) * 1
    rows = rows.join(people, on="person")
    lazy = spread(rows, [0, 900, 900, len(rows)])
    model = MNLFA(item_type="pcm", mean="age", variance=None, dif=None)
    local = model.fit(from_long(rows, repeated="last"), people, sample_weight="w")
    expected, scores = local.parameters(), local.score().sort_index()

    long = from_long(lazy, repeated="last")
    remote = model.fit(long, lazy[["age"]], sample_weight=people["w"])
    assert_close(remote.parameters(), expected)
    assert_close(remote.score().compute().sort_index(), scores)
    by_label = dd.from_pandas(people, npartitions=2)
    assert_close(remote.score(long, by_label).compute().sort_index(), scores)
    with pytest.raises(InputError, match="in no set order"):
        model.fit(long, people, sample_weight=people["w"].to_numpy())


def test_a_conversion_table_needs_no_rows_in_memory(client, people):
    model, whole = MNLFA(mean="age", variance=None, dif=None), people[[*ITEMS, "age"]]
    tables = [score.sum_score_table(model.fit(X)) for X in (spread(whole), whole)]
    np.testing.assert_allclose(tables[0]["theta"], tables[1]["theta"], atol=0.01)


def test_survey_designs_and_components(client, people):
    rng, zone, half = np.random.default_rng(0), people.index % 4, people.index // 4 % 2
    moves = pd.get_dummies(zone).set_axis(people.index).mul(2 * half - 1, axis=0)
    background = pd.DataFrame(rng.normal(size=(len(people), 4)), people.index).add_prefix("b")
    background = background.mask(background > 1.5).join(people["site"]).assign(zone=zone, half=half)
    whole = people[ITEMS], background, (1.0 + moves).add_prefix("r")

    def errors(X, covariates, replicates):
        with_components = MNLFA(mean="pca(., 2)", variance=None, dif=None)
        fits = (
            with_components.fit(X, covariates, strata="zone", cluster=["half", "site"]),
            PartialCredit().fit(X, replicate_weights=replicates),
        )
        return np.concatenate([fit.parameters()["se"] for fit in fits])

    np.testing.assert_allclose(errors(*map(spread, whole)), errors(*whole), rtol=1e-3)
