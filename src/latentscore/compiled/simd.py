"""A vector of eight doubles, so that hot loops use vector instructions by construction.

numba has no vector ``exp`` or ``log``, and its loop vectoriser does poorly on the 30 to 60 nodes
of a usual grid. LLVM maps this type to AVX-512, AVX2 or NEON registers. Each function's Python body
is its definition, and runs when the JIT is off. Arrays of vectors have a last axis of `LANES`.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from latentscore.compiled.views import View, address, of_array

LANES = 8
Vector = np.ndarray

_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -300.0, 300.0  # products of two stay clear of subnormals
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_FUSE = ("contract",)


def load(array: np.ndarray, *index: int) -> Vector:
    return array[index].copy()


def store(value: Vector, array: np.ndarray, *index: int) -> None:
    array[index] = value


def add_to(value: Vector, array: np.ndarray, *index: int) -> None:
    array[index] += value


def prefetch(array: np.ndarray, *index: int) -> Any:
    """Ask for a vector to be brought into the cache."""


def splat(value: float) -> Vector:
    return np.full(LANES, value, dtype=float)


def maximum(left: Vector, right: Vector) -> Vector:
    return np.maximum(left, right)


def where_less(left: Vector, right: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.where(left < right, then, otherwise)


def total(value: Vector) -> float:
    return float(value.sum())


def largest(value: Vector) -> float:
    return float(value.max())


def any_above(value: Vector, limit: float) -> bool:
    return bool((value > limit).any())


def exp(value: Vector) -> Vector:
    """The exponential, saturating at exp(±300)."""
    return np.exp(np.clip(value, _LOWEST_EXPONENT, _HIGHEST_EXPONENT))


def log(value: Vector) -> Vector:
    """The logarithm of positive numbers."""
    return np.log(value)


def leave_loops_as_written() -> None:
    """Keep LLVM from vectorising and unrolling the calling kernel's scalar loops.

    They are a few turns long, so that would only slow down both the kernel and its compilation.
    """


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="latentscore.Vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _lanewise(function: Any, emit: Callable[..., Any], *arguments: Any, result: Any) -> None:
    """Compile `function` on vectors to what `emit(builder, *vectors)` builds."""

    def typer(*given: Any) -> Any:
        fits = len(given) == len(arguments) and all(map(isinstance, given, arguments))
        return result if fits else None

    type_callable(function)(partial(_typer_for, typer, len(arguments)))

    @lower_builtin(function, *arguments)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == _vector
            else _spread(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)


def _typer_for(typer: Callable[..., Any], arity: int, context: Any) -> Any:
    # numba reads a typer's Python signature, and would pack *args into one tuple.
    return {
        1: lambda a: typer(a),
        2: lambda a, b: typer(a, b),
        3: lambda a, b, c: typer(a, b, c),
        4: lambda a, b, c, d: typer(a, b, c, d),
        5: lambda a, b, c, d, e: typer(a, b, c, d, e),
    }[arity]


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(_DOUBLES, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _lanes([0] * LANES))


def _lanes(order: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)


def _constant(value: float, kind: Any = _DOUBLES) -> Any:
    return ir.Constant(kind, [value] * LANES)


def _add(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=_FUSE)


def _subtract(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right, flags=_FUSE)


def _multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right, flags=_FUSE)


def _divide(builder: Any, left: Any, right: Any) -> Any:
    return builder.fdiv(left, right)


def _where_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _maximum(builder: Any, left: Any, right: Any) -> Any:
    return _where_less(builder, left, right, right, left)


def _any_above(builder: Any, value: Any, limit: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered(">", value, limit), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        for stride in (4, 2, 1):
            swapped = _lanes([lane ^ stride for lane in range(LANES)])
            value = combine(builder, value, builder.shuffle_vector(value, value, swapped))
        return builder.extract_element(value, ir.IntType(32)(0))

    return emit


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, whose chain of dependent operations is far shorter than Horner's."""
    terms = [_constant(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        terms = [
            _add(builder, terms[i], _multiply(builder, terms[i + 1], x))
            if i + 1 < len(terms)
            else terms[i]
            for i in range(0, len(terms), 2)
        ]
        x = _multiply(builder, x, x)
    return terms[0]


def _exp(builder: Any, x: Any) -> Any:
    highest = _constant(_HIGHEST_EXPONENT)
    x = _maximum(builder, _where_less(builder, highest, x, highest, x), _constant(_LOWEST_EXPONENT))
    # Adding 1.5 × 2^52 rounds to a whole number and leaves it in the low bits.
    rounder = _constant(1.5 * 2.0**52)
    shifted = _add(builder, _multiply(builder, x, _constant(1 / math.log(2))), rounder)
    whole = builder.fsub(shifted, rounder)
    rest = _subtract(builder, x, _multiply(builder, whole, _constant(math.log(2))))
    series = _polynomial(builder, rest, [1 / math.factorial(k) for k in range(12)])
    power = builder.shl(builder.bitcast(shifted, _INTEGERS), _constant(52, _INTEGERS))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), power), _DOUBLES)


