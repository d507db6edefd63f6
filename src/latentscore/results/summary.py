"""A readable report of a fit."""

from collections import defaultdict
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from latentscore.data.messages import listed
from latentscore.inference.tiled import Tiled
from latentscore.model import Kind, Status
from latentscore.model.spec import is_auto
from latentscore.results import tables
from latentscore.results.calibration import Calibration
from latentscore.results.labels import design_at
from latentscore.results.loading_table import loading_tables
from latentscore.results.random_effects import between_share

_MOST_ROWS, _MOST_NAMES, _MANY_LEVELS, _LINE = 120, 30, 4, 100
_REPORTS_BEFORE = {
    "choices": "Chosen from the data",
    "impact_without_dif": "Group differences in SDs, with and without DIF",
    "rows_left_out": "Rows left out",
    "columns_left_out": "Left out of the covariates, as no formula names them",
    "stated_priors": "Normal priors",
}
_REPORTS_AFTER = {
    "priors": "Held by a prior, as the data do not determine them",
    "shared_marks": "What a person's marks share beyond the trait; the errors allow for it",
}
ERRORS = {
    "information": "from the observed information",
    "sandwich": "sandwich errors, for the sampling weights",
    "cluster": "sandwich errors, for the clusters",
    "strata": "sandwich errors, for the stratified sample",
    "replicates": "from a fit with each replicate's weights",
}
SCALES = {
    "marginal": "mean 0 and variance 1 over the sample",
    "reference": "mean 0 and variance 1 where all covariates are 0",
    "residual": "mean 0 over the sample",
    "midpoint": "mean 0; classes linked at the test's midpoint",
    "location": "mean 0; classes linked by their average item location",
    "mean": "mean 0 in every class",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """A report that prints as text in a terminal, and as tables in a notebook."""

    title: str
    facts: dict[str, str]
    tables: dict[str, pd.DataFrame]
    notes: list[str]

    def __repr__(self) -> str:
        parts = [self.title, _aligned(self.facts)]
        for heading, table in self.tables.items():
            if heading == _REPORTS_BEFORE["choices"]:
                text = _aligned(dict(table.itertuples(index=False)))
            else:
                text = _as_text(_printed(table)).to_string(index=False, max_rows=_MOST_ROWS)
            parts.append(f"{heading}\n{text}")
        return "\n\n".join(parts + self.notes)

    def _repr_html_(self) -> str:
        facts = pd.DataFrame(self.facts.items())
        parts = [
            f"<h3>{escape(self.title)}</h3>",
            facts.to_html(index=False, header=False, border=0),
        ]
        for heading, table in self.tables.items():
            parts += [
                f"<h4>{escape(heading)}</h4>",
                _as_text(_printed(table)).to_html(index=False, border=0, max_rows=_MOST_ROWS),
            ]
        parts += [f"<p>{escape(note)}</p>" for note in self.notes]
        # Notebooks read text between dollar signs as mathematics, unless markup comes between.
        body = "\n".join(parts).replace("$", "<span>$</span>")
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _aligned(facts: dict[str, str]) -> str:
    width = max(map(len, facts), default=0) + 2
    lines = (
        fill(fact, _LINE, initial_indent=name.ljust(width), subsequent_indent=" " * width)
        for name, fact in facts.items()
    )
    return "\n".join(lines)


def summarise(title: str, calibration: Calibration, confidence: float) -> Summary:
    parameters = tables.parameters(calibration, confidence)
    shown = parameters[
        parameters["free"] | parameters["se"].notna() | (calibration.statistics is None)
    ]
    is_item, is_effect = shown["item"].notna(), shown["term"] != "1"
    sections = {
        "Latent distribution": shown[~is_item],
        "DIF": shown[is_item & is_effect],
        "Items": shown[is_item & ~is_effect].drop(columns="p_value"),
    }
    dropped = ["z", *parameters.loc[:, "free":]]
    dropped += ["dimension"] if len(calibration.model.dimensions) == 1 else []
    sections = {
        heading: table.drop(columns=dropped).dropna(axis=1, how="all")
        for heading, table in sections.items()
        if len(table)
    }
    facts = _facts(calibration, confidence) | _facts_of_covariates(calibration)
    before, after = (
        {
            heading: calibration.reports[name]
            for name, heading in own.items()
            if name in calibration.reports
        }
        for own in (_REPORTS_BEFORE, _REPORTS_AFTER)
    )
    factors = loading_tables(calibration, parameters)
    if calibration.is_exploratory:  # there are too many raw loadings to read
        facts["Factors"], sections = _factors(calibration), {}
    sections = before | factors | _dif_by_level(calibration) | sections | after
    return Summary(title, facts, sections, _notes(calibration, sections))


def _factors(calibration: Calibration) -> str:
    size, rotation = len(calibration.model.dimensions), calibration.options["rotation"]
    chosen = ", by parallel analysis" * ("parallel_analysis" in calibration.reports)
    is_rotated = size > 1 and calibration.statistics is not None
    return f"{size}{chosen}" + f"; {rotation or 'no'} rotation" * is_rotated


def _facts_of_covariates(calibration: Calibration) -> dict[str, str]:
    facts, table = {}, calibration.model.table
    if levels := calibration.schema.design.levels:
        facts["Reference levels"] = ", ".join(f"{name} = {own[0]}" for name, own in levels.items())
    if table.items_with_dif or calibration.follows_search:
        with_dif, names = table.items_with_dif, calibration.item_names
        anchors = [name for j, name in enumerate(names) if j not in with_dif]
        facts["Anchors"] = (
            listed(anchors, _MOST_NAMES, str) or "no item is free of DIF in all groups"
        )
    return facts


def _dif_by_level(calibration: Calibration) -> dict[str, pd.DataFrame]:
    """With many levels, few items are anchors in all of them. Each level has its own."""
    design, table, rows = calibration.schema.design, calibration.model.table, []
    items: dict[tuple[str, int], set[int]] = defaultdict(set)
    for number in np.flatnonzero(table.is_dif):
        for node, part in design.recipes[table.column[number]]:
            if node.op == "levels":
                items[node.text, part].add(table.item[number])
    for name, levels in design.levels.items():
        counts = [len(items[name, part]) for part in range(len(levels))]
        if len(levels) >= _MANY_LEVELS and any(counts):
            rows += [(name, *pair) for pair in zip(levels, counts, strict=True) if pair[1]]
    columns = ["covariate", "level", "items_with_dif"]
    return {"Levels with DIF": pd.DataFrame(rows, columns=columns, dtype=object)} if rows else {}


def _facts(calibration: Calibration, confidence: float) -> dict[str, str]:
    model, statistics = calibration.model, calibration.statistics
    kinds = pd.Series([item.family.name for item in model.items]).value_counts()
    facts = {"Items": ", ".join(f"{count} {kind}" for kind, count in kinds.items())}
    if mirrored := [item.name for item in calibration.schema.items if item.reversed]:
        facts["Reversed"] = listed(mirrored, _MOST_NAMES, str)
    if statistics is None:
        return facts | {"Parameters": "given, not fitted"}
    is_plain = statistics.errors == "information" and calibration.is_robust
    errors = "sandwich errors, for dependent marks" if is_plain else ERRORS[statistics.errors]
    facts |= {
        "People": f"{statistics.n:,.0f}",
        "Log-likelihood": (
            f"{statistics.loglik:,.3f} (integration error {statistics.loglik_error:.1g})"
        ),
        "Parameters": f"{statistics.n_params:,}",
        "AIC, BIC": f"{statistics.aic:,.1f}, {statistics.bic:,.1f}",
        "Converged": f"{'yes' if statistics.converged else 'NO'}, {statistics.n_iter} iterations",
        "Scale": _scale(calibration),
        "Standard errors": f"{errors}; {confidence:.0%} intervals",
    }
    if abs(statistics.weight_factor - 1) > 1e-9:
        scaled = statistics.loglik * statistics.weight_factor
        facts["AIC, BIC"] += f" (from {scaled:,.3f}, with weights that average 1)"
    if model.n_random_effects:
        [share] = between_share(model, design_at(calibration.schema))
        facts = {"Rows" if name == "People" else name: fact for name, fact in facts.items()}
        facts["Groups"] = f"by {calibration.schema.group}; log_variance is the residual's"
        facts["Intraclass correlation"] = f"{share:.3f}, at typical covariates"
    if model.n_classes > 1:
        facts["Class shares"] = ", ".join(f"{share:.3f}" for share in calibration.population.shares)
    if (starts := calibration.reports.get("starts")) is not None:
        n_best = starts["reached_best"].sum()
        facts["Starts"] = f"{n_best} of {len(starts)} reached the best optimum"
    return facts


def _scale(calibration: Calibration) -> str:
    if "link" in calibration.reports:
        return "linked to another calibration's"
    table = calibration.model.table
    held = set(table.kind[table.has(Status.SCALE)].tolist())
    if Kind.MEAN not in held:
        return "set by the fixed parameters"
    rule = SCALES[calibration.scale_rule]
    if Kind.LOG_VARIANCE in held and calibration.scale_rule == "residual":
        return f"{rule}; residual variance 1" if table.is_impact.any() else SCALES["marginal"]
    if Kind.LOG_VARIANCE in held:
        return rule
    return rule.replace(" and variance 1", "") + "; unit set by the loadings"


def _notes(calibration: Calibration, sections: dict[str, pd.DataFrame]) -> list[str]:
    notes, known = [], calibration.known_uncertainty
    if known is not None and isinstance(known.covariance, Tiled):
        notes.append(
            "With so many items, the standard errors come from each item's own block of the "
            "observed information. They allow for the people's unknown traits, and for error in "
            "the latent distribution and in the scale of each loosely joined set of items."
        )
    if calibration.follows_search:
        notes.append(
            "The DIF pattern was chosen by a search. Standard errors, intervals and p-values "
            "ignore that search, and so overstate the evidence for DIF."
            if "DIF" in sections
            else "A search found no DIF. In a small sample it finds only large effects."
        )
    is_shrunk = is_auto(calibration.options.get("mean")) or calibration.options.get("shrinkage")
    if is_shrunk and calibration.statistics and calibration.model.table.is_impact.any():
        notes.append(
            "Weak effects on the latent distribution are shrunk towards 0. Their standard errors "
            "are those of the data alone."
        )
    if (dropped := calibration.reports.get("not_estimable")) is not None:
        effects = [f"{item} ~ {term}" for item, term in dropped.itertuples(index=False)]
        notes.append(
            f"Not estimable, and left out: {listed(effects, _MOST_NAMES, str)}. Where that is a "
            "reference level, the item's effects are against the levels that have none."
        )
    if calibration.schema.left_out:
        names = listed(calibration.schema.left_out, _MOST_NAMES, str)
        notes.append(f"Items left out, as their answers do not vary: {names}.")
    return notes


def _printed(table: pd.DataFrame) -> pd.DataFrame:
    """Without the middle of a long table, which pandas would leave out once it was spelled."""
    return table if len(table) <= 2 * _MOST_ROWS else table.iloc[np.r_[:_MOST_ROWS, -_MOST_ROWS:0]]


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    def number(value: float) -> str:
        return f"{value:.3f}" if value == 0 or 5e-3 <= abs(value) < 1e6 else f"{value:.1e}"

    def p_value(value: float) -> str:
        return f"{value:.3f}" if value >= 0.001 else "<0.001"

    columns = {}
    for name, column in table.items():
        style: Any = p_value if name == "p_value" else number if column.dtype == float else str
        columns[name] = ["" if pd.isna(value) is True else style(value) for value in column]
    return pd.DataFrame(columns)
