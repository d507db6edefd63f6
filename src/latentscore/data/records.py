"""Strict readers for the plain JSON values of a saved model."""

from collections.abc import Callable
from typing import Any

from latentscore.data.messages import listed, shown
from latentscore.data.tables.cells import Label
from latentscore.exceptions import InputError


def require(condition: Any, what: str, value: Any) -> None:
    if not condition:
        found = f"this {type(value).__name__}" if isinstance(value, list | dict) else shown(value)
        raise InputError(f"Expected a valid {what}, not {found}.")


def read_fields(value: Any, *names: str) -> list[Any]:
    """The values of a record that has these fields and no others."""
    if not isinstance(value, dict) or value.keys() != set(names):
        require(False, f"record with the fields {listed(names)}", value)
    return [value[name] for name in names]


def read_each(values: Any, read: Callable[[Any], Any], limit: int) -> tuple[Any, ...]:
    require(isinstance(values, list) and len(values) <= limit, f"list of up to {limit:,}", values)
    return tuple(map(read, values))


def exactly(kind: type, value: Any) -> Any:
    require(type(value) is kind, kind.__name__, value)
    return value


def read_text(value: Any) -> str:
    return exactly(str, value)


def read_real(value: Any) -> float:
    require(type(value) in (int, float) and abs(value) < 1e308, "finite number", value)
    return float(value)


def read_label(value: Any) -> Label:
    if not isinstance(value, str | bool):
        read_real(value)
    return value


def read_name(value: Any, depth: int = 0) -> Any:
    """A column's name; a list stands for a tuple."""
    if isinstance(value, list) and depth < 4:
        return read_each(value, lambda part: read_name(part, depth + 1), 32)
    return read_label(value)