def _log(builder: Any, x: Any) -> Any:
    # x = 2^power × m with m in [√½, √2), and log m = 2 atanh((m − 1) / (m + 1)).
    bits = builder.bitcast(x, _INTEGERS)
    root_half = _constant(int(np.float64(math.sqrt(0.5)).view(np.int64)), _INTEGERS)
    power = builder.ashr(builder.sub(bits, root_half), _constant(52, _INTEGERS))
    m = builder.bitcast(builder.sub(bits, builder.shl(power, _constant(52, _INTEGERS))), _DOUBLES)
    s = builder.fdiv(builder.fsub(m, _constant(1.0)), builder.fadd(m, _constant(1.0)))
    series = _polynomial(builder, _multiply(builder, s, s), [2 / (2 * k + 1) for k in range(9)])
    small = builder.trunc(power, ir.VectorType(ir.IntType(32), LANES))
    whole = _multiply(builder, builder.sitofp(small, _DOUBLES), _constant(math.log(2)))
    return _add(builder, whole, _multiply(builder, s, series))


def _memory_access(function: Any, emit: Callable[..., Any], takes_value: bool) -> None:
    """Compile `function([value,] array, *index)` to `emit(builder, pointer, [value])`."""
    at = int(takes_value)

    def typer(*given: Any) -> Any:
        array = given[at]
        fits = (isinstance(array, View) or array.layout == "C") and array.dtype == types.float64
        result = types.none if takes_value else _vector
        return result if fits and array.ndim == len(given) - at else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, view = signature.args[at], values[at]
        view = view if isinstance(kind, View) else of_array(context, builder, kind, view)
        indices, kinds = values[at + 1 :], signature.args[at + 1 :]
        place = address(context, builder, view, indices, kinds, inner=[ir.IntType(64)(LANES)])
        pointer = builder.bitcast(place, _DOUBLES.as_pointer())
        result = emit(builder, pointer, *values[:at])
        return context.get_dummy_value() if takes_value else result

    for n_indices in (1, 2, 3):
        arguments = [_VectorType] * at + [types.Any] + [types.Integer] * n_indices
        type_callable(function)(partial(_typer_for, typer, len(arguments)))
        lower_builtin(function, *arguments)(lower)


def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(pointer, align=8)


def _store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, pointer, align=8)


def _add_to(builder: Any, pointer: Any, value: Any) -> None:
    _store(builder, pointer, _add(builder, _load(builder, pointer), value))


def _prefetch(builder: Any, pointer: Any) -> Any:
    options = [ir.Constant(ir.IntType(32), option) for option in (0, 3, 1)]  # to read, near, data
    arguments = [builder.bitcast(pointer, cgutils.voidptr_t), *options]
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments
    )
    return _constant(0.0)


@lower_builtin(leave_loops_as_written)
def _leave_loops(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.function.attributes.add("noimplicitfloat")
    builder.function.attributes.add("optsize")
    return context.get_dummy_value()


type_callable(leave_loops_as_written)(lambda context: lambda: types.none)
_memory_access(load, _load, takes_value=False)
_memory_access(prefetch, _prefetch, takes_value=False)
_memory_access(store, _store, takes_value=True)
_memory_access(add_to, _add_to, takes_value=True)
_lanewise(splat, lambda builder, value: value, types.Number, result=_vector)
_lanewise(maximum, _maximum, _VectorType, _VectorType, result=_vector)
_lanewise(where_less, _where_less, *[_VectorType] * 4, result=_vector)
_lanewise(total, _reduction(_add), _VectorType, result=types.float64)
_lanewise(largest, _reduction(_maximum), _VectorType, result=types.float64)
_lanewise(any_above, _any_above, _VectorType, types.Number, result=types.boolean)
_lanewise(exp, _exp, _VectorType, result=_vector)
_lanewise(log, _log, _VectorType, result=_vector)
_lanewise(operator.neg, lambda builder, value: builder.fneg(value), _VectorType, result=_vector)
for _operator, _in_place, _emit in [
    (operator.add, operator.iadd, _add),
    (operator.sub, operator.isub, _subtract),
    (operator.mul, operator.imul, _multiply),
    (operator.truediv, operator.itruediv, _divide),
]:
    _lanewise(_operator, _emit, types.Number, _VectorType, result=_vector)
    for _right in (_VectorType, types.Number):
        _lanewise(_operator, _emit, _VectorType, _right, result=_vector)
        _lanewise(_in_place, _emit, _VectorType, _right, result=_vector)
