"""The algebra of a formula's terms.

Formula libraries run Python while they parse, and formulas arrive in saved models, so this small
grammar is read here.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from latentscore.data.formula.expressions import TEXT, TOKEN, Node, parse_expression, unquoted
from latentscore.data.limits import MAX_DESIGN_COLUMNS, MAX_FORMULA_LENGTH, check_limit
from latentscore.data.messages import shown
from latentscore.exceptions import InputError

Product = tuple[Node, ...]
_MAX_NESTING = 30
# A level runs to the first bracket that can end a factor, so "age[(18, 30]]" needs no quotes.
LEVEL = re.compile(rf"\[(?:\s*({TEXT})\s*|(.*?))\](?=\s*(?:[-+*:^)]|$))", re.DOTALL)


class Formula(NamedTuple):
    """A formula in postfix order: factors, ".", "1", operators, and whole-number powers."""

    steps: tuple[Node | str | int, ...]

    def factors(self) -> list[Node]:
        """Every factor that is written out, including those that are subtracted."""
        return [step for step in self.steps if isinstance(step, Node)]

    def expand(self, dot: Sequence[Node], resolve: Callable[[Node], Node]) -> list[Product]:
        """The terms, main effects first, given what "." and each factor stand for."""
        stack: list[list[Product]] = []
        terms: list[Product]
        for step in self.steps:
            if isinstance(step, Node):
                terms = [(resolve(step),)]
            elif step in (".", "1"):
                terms = [(factor,) for factor in dot] if step == "." else [()]
            elif isinstance(step, int):
                terms = base = stack.pop()
                for _ in range(min(step, len(base)) - 1):
                    terms, fewer = _combine("*", terms, base), terms
                    if len(terms) == len(fewer):
                        break
            else:
                right = stack.pop()
                terms = _combine(step, stack.pop(), right)
            stack.append(terms)
        return sorted(filter(None, stack.pop()), key=len)


def parse_formula(text: Any) -> Formula:
    """Read a right-hand side such as ``"age * study + C(site)"``; None is no effect."""
    if text is not None and not isinstance(text, str):
        raise InputError(f"A formula must be text such as 'age + site', not {shown(text)}.")
    advice = "Use '.' for all covariates."
    check_limit("characters in a formula", len(text or ""), MAX_FORMULA_LENGTH, advice)
    return _parse((text or "").strip().removeprefix("~").strip() or "1")


def level_in(match: re.Match[str]) -> str:
    """The level that a match of `LEVEL` spells."""
    return unquoted(match[1], "'\"") if match[1] else match[2]


def bracketed(level: str) -> str:
    """A level as a formula must spell it."""
    if re.search(r"""[][]|^["']""", level):
        level = '"' + level.replace('"', '""') + '"'
    return f"[{level}]"


@lru_cache(maxsize=1024)
def _parse(text: str) -> Formula:
    parser = _Parser(text)
    parser.sum(0)
    if parser.peek():
        raise parser.refuse()
    return Formula(tuple(parser.steps))


def _combine(operator: str, left: list[Product], right: list[Product]) -> list[Product]:
    if operator == "-":
        removed = set(map(frozenset, right))
        idle = removed - set(map(frozenset, left))
        if any(node.part is not None for term in idle for node in term):
            raise InputError(
                "A formula cannot subtract one level from a whole term. Add up the levels that "
                "you want, as in 'site[B] + site[C]'."
            )
        return [term for term in left if frozenset(term) not in removed]
    if operator == "+":
        return _distinct([*left, *right])
    if operator == ":" and () in (*left, *right):
        raise InputError("A formula cannot have 1 in an interaction. Write the terms out.")
    crossed = _distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)
    return crossed if operator == ":" else _distinct([*left, *right, *crossed])


def _distinct(terms: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[Node], Product] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        if len(found) > MAX_DESIGN_COLUMNS:
            advice = "Use fewer covariates or interactions."
            check_limit("terms in a formula", len(found), MAX_DESIGN_COLUMNS, advice)
    return list(found.values())


class _Parser:
    """Recursive descent; from loosest to tightest: ``+ -``, ``*``, ``:``, ``**``."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(TOKEN.finditer(text))
        self.at = 0
        self.steps: list[Node | str | int] = []

    def peek(self) -> str:
        return self.tokens[self.at].group() if self.at < len(self.tokens) else ""

    def take(self, *signs: str) -> str:
        sign = self.peek()
        if sign not in signs:
            return ""
        self.at += 1
        return sign

    def refuse(self) -> InputError:
        where = f"at {shown(self.peek())}" if self.peek() else "because it ends too early"
        return InputError(
            f"The formula {shown(self.text)} cannot be read {where}. Write a right-hand side such "
            "as 'age * study + C(site)', with `backticks` around names that hold spaces or signs."
        )

    def sum(self, depth: int) -> None:
        check_limit("nested brackets in a formula", depth, _MAX_NESTING, "Simplify it.")
        self.take("+")
        sign = ""
        while True:
            if self.peek() in ("0", "-") or (sign == "-" and self.peek() == "1"):
                raise InputError(
                    f"The formula {shown(self.text)} removes the constant, or starts by "
                    "subtracting. The model sets its own baselines; write only the effects."
                )
            self.product(depth)
            self.steps.extend(sign)
            if not (sign := self.take("+", "-")):
                return

    def product(self, depth: int) -> None:
        self.interaction(depth)
        while self.take("*"):
            self.interaction(depth)
            self.steps.append("*")

    def interaction(self, depth: int) -> None:
        self.power(depth)
        while self.take(":"):
            self.power(depth)
            self.steps.append(":")

    def power(self, depth: int) -> None:
        self.atom(depth)
        if not self.take("**", "^"):
            return
        order = self.peek()
        if not (order.isascii() and order.isdigit() and len(order) < 4 and int(order) > 0):
            raise self.refuse()
        if isinstance(last := self.steps[-1], Node):
            raise InputError(
                f"In the formula {shown(self.text)}, a power crosses terms and would leave "
                f"{last.text} as it is. For arithmetic write I({last.text}**{order})."
            )
        self.at += 1
        self.steps.append(int(order))

    def atom(self, depth: int) -> None:
        if sign := self.take(".", "1"):
            self.steps.append(sign)
        elif self.take("("):
            self.sum(depth + 1)
            if not self.take(")"):
                raise self.refuse()
        elif self.peek() and self.tokens[self.at].lastgroup in ("name", "quoted"):
            self.steps.append(self.factor())
        else:
            raise self.refuse()

    def factor(self) -> Node:
        token = self.tokens[self.at]
        self.at += 1
        if token.lastgroup == "name" and self.peek() == "(":
            node = parse_expression(self.text[token.start() : self.end_of_call()])
        else:
            node = Node("name", unquoted(token.group()))
        if self.peek() != "[":
            return node
        if not (level := LEVEL.match(self.text, self.tokens[self.at].start())):
            raise self.refuse()
        # A level is free text, in which a quotation mark opens nothing.
        self.tokens[self.at :] = TOKEN.finditer(self.text, level.end())
        return node._replace(op="C" if node.op == "name" else node.op, part=level_in(level))

    def end_of_call(self) -> int:
        depth = 0
        while sign := self.peek():
            depth += (sign == "(") - (sign == ")")
            self.at += 1
            if depth == 0:
                return self.tokens[self.at - 1].end()
        raise self.refuse()
