"""Read one factor of a formula, such as ``log(age + 1)``, into a tree. Nothing is ever run."""

import ast
import math
import re
from typing import Any, NamedTuple

from latentscore.data.limits import (
    MAX_DEGREE,
    MAX_DESIGN_COLUMNS,
    MAX_EXPRESSION_PARTS,
    MAX_LEVELS,
    check_limit,
)
from latentscore.data.messages import shown
from latentscore.exceptions import InputError

NAME = r"[^\W\d][\w.]*"
# Inside quotes or backticks, the same sign twice stands for itself.
TEXT = r"""(?:"[^"]*")+|(?:'[^']*')+"""
TOKEN = re.compile(
    rf"(?P<quoted>(?:`[^`]*`)+)|(?P<text>{TEXT})|(?P<name>{NAME})"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<sign>\*\*|[<>=!]=|\S)"
)
FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt", "exp", "abs")
LEARNED = ("center", "scale", "poly", "bs")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LOGICAL = {"True": "True", "TRUE": "True", "False": "False", "FALSE": "False"}


class Position(NamedTuple):
    """A reference level as R chooses it: by its place from 1, among `n_levels` if that is said."""

    base: int
    n_levels: int | None = None

    def __repr__(self) -> str:
        return f"base={self.base}"


class Node(NamedTuple):
    """An operation, its canonical text, its operands and its constants.

    ``name`` is a covariate as a number, ``levels`` is one as indicators, and ``C`` asks for the
    latter; the text of these three is the covariate's name. `part` chooses one column of a factor:
    first the text in brackets, and its number once the levels are known.
    """

    op: str
    text: str
    operands: tuple["Node", ...] = ()
    settings: tuple[Any, ...] = ()
    part: str | int | None = None

    @property
    def whole(self) -> "Node":
        return self if self.part is None else self._replace(part=None)

    @property
    def is_comparison(self) -> bool:
        """Such a factor has two parts: where it is true, and where it is false."""
        return self.operands[0].is_comparison if self.op == "I" else self.op in _COMPARISONS

    @property
    def has_levels(self) -> bool:
        return self.op == "levels" or self.is_comparison

    def walk(self) -> list["Node"]:
        """Every node of the tree, operands first."""
        return [node for operand in self.operands for node in operand.walk()] + [self]

    def covariates(self) -> list[str]:
        return [node.text for node in self.walk() if node.op in ("name", "levels", "C")]


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    is_plain = re.fullmatch(NAME, name) and name not in _LOGICAL
    return name if is_plain else f"`{name.replace('`', '``')}`"


def unquoted(token: str, marks: str = "`") -> str:
    """What a token says, without the marks around it."""
    if len(token) < 2 or token[0] not in marks or token[-1] != token[0]:
        return token
    return token[1:-1].replace(2 * token[0], token[0])


