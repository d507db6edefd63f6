"""Reading a table of known parameters, in its long or its wide form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.options import known_names
from latentscore.data.tables.cells import plain_name
from latentscore.data.tables.frames import as_frame
from latentscore.exceptions import InputError
from latentscore.io.banks.facts import (
    Carried,
    Facts,
    item_in,
    number_in,
    read_carried,
    read_facts,
    tuples_in,
)
from latentscore.model import Kind
from latentscore.model.families import FAMILIES, OWN_PARAMETERS
from latentscore.model.families.tree import DIRECTION, EXTREMITY, MIDPOINT, STYLE_OF_NODE
from latentscore.model.parameters import KINDS
from latentscore.model.styles import NAMED_STYLES, stated_styles
from latentscore.results.naming import RANDOM_KINDS, Z_KINDS

_KINDS: dict[str, Kind] = {name: kind for name, kind in KINDS.items() if kind < Kind.RANDOM}
_KINDS |= dict.fromkeys(OWN_PARAMETERS, Kind.OWN)
_KINDS |= dict.fromkeys(Z_KINDS, Kind.CORRELATION) | dict.fromkeys(RANDOM_KINDS, Kind.RANDOM)
_SLOPE = re.compile(r"(?:discrimination|loading)(?:_(?!se$)(?!.*_se$)(.+))?")
_OF_A_NODE = re.compile(rf"difficulty_(({MIDPOINT}|{DIRECTION}|{EXTREMITY})(?:_\d+)?)")
_SHARED_COLUMNS = (
    r"item|class|item_type|reversed|mirror|scale|unused|categories|key|options|omitted"
    r"|missing_values|weights_.+|Unnamed: 0|"
)
_LONG_COLUMNS = re.compile(
    rf"{_SHARED_COLUMNS}|kind|term|dimension|category|estimate|marginal"
    r"|se|ci_low|ci_high|z|p_value|free|after_search"
)
_WIDE_COLUMNS = re.compile(
    rf"{_SHARED_COLUMNS}|{_SLOPE.pattern}|{_OF_A_NODE.pattern}|difficulty|threshold_\d+|intercept(_.+)?"
    rf"|slope_.+|{'|'.join(OWN_PARAMETERS)}"
    r"|residual_variance|se|se_.+|.+_se"
)
_OF_AN_OPTION = re.compile(r"(slope|intercept)_(?!se$|.*_se$)(.+?)(?:_on_(.+))?")
_IN_ANY_CASE = re.compile(
    r"discrimination|difficulty|loading|guessing|(threshold|intercept)(_\d+)?", re.IGNORECASE
)
_ROUNDING = 0.02
_FOR_INFINITY = 50.0  # the logit of a probability of 1
_FORMS = (
    "Name the columns discrimination and difficulty (or threshold_1, ...), or loading and "
    "intercept (or intercept_1, ...), or kind, item and estimate."
)


class Entry(NamedTuple):
    """One known value. A threshold stands in for an intercept in the textbook form."""

    kind: Kind
    value: float
    item: Any = None
    term: str = "1"
    dimension: str | None = None
    category: Any = None
    step: int | None = None  # names an intercept by its place instead of its category
    latent_class: int | None = None
    is_threshold: bool = False
    marginal: float | None = None  # a latent parameter over the whole sample
    label: str | None = None  # the table's own word for the kind, which gives a correlation's scale
    is_neutral: bool = False  # such as a guessing of 0, which any item may have


@dataclass
class Bank:
    entries: list[Entry] = field(default_factory=list)
    facts: dict[Any, Facts] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)  # the dimensions of a wide table
    carried: dict[tuple[Any, int | None], Carried] = field(default_factory=dict)  # item and class
    covariate_codes: dict[str, Any] = field(default_factory=dict)  # by term

    def of_items(self, items: Any) -> "Bank":
        """The bank with only these items; None is all of them."""
        if items is None:
            return self
        names = known_names(items, self.facts, "items", "an item of the table")
        facts = {name: self.facts[name] for name in names}
        entries = [e for e in self.entries if e.item is None or e.item in facts]
        carried = {at: own for at, own in self.carried.items() if at[0] in facts}
        return Bank(entries, facts, self.columns, carried, self.covariate_codes)

    def reading_options(self) -> dict[str, Any]:
        """The estimators' options that say what the answers mean."""
        facts = self.facts.items()
        codes = {item: own.missing for item, own in facts if own.missing}
        for term in dict.fromkeys(entry.term for entry in self.entries):
            codes |= self.covariate_codes.get(term, ())
        return {
            "missing_values": {name: list(own) for name, own in codes.items()} or None,
            "reverse": [item for item, own in facts if own.reversed] or None,
            "key": {item: own.key for item, own in facts if own.key is not None} or None,
            "omitted": next((own.omitted for _, own in facts if own.omitted), "missing"),
        }

    def style_weights(self) -> dict[str, dict[Any, list[Any]]]:
        styles: dict[str, dict[Any, list[Any]]] = {}
        for item, own in self.facts.items():
            for name, weights in own.weights.items():
                styles.setdefault(name, {})[item] = weights
        return styles

    def dimensions(self) -> list[str]:
        named = [e.dimension for e in self.entries if e.dimension and e.kind != Kind.CORRELATION]
        latent = [e.dimension for e in self.entries if e.dimension and e.kind == Kind.MEAN]
        # A wide table has a column for every dimension, in order, and styles come last.
        return list(dict.fromkeys([*latent, *self.columns, *named, *self.style_weights()]))

    def items_by_dimension(self) -> dict[str, list[Any]]:
        loadings = [e for e in self.entries if e.kind == Kind.LOADING and e.term == "1"]
        groups = {
            name: list(dict.fromkeys(e.item for e in loadings if e.dimension == name))
            for name in self.dimensions()
        }
        return {name: items for name, items in groups.items() if items}

    def traits_and_styles(self, stated_as_styles: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The estimators' options for the table's dimensions."""
        carried, groups = self.style_weights(), self.items_by_dimension()
        named = [name for name in self.dimensions() if name in carried or name in NAMED_STYLES]
        styles = {name: carried.get(name, name) for name in named}
        not_traits = {*styles, *stated_styles(stated_as_styles)}
        if any(own.item_type == "tree" for own in self.facts.values()):
            styles = {}  # its nodes bring them
        return {name: items for name, items in groups.items() if name not in not_traits}, styles

    def has_unit_loadings(self) -> bool:
        return all(entry.value == 1 for entry in self.entries if entry.kind == Kind.LOADING)

    def has_shape(self) -> bool:
        return any(entry.kind == Kind.SHAPE for entry in self.entries)

    def n_classes(self) -> int:
        return 1 + max(entry.latent_class or 0 for entry in self.entries)

    def item_types(self) -> dict[Any, str]:
        """As the table states them, or as parameters show that only some types have."""
        names: dict[Any, set[str | None]] = {}
        shown_by_values = {}
        for entry in self.entries:
            if entry.kind == Kind.OWN and not entry.is_neutral:
                names.setdefault(entry.item, set()).add(entry.label)
            elif entry.kind == Kind.LOADING and entry.category is not None:
                shown_by_values[entry.item] = "nominal"
        for item, own in names.items():
            fitting = [f for f in FAMILIES.values() if own <= {each.name for each in f.own}]
            if fitting:
                shown_by_values[item] = fitting[0].name
        return shown_by_values | {
            i: own.item_type for i, own in self.facts.items() if own.item_type
        }

    def intercepts(self) -> dict[Any, list[Entry]]:
        """Each item's baseline intercepts, in one class."""
        found: dict[Any, list[Entry]] = {item: [] for item in self.facts}
        for entry in self.entries:
            if entry.kind == Kind.INTERCEPT and entry.term == "1" and not entry.latent_class:
                found[entry.item].append(entry)
        return found


def _as_spelled_here(name: Any) -> Any:
    """A published table may say "Difficulty". Dimensions and options keep their case."""
    plain = str(name).strip()
    return plain.lower() if _IN_ANY_CASE.fullmatch(plain) else plain if plain == "item" else name


def read_bank(table: Any) -> Bank:
    frame = as_frame(table, "The table of parameters")[0].rename(columns=_as_spelled_here)
    is_long = "kind" in frame
    _refuse_unknown_numbers(frame, _LONG_COLUMNS if is_long else _WIDE_COLUMNS)
    if "item" not in frame and not is_long:
        # The second is how a CSV file's row names arrive.
        frame = frame.assign(item=list(frame.get("Unnamed: 0", frame.index)))
    slopes = [_SLOPE.fullmatch(str(name)) for name in frame]
    bank = Bank(columns=[match[1] for match in slopes if match and match[1]])
    for whole in frame.to_dict("records"):
        record = {name: value for name, value in whole.items() if not _is_blank(value)}
        if not record.keys() - {"Unnamed: 0"}:
            continue
        item = item_in(record) if "item" in record else None
        if item is None and not is_long:
            raise InputError("A row of the table of parameters names no item.")
        if "node" in record or any(_OF_A_NODE.fullmatch(str(name)) for name in record):
            record = {"item_type": "tree"} | record
        if item is not None and item not in bank.facts:
            bank.facts[item] = read_facts(record)
        latent_class = int(number_in(record, "class")) if "class" in record else None
        if item is not None and (item, latent_class) not in bank.carried:
            bank.carried[item, latent_class] = read_carried(record)
        entries = [_long_entry(record)] if is_long else _wide_entries(record)
        if is_long and (codes := tuples_in(record, "covariate_codes", str, Sequence)):
            bank.covariate_codes[entries[0].term] = codes
        bank.entries += [entry._replace(item=item, latent_class=latent_class) for entry in entries]
    if not bank.entries:
        raise InputError(f"The table of parameters has none. {_FORMS}")
    return bank


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def _refuse_unknown_numbers(frame: pd.DataFrame, known: re.Pattern[str]) -> None:
    """A column of text describes the items. One of numbers may be a parameter that matters."""
    unknown = [
        name
        for name, column in frame.items()
        if not known.fullmatch(str(name))
        and pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce").notna().any()
    ]
    if unknown:
        raise InputError(
            f"The table of parameters has numbers in {listed(unknown)}, which no model here can "
            f"use. {_FORMS} Asymptotes are guessing and upper. Drop the columns that hold no "
            "parameter."
        )


def _long_entry(record: dict[str, Any]) -> Entry:
    if str(record.get("kind")) not in _KINDS:
        raise unknown_name(record.get("kind"), _KINDS, "The table of parameters", "a kind")
    kind = _KINDS[record["kind"]]
    is_of_item = kind < Kind.MEAN or kind == Kind.OWN
    if is_of_item != ("item" in record):
        raise InputError(f"A {record['kind']} row must {'' if is_of_item else 'not '}name an item.")
    dimension = str(record["dimension"]) if "dimension" in record else None
    term = str(plain_name(record.get("term", "1")))
    marginal = number_in(record, "marginal") if "marginal" in record else None
    value, category = number_in(record, "estimate"), record.get("category")
    if kind == Kind.INTERCEPT:
        category = record.get("node", category)
    if kind == Kind.OWN:
        if term != "1":
            raise InputError(f"Covariates cannot move the {record['kind']} of an item.")
        return _own_entry(record["kind"], value, record["item"])
    if record["kind"] == "correlation" and (term != "1" or abs(value) >= 1):
        raise InputError(
            f"A correlation row holds a plain correlation, between -1 and 1 and with the term '1', "
            f"but one of {shown(dimension)} is {value:.3g} for {term!r}. If the table's "
            f"correlations are Fisher's z, set the kind of all of them to {Z_KINDS[1]!r}."
        )
    return Entry(
        kind, value, None, term, dimension, category, marginal=marginal, label=record["kind"]
    )


def _own_entry(name: str, value: float, item: Any) -> Entry:
    own = OWN_PARAMETERS[name]
    with np.errstate(all="ignore"):
        linked = own.link.to_model(value)
    if not np.isfinite(linked) and value != own.neutral:
        raise InputError(f"The {name} of {shown(item)} must be {own.link.domain}, not {value:g}.")
    linked = np.nan_to_num(linked, posinf=_FOR_INFINITY, neginf=-_FOR_INFINITY)
    return Entry(Kind.OWN, float(linked), label=name, is_neutral=value == own.neutral)


def _option_entries(record: dict[str, Any]) -> list[Entry]:
    """From the columns slope_A and intercept_A; with several dimensions, slope_A_on_verbal."""
    entries = []
    for name in record:
        if match := _OF_AN_OPTION.fullmatch(str(name)):
            kind = Kind.LOADING if match[1] == "slope" else Kind.INTERCEPT
            entries.append(Entry(kind, number_in(record, name), None, "1", match[3], match[2]))
    return entries


def _wide_entries(record: dict[str, Any]) -> list[Entry]:
    if any(str(name).startswith("slope_") and not str(name).endswith("_se") for name in record):
        return _option_entries(record)

    def numbered(stem: str) -> list[str]:
        columns = [name for name in record if re.fullmatch(rf"{stem}_\d+", str(name))]
        return sorted(columns, key=lambda name: int(name.rpartition("_")[2]))

    slopes = {
        match[1]: number_in(record, name)
        for name in record
        if (match := _SLOPE.fullmatch(str(name)))
    }
    main = slopes.get(None, next((value for value in slopes.values() if value), 1.0))
    # Beside named slopes, a plain one either repeats the first or is the first dimension's.
    kept = {name: value for name, value in slopes.items() if name and value}
    if None in slopes and main not in kept.values():
        kept = {None: main, **kept}
    entries = [Entry(Kind.LOADING, value, dimension=name) for name, value in kept.items()]
    intercepts = numbered("intercept") or [name for name in ["intercept"] if name in record]
    thresholds = numbered("threshold") or [name for name in ["difficulty"] if name in record]
    values = [number_in(record, name) for name in intercepts or thresholds]
    # Unused categories weigh on the mean, and tables that name them are the library's own.
    has_both = not intercepts and "difficulty" in record and "unused" not in record
    if has_both and abs(np.mean(values) - number_in(record, "difficulty")) > _ROUNDING:
        raise InputError(
            f"The difficulty of {shown(record['item'])} is not the mean of its thresholds. If "
            "these are distances from the difficulty, add it to them; else drop that column."
        )
    for step, value in enumerate(values):
        value *= 1.0 if intercepts else main
        entries.append(Entry(Kind.INTERCEPT, value, step=step, is_threshold=not intercepts))
    for match in filter(None, map(_OF_A_NODE.fullmatch, map(str, record))):
        slope = slopes.get(STYLE_OF_NODE[match[2]], 0.0) if match[2] in STYLE_OF_NODE else main
        value = -slope * number_in(record, match[0])
        entries.append(Entry(Kind.INTERCEPT, value, category=match[1]))
    for name in OWN_PARAMETERS.keys() & record.keys():
        entries.append(_own_entry(name, number_in(record, name), record["item"]))
    if "residual_variance" in record:
        if (variance := number_in(record, "residual_variance")) <= 0:
            raise InputError(f"The residual_variance of {shown(record['item'])} must be positive.")
        entries.append(Entry(Kind.LOG_RESIDUAL_VARIANCE, np.log(variance)))
    return entries
