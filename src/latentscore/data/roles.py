"""Decide, from names alone, which columns are items and which are covariates."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from latentscore.data.formula.background import Background
from latentscore.data.formula.covariates import Usage
from latentscore.data.formula.expressions import Node
from latentscore.data.formula.grammar import parse_formula
from latentscore.data.items.coding import ItemCoding, cannot_reverse
from latentscore.data.items.keys import with_key
from latentscore.data.limits import MAX_ITEMS, check_limit
from latentscore.data.messages import listed, shown, unknown_name
from latentscore.data.options import ReadOptions, known_names, missing_codes
from latentscore.data.tables.cells import key_of
from latentscore.data.tables.table import Table
from latentscore.exceptions import DataWarning, InputError, warn

# What pandas and polars call the row numbers that to_csv and write.csv save.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|")
_ANSWER_AS_NAME = re.compile(r"-?\d+(\.\d+){0,2}|Unnamed: \d+")
_SEPARATOR = re.compile(r"([;\t|]).*\1")


class Header(NamedTuple):
    """A table's column names."""

    X: tuple[Any, ...]
    covariates: tuple[Any, ...]
    reserved: tuple[Any, ...]

    @classmethod
    def of(cls, table: Table) -> "Header":
        covariates = () if table.covariates is None else table.covariates.columns.tolist()
        return cls(tuple(table.columns.tolist()), tuple(covariates), table.reserved)


class Roles(NamedTuple):
    """The items (their scales still unknown), the covariates in use, and what "." stands for."""

    items: tuple[ItemCoding, ...]
    usages: dict[str, Usage]
    dot: tuple[str, ...]
    formulas: tuple[str, ...]
    background: Background | None = None


def assign_roles(
    header: Header, options: ReadOptions, background: Background | None = None
) -> Roles:
    if len(header.X) == 1 and (separator := _SEPARATOR.search(str(header.X[0]))):
        raise InputError(
            f"X has a single column, named {shown(header.X[0])}. Read the file with "
            f"sep={separator[1]!r}, and with decimal=',' if its numbers have commas."
        )
    if _is_a_row_of_answers(header.X) and options.items is None:
        raise InputError(
            f"The columns of X are named {listed(header.X)}, which looks like the first person's "
            "answers. Read a file that has no header with header=None. If these are the items' "
            "names, list them in items."
        )
    parsed = [parse_formula(text) for text in options.formulas]
    formulas = dict(zip(options.formulas, parsed, strict=True))
    written = [node for formula in formulas.values() for node in formula.factors()]
    mentioned = dict.fromkeys(name for node in written for name in node.covariates())
    beside = {str(name): name for name in header.covariates}
    if mentioned:
        known = {*beside, *map(str, header.X)}
        for name in mentioned:
            if name not in known:
                candidates = [*beside, *map(str, header.X)]
                raise unknown_name(name, candidates, "A formula", "a column of covariates or X")

    if options.group is not None:
        header = _with_group(header, options.group, mentioned)

    row_numbers = []
    if options.items is None:
        taken = set(header.reserved)
        taken |= {name for name in header.X if str(name) in mentioned and str(name) not in beside}
        # A column in both tables is a covariate, unless the whole data set came as covariates.
        shared = {name for name in header.X if isinstance(name, str) and name in beside}
        taken |= shared if len(shared) < len(set(header.X)) else shared & mentioned.keys()
        names = [name for name in header.X if name not in taken]
        row_numbers = [name for name in names if is_saved_index(name)]
        names = [name for name in names if name not in row_numbers]
    else:
        names = known_names(options.items, header.X, "items", "a column of X")
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"items names {shown(twice)} twice. List each item once.")
    if not names:
        raise InputError(
            f"There are no items: 0 feature(s) of X's {len(header.X)} columns are left once "
            "covariates and weights are set aside. Name the item columns with items=[...]."
        )
    check_limit("items", len(names), MAX_ITEMS, "X needs a row for each person.")

    def factors(dot: list[Node]) -> list[Node]:
        terms = (term for formula in formulas.values() for term in formula.expand(dot, _same))
        return list(dict.fromkeys(node for term in terms for node in term))

    used, dot = factors([]), []
    named = [name for node in used for name in node.covariates()]
    usages = _usages(used)
    if any("." in formula.steps for formula in formulas.values()):
        # A column of the survey's design is a covariate too if a formula names it.
        components = background.names if background else ()
        reserved = {*header.reserved} - {*named} | {*components}
        aside = {*reserved, *(name for name in names if isinstance(name, str))}
        dot = [name for name in beside if name not in aside]
        row_numbers += [name for name in dot if is_saved_index(name)]
        dot += [name for name in map(str, header.X) if name in named and name not in beside]
        dot = [name for name in dict.fromkeys(dot) if name not in (*row_numbers, *reserved)]
        if beside and not (dot or named) and options.group is None and {*beside} <= reserved:
            warn(
                f"The model has no covariates, as {listed(beside)} only weigh or group the rows. "
                "To compare groups by one of them too, name it in mean and variance.",
                DataWarning,
            )
        reached = factors([Node("name", name) for name in dot])
        usages = {x: usages.get(x, Usage()) for node in reached for x in node.covariates()}
    if row_numbers:
        warn(
            f"Ignored {listed(dict.fromkeys(row_numbers))}, which is how a file's row numbers "
            "arrive. Read the file with index_col=0, or name the column to use it.",
            DataWarning,
        )

    if beside and not any(name in usages or name in header.reserved for name in beside):
        raise InputError(
            f"The model uses no column of covariates ({listed(beside)}). Name those that matter "
            "in a formula, such as mean='.', of an estimator that takes one, or fit without "
            "covariates."
        )

    if isinstance(options.missing_values, Mapping):
        columns = [*header.X, *header.covariates]
        known_names(list(options.missing_values), columns, "missing_values", "a column")
    usages = with_missing_codes(usages, options)
    return Roles(_drafts(names, header, options), usages, tuple(dot), tuple(formulas), background)