def parse_expression(text: str) -> Node:
    """Read a call such as ``bs(age, df=4)``; anything off the whitelist is an error."""
    tokens = list(TOKEN.finditer(text))
    advice = "Compute the covariate beforehand."
    check_limit(f"parts in {shown(text)}", len(tokens), MAX_EXPRESSION_PARTS, advice)
    # Python's grammar sees only placeholders, so columns may be called "class" or "my age".
    names: list[str] = []
    pieces = []
    for token, following in zip(tokens, [*(t.group() for t in tokens[1:]), ""], strict=True):
        piece = token.group()
        if piece in _LOGICAL or piece == "^":
            piece = _LOGICAL.get(piece, "**")
        elif token.lastgroup == "text":
            piece = repr(unquoted(piece, piece[0]))
        elif token.lastgroup in ("quoted", "name") and following not in ("(", "="):
            names.append(unquoted(piece))
            piece = f"_{len(names) - 1}_"
        pieces.append(piece)
    try:
        tree = ast.parse(" ".join(pieces), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{shown(text)} in a formula cannot be read.") from error
    node = _Reader(text, names).factor(tree)
    if not node.covariates():
        raise InputError(f"{shown(text)} in a formula names no covariate.")
    return node


class _Reader:
    def __init__(self, source: str, names: list[str]) -> None:
        self.source, self.names = source, names

    def refuse(self, reason: str) -> InputError:
        return InputError(f"{shown(self.source)} cannot be used in a formula: {reason}.")

    def text(self, tree: ast.expr) -> str:
        def restore(match: re.Match[str]) -> str:
            k = int(match[1])
            return quoted(self.names[k]) if k < len(self.names) else match[0]

        return re.sub(r"\b_(\d+)_\b", restore, ast.unparse(tree))

    def factor(self, tree: ast.expr) -> Node:
        if isinstance(tree, ast.Call):
            function = ast.unparse(tree.func)
            if function in ("C", "factor"):
                return self.categorical(tree)
            if function == "poly":
                return self.polynomial(tree)
            if function == "bs":
                return self.spline(tree)
        return self.number(tree)

    def number(self, tree: ast.expr) -> Node:
        text = self.text(tree)
        match tree:
            case ast.Name(id=placeholder):
                return Node("name", self.names[int(placeholder.strip("_"))])
            case ast.Constant():
                return Node("constant", text, settings=(self.real(self.literal(tree)),))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.number(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return Node("negative", text, (self.number(operand),))
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ) if type(op) in _OPERATORS:
                return Node(_OPERATORS[type(op)], text, (self.number(left), self.number(right)))
            case ast.Call():
                function = re.sub(r"^(np|numpy)\.", "", ast.unparse(tree.func))
                if function in (*FUNCTIONS, "I", "center", "scale"):
                    return Node(function, text, (self.arguments(tree)[0],))
                if function == "bend":
                    return self.bend(tree)
                if function.rpartition(".")[2] in ("mean", "std", "sd", "median", "min", "max"):
                    raise self.refuse(
                        "its value would depend on who else is in the data. Use center(x) or "
                        "scale(x), which are learned once, or write the number"
                    )
        raise self.refuse(
            "formulas know C(), poly() and bs() as whole factors, and arithmetic with I(), "
            f"center(), scale(), bend(), {'(), '.join(FUNCTIONS)}(). Compute anything else "
            "beforehand"
        )

    def arguments(self, call: ast.Call, *options: str) -> tuple[Node, dict[str, ast.expr]]:
        given = dict(zip(options, call.args[1:], strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
        if not 1 <= len(call.args) <= len(options) + 1 or not given.keys() <= set(options):
            also = f", then {', '.join(options)}" if options else ""
            raise self.refuse(f"{ast.unparse(call.func)}() takes one covariate{also}")
        return self.number(call.args[0]), given

    def literal(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.real(self.literal(operand))
            case (
                ast.List(elts=parts)
                | ast.Tuple(elts=parts)
                | ast.Call(func=ast.Name(id="c"), args=parts, keywords=[])
            ):
                return tuple(map(self.literal, parts))
        raise self.refuse(f"{self.text(tree)} must be a number, or text in quotes")

    def real(self, value: Any) -> float:
        if not isinstance(value, int | float) or not abs(value) < 1e300 or math.isnan(value):
            raise self.refuse(f"{shown(value)} is not a finite number")
        return float(value)

    def whole(self, tree: ast.expr | None, default: int, low: int, high: int, what: str) -> int:
        value = default if tree is None else self.literal(tree)
        if not isinstance(value, int) or not low <= value <= high:
            raise self.refuse(f"{what} must be a whole number from {low} to {high}")
        return int(value)

    def categorical(self, call: ast.Call) -> Node:
        source, given = self.arguments(call, "ref", "reference", "base")
        if source.op != "name" or len(given) > 1:
            raise self.refuse("write C(site), or C(site, ref='B') to choose the reference level")
        return Node("C", source.text, settings=tuple(self.reference(*x) for x in given.items()))

    def reference(self, option: str, choice: ast.expr) -> Any:
        if not isinstance(choice, ast.Call):
            return self.position({"base": choice}) if option == "base" else self.literal(choice)
        function = ast.unparse(choice.func)
        options = {"Treatment": ("reference",), "contr.treatment": ("n", "base")}.get(function, ())
        given = dict(zip(options, choice.args, strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in choice.keywords}
        if not options or len(choice.args) > len(options) or not given.keys() <= set(options):
            raise self.refuse("only treatment coding is offered, as C(site, ref='B')")
        return self.literal(given["reference"]) if "reference" in given else self.position(given)

    def position(self, given: dict[str, ast.expr]) -> Any:
        """R's number of levels and base. Text can only be a level's name."""
        if len(given) == 1 and isinstance(level := self.literal(*given.values()), str):
            return level
        base = self.whole(given.get("base"), 1, 1, MAX_LEVELS, "base, a level's place,")
        n_levels = self.whole(given.get("n"), 0, 0, MAX_LEVELS, "the number of levels")
        return Position(base, n_levels or None)

    def polynomial(self, call: ast.Call) -> Node:
        source, given = self.arguments(call, "degree", "raw")
        degree = self.whole(given.get("degree"), 1, 1, MAX_DEGREE, "the degree")
        raw = "raw" in given and bool(self.literal(given["raw"]))
        return Node("powers" if raw else "poly", self.text(call), (source,), (degree,))

    def bend(self, call: ast.Call) -> Node:
        options = ("low", "knot", "high")
        source, given = self.arguments(call, *options)
        knots = tuple(self.real(self.literal(given[name])) for name in options if name in given)
        if len(knots) < 3 or not knots[0] < knots[1] < knots[2]:
            raise self.refuse("write bend(x, low, knot, high), with three rising numbers")
        return Node("bend", self.text(call), (source,), knots)

    def spline(self, call: ast.Call) -> Node:
        source, given = self.arguments(call, "df", "knots", "degree")
        degree = self.whole(given.get("degree"), 3, 1, MAX_DEGREE, "the degree")
        knots = self.literal(given["knots"]) if "knots" in given else ()
        knots = tuple(sorted(map(self.real, knots if isinstance(knots, tuple) else [knots])))
        width = self.whole(given.get("df"), degree + len(knots), degree, MAX_DESIGN_COLUMNS, "df")
        if knots and width != degree + len(knots):
            raise self.refuse("give df or knots, not both")
        return Node("bs", self.text(call), (source,), (width, degree, knots))
