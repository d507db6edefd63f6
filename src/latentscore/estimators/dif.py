"""From `MNLFA`'s options for DIF to parameter rows, or to a search."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from latentscore.data import Schema
from latentscore.data.checks import check_choice, check_flag
from latentscore.data.messages import listed
from latentscore.estimators.checks import check_names, formulas_of
from latentscore.estimators.items import by_item
from latentscore.exceptions import InputError
from latentscore.fit.calibrate import Fit, Job, ascend
from latentscore.fit.search import candidate_effects, search
from latentscore.model import Item, Kind, Status
from latentscore.model.building import Statuses, intercept_dif_rows, loading_dif_rows
from latentscore.results.labels import item_numbers


class DifOptions(NamedTuple):
    dif: Any
    loading_dif: Any
    dif_candidates: str | None
    anchors: Any
    threshold_dif: bool

    @property
    def searches(self) -> bool:
        return isinstance(self.dif, str) and self.dif == "auto"

    def formulas(self) -> tuple[str, ...]:
        """Check the options, and give every formula that the design needs for them."""
        check_flag("threshold_dif", self.threshold_dif)
        check_names("anchors", self.anchors)
        candidates = formulas_of("dif_candidates", self.dif_candidates)
        formulas = candidates if self.searches else formulas_of("dif", self.dif, by_item=True)
        if isinstance(self.loading_dif, Mapping):
            return formulas + formulas_of("loading_dif", self.loading_dif, by_item=True)
        if self.loading_dif is not None:
            check_choice("loading_dif, unless it is None or a mapping,", self.loading_dif, ["same"])
        return formulas

    def stated_rows(self, items: list[Item], schema: Schema) -> Statuses:
        """The effects that are in the model before any search."""
        intercepts, loadings = self._formulas_by_item(items, schema)
        rows = []
        for j in intercepts.keys() | loadings.keys():
            on_loading = schema.design.columns(loadings.get(j))
            on_intercept = dict.fromkeys(schema.design.columns(intercepts.get(j)) + on_loading)
            rows += intercept_dif_rows(items[j], j, on_intercept, self.threshold_dif)
            rows += loading_dif_rows(items[j], j, on_loading)
        return dict.fromkeys(rows, Status.FREE)

    def fit(self, job: Job) -> Fit:
        """Fit the stated pattern, or search for one."""
        if not self.searches:
            return ascend(job)
        table = job.model.table
        linking = table.item[(table.kind == Kind.INTERCEPT) & (table.status == Status.FIXED)]
        anchors = {*item_numbers(self.anchors, job.schema, "anchors"), *linking.tolist()}
        items = [j for j in range(len(job.model.items)) if j not in anchors]
        terms = job.schema.design.terms(self.dif_candidates)
        on_loadings = self.loading_dif == "same"
        effects = candidate_effects(
            job.model, items, terms, job.overlap, on_loadings, self.threshold_dif
        )
        columns = job.schema.design.columns(self.dif_candidates)
        skipped = [
            (job.schema.items[j].name, job.schema.design.names[column])
            for j in items
            for column in sorted(set(columns) - set(job.overlap.estimable(j, columns)))
        ]
        reports = (
            {"not_estimable": pd.DataFrame(skipped, columns=["item", "term"])} if skipped else {}
        )
        if not effects:
            return ascend(job)._replace(reports=reports)
        solution, problem, path = search(
            job.model, effects, job.schema, job.runner, job.overlap, job.settings, job.robust
        )
        return Fit(solution, problem, reports | {"dif_search": path})

    def _formulas_by_item(
        self, items: list[Item], schema: Schema
    ) -> tuple[dict[int, Any], dict[int, Any]]:
        """For the intercepts, and for the loadings."""
        anchors = set(item_numbers(self.anchors, schema, "anchors"))
        intercepts = {}
        if isinstance(self.dif, Mapping):
            intercepts = by_item("dif", self.dif, schema)
        elif not self.searches:
            intercepts = {j: self.dif for j in range(len(items)) if j not in anchors}
        loadings = intercepts if self.loading_dif == "same" else {}
        if isinstance(self.loading_dif, Mapping):
            loadings = by_item("loading_dif", self.loading_dif, schema)
            if rigid := [j for j in loadings if loadings[j] and not items[j].family.free_loadings]:
                names = listed(schema.items[j].name for j in rigid)
                raise InputError(
                    f"loading_dif names {names}, whose loadings are fixed. Use 'gpcm' items."
                )
        if both := [j for j in sorted(anchors) if intercepts.get(j) or loadings.get(j)]:
            names = listed(schema.items[j].name for j in both)
            raise InputError(f"{names} cannot be an anchor and have DIF. Take it out of one.")
        return intercepts, loadings