def with_missing_codes(usages: dict[str, Usage], options: ReadOptions) -> dict[str, Usage]:
    if not isinstance(options.missing_values, Mapping):
        return usages
    by_text = {str(name): codes for name, codes in options.missing_values.items()}
    return {
        name: usages[name]._replace(missing=codes, complete=name in by_text and not codes)
        for name, codes in zip(usages, missing_codes(by_text, list(usages)), strict=True)
    }


def _with_group(header: Header, group: str, mentioned: Mapping[str, None]) -> Header:
    names = {str(name): name for name in (*header.X, *header.covariates)}
    if group not in names:
        raise unknown_name(group, names, "random", "a column of covariates or X")
    if group in mentioned:
        raise InputError(
            f"{shown(group)} makes the groups of random, so it cannot be in a formula too."
        )
    return header._replace(reserved=(*header.reserved, names[group], group))


def _same(node: Node) -> Node:
    return node


def _is_a_row_of_answers(names: tuple[Any, ...]) -> bool:
    """pandas tells repeated names apart as "3", "3.1", "3.2"."""
    if not all(isinstance(name, str) and _ANSWER_AS_NAME.fullmatch(name) for name in names):
        return False
    every = set(names)
    stems = [name for name in names if f"{name}.1" in every]
    numbers = [[int(part) for part in re.findall(r"-?\d+", name)] for name in names]
    return bool(stems) and numbers != sorted(numbers)


def is_saved_index(name: Any) -> bool:
    return isinstance(name, str) and _SAVED_INDEX.fullmatch(name) is not None


def _usages(factors: list[Node]) -> dict[str, Usage]:
    usages: dict[str, Usage] = {}
    for node in factors:
        for name in node.covariates():
            usage = usages.get(name, Usage())
            if node.op == "name":
                usage = usage._replace(bare=True)
            elif node.op != "C":
                usage = usage._replace(computed=True)
            else:
                reference = node.settings[0] if node.settings else usage.reference
                if usage.reference is not None and key_of(usage.reference) != key_of(reference):
                    raise InputError(
                        f"The formulas give {shown(name)} two reference levels, "
                        f"{listed([usage.reference, reference])}. Choose one."
                    )
                usage = usage._replace(wrapped=True, reference=reference)
            usages[name] = usage
    return usages


def _drafts(names: list[Any], header: Header, options: ReadOptions) -> tuple[ItemCoding, ...]:
    reverse = set(known_names(options.reverse, names, "reverse", "an item"))
    if isinstance(options.categories, Mapping):
        known_names(list(options.categories), header.X, "categories", "a column of X")
    if isinstance(options.item_kinds, Mapping):
        known_names(list(options.item_kinds), names, "item_type", "an item")
        kinds = [options.item_kinds.get(name, "ordinal") for name in names]
    else:
        kinds = [options.item_kinds] * len(names)
    drafts = []
    for name, kind, missing in zip(
        names, kinds, missing_codes(options.missing_values, names), strict=True
    ):
        if kind == "count" and name in reverse:
            raise cannot_reverse(name, kind)
        drafts.append(ItemCoding(name, kind, name in reverse, missing=missing))
    return with_key(drafts, options.key, options.omitted, header.X)
