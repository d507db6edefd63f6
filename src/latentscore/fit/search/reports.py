"""Tables that say what a search tried and chose."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from latentscore.data.messages import listed
from latentscore.exceptions import AnchorWarning, warn
from latentscore.fit.identification import not_estimable
from latentscore.fit.job import Fit, Job
from latentscore.fit.search.bulk import Finding
from latentscore.fit.search.levels import LevelSearch
from latentscore.fit.search.patterns import PatternSearch
from latentscore.fit.search.penalties import mean_shift
from latentscore.fit.search.shrinkage import Shrinkable, named_terms
from latentscore.inference.scale import populations
from latentscore.model import Kind, Model
from latentscore.model.parameters import SLOPES
from latentscore.model.spec import is_auto

Reports = dict[str, pd.DataFrame]
_ABOUT_AS_GOOD = 4.0  # a distance from the best criterion
_RIVAL_SHIFT = 0.1  # root mean square difference between two patterns' prior means, in SD


def of_what_is_not_estimable(job: Job, items: Sequence[int]) -> Reports:
    schema, columns = job.schema, job.schema.design.columns(job.spec.dif_candidates)
    incomplete = set(job.runner.totals.incomplete_items().tolist())
    skipped = [
        (schema.items[j].name, term)
        for j in items
        if j in incomplete
        for term in not_estimable(schema, job.overlap, j, columns)
    ]
    return {"not_estimable": pd.DataFrame(skipped, columns=["item", "term"])} if skipped else {}


def of_the_dif_search(
    fit: Fit, without_dif: Fit, by_level: Sequence[LevelSearch], patterns: PatternSearch | None
) -> Reports:
    findings = [finding for search in by_level for finding in search.findings]
    findings += patterns.findings if patterns else []
    doubts = pd.DataFrame(findings, columns=Finding._fields)
    reports = {"dif_search": _patterns(fit, patterns), "anchor_doubt": doubts}
    _warn_of_rivals(reports["dif_search"])
    design, table = fit.job.schema.design, fit.solution.model.table
    mains = [
        k
        for k in np.unique(table.column[table.is_a(Kind.MEAN)]).tolist()
        if len(recipe := design.recipes[k]) == 1 and recipe[0][0].op != "bend"
    ]
    if mains and table.is_dif.any():
        dimensions = fit.solution.model.dimensions
        labels = pd.MultiIndex.from_product([[design.names[k] for k in mains], dimensions])
        reports["impact_without_dif"] = labels.to_frame(False, ["term", "dimension"]).assign(
            with_dif=_differences(fit, mains), without_dif=_differences(without_dif, mains)
        )
    return reports


def _differences(fit: Fit, columns: list[int]) -> np.ndarray:
    """The regression of θ on these columns, for one unit of each and in SDs of θ."""
    model, runner, scale = fit.solution.model, fit.job.runner, fit.job.schema.design.scale
    covariance = runner.totals.design_covariance[columns]
    slopes = np.linalg.solve(
        covariance[:, columns], covariance @ model.latent_mean(np.eye(len(scale)))
    )
    sds = np.sqrt(np.diagonal(populations([model], runner)[0].covariances[0]))
    sds *= [model.direction(d) for d in range(len(sds))]
    return (slopes / np.outer(scale[columns], sds)).ravel()


def _patterns(fit: Fit, search: PatternSearch | None) -> pd.DataFrame:
    """A row for each pattern that the last round fitted."""
    schema, runner = fit.job.schema, fit.job.runner
    fits, parents, criteria = [fit], [-1], np.array([-2 * fit.solution.loglik])
    if search is not None:
        fits, parents = [p.fit for p in search.patterns], [p.parent for p in search.patterns]
        criteria = search.criteria()
    models, best = [each.solution.model for each in fits], int(criteria.argmin())

    def effects(model: Model) -> tuple[str, ...]:
        rows = (model.table.rows[k] for k in np.flatnonzero(model.table.is_dif))
        names, suffix = schema.design.names, dict.fromkeys(map(int, SLOPES), " (loading)")
        texts = (
            f"{schema.items[r.item].name} ~ {names[r.column]}{suffix.get(r.kind, '')}" for r in rows
        )
        return tuple(dict.fromkeys(texts))

    def anchors(model: Model) -> tuple:
        return tuple(
            c.name for j, c in enumerate(schema.items) if j not in model.table.items_with_dif
        )

    weights = np.exp((criteria[best] - criteria) / 2)
    return pd.DataFrame(
        {
            "proposed_from": parents,
            "n_effects": [len(effects(model)) for model in models],
            "loglik": [each.solution.loglik / runner.weight_factor for each in fits],
            "criterion": criteria,
            "weight": weights / weights.sum(),
            "chosen": np.arange(len(fits)) == best,
            "mean_shift": [mean_shift(model, models[best], runner.totals) for model in models],
            "anchors": list(map(anchors, models)),
            "effects": list(map(effects, models)),
        }
    )


def _warn_of_rivals(table: pd.DataFrame) -> None:
    distance = table["criterion"].to_numpy() - table["criterion"].min()
    rivals = np.flatnonzero(
        (distance < _ABOUT_AS_GOOD) & (table["mean_shift"].to_numpy() > _RIVAL_SHIFT)
    )
    if len(rivals):
        rival = table.iloc[rivals[np.argmin(distance[rivals])]]
        chosen = table.iloc[np.argmin(distance)]
        warn(
            "Two sets of anchors fit about equally well, and place the groups "
            f"{rival['mean_shift']:.2f} SD apart. Only the chosen model has "
            f"{_only_in(chosen, rival)}, and only its rival {_only_in(rival, chosen)}. See "
            "dif_search_, and pass anchors if you know items that work alike in all groups.",
            AnchorWarning,
        )


def _only_in(fit: pd.Series, other: pd.Series) -> str:
    own = [effect for effect in fit["effects"] if effect not in other["effects"]]
    return f"the DIF {listed(own, 6)}" if own else "no further DIF"


def of_the_choices(
    job: Job, model: Model, sds: Mapping[Shrinkable, float], found: Reports
) -> Reports:
    """What each "auto" became, in words; and the shrinkage, as the option takes it."""
    spec, design, table = job.spec, job.schema.design, model.table
    choices, reports = {}, {}
    for option, kind in (("mean", Kind.MEAN), ("variance", Kind.LOG_VARIANCE)):
        if is_auto(getattr(spec, option)) and design.sources:
            formula = design.formula_of(table.column[table.is_a(kind)].tolist())
            choices[option] = formula or "the same for everyone"
    if sds:
        named = [
            (name, sds[term]) for name, term in named_terms(model, design).items() if term in sds
        ]
        reports["shrinkage"] = pd.DataFrame(named, columns=["effect", "sd"])
        shown = listed(named, 12, lambda pair: f"{pair[0]} ({pair[1]:g})")
        choices["shrinkage"] = f"normal priors around 0, with these SDs: {shown}"
    if spec.chooses_a_shape:
        skew = model.shape and model.shape.moment(3) * model.direction(0)
        choices["distribution"] = (
            "normal" if skew is None else f"flexible, with skewness {skew:.2f}"
        )
    if "anchor_doubt" in found:
        choices["dif"] = f"effects on {len(table.items_with_dif)} of {len(model.items)} items"
        doubts = found["anchor_doubt"]
        for term, spread in dict(zip(doubts["term"], doubts["spread"], strict=True)).items():
            common = f"; all items differ by about {spread:.2f} SD over {term}, and those stand out"
            choices["dif"] += common * (spread > 0)
    if choices:
        reports["choices"] = pd.DataFrame(choices.items(), columns=["option", "choice"])
    return reports
