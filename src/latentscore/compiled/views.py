"""How a kernel sees an array: as an address and a shape, and no more.

numba writes some thirty instructions for each index into an array of its own, which a user would
wait for on first use. A view takes whole numbers that are not negative, or a slice of its first
axis. It also has `len`, `shape` and iteration. `NUMBA_BOUNDSCHECK=1` checks the numbers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.extending import NativeValue, lower_builtin, lower_getattr, models, register_model, unbox

_WHOLE = ir.IntType(64)


class View(types.IterableType):
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(name=f"view({dtype}, {ndim}d)")

    @property
    def iterator_type(self) -> Any:
        return _Iterator(self)

    def at(self, index: Any) -> Any:
        """The type of `view[index]`, or None if that is not allowed."""
        if index == types.slice2_type or isinstance(index, types.SliceLiteral):
            return self
        kinds: Any = index if isinstance(index, types.BaseTuple) else [index]
        if len(kinds) > self.ndim or not all(isinstance(k, types.Integer) for k in kinds):
            return None
        return View(self.dtype, self.ndim - len(kinds)) if len(kinds) < self.ndim else self.dtype


class _Iterator(types.SimpleIteratorType):
    def __init__(self, view: View) -> None:
        self.view = view
        super().__init__(f"iter({view})", view.at(types.intp))


@register_model(View)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: View) -> None:
        address = manager[kind.dtype].get_data_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([address, *[_WHOLE] * kind.ndim]))


@register_model(_Iterator)
class _IteratorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Iterator) -> None:
        parts = [manager[kind.view].get_value_type(), _WHOLE.as_pointer()]
        super().__init__(manager, kind, ir.LiteralStructType(parts))


def _packed(builder: Any, *parts: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, parts)


def _sizes(builder: Any, view: Any, first: int, end: int) -> list[Any]:
    return [builder.extract_value(view, 1 + axis) for axis in range(first, end)]


def of_array(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    array = context.make_array(kind)(context, builder, value)
    return _packed(builder, array.data, *cgutils.unpack_tuple(builder, array.shape))


def address(context: Any, builder: Any, view: Any, indices: Any, kinds: Any, *, inner: Any) -> Any:
    """Of `view[indices]`, whose own shape is `inner`."""
    offset = None
    for axis, (index, kind) in enumerate(zip(indices, kinds, strict=True)):
        index = context.cast(builder, index, kind, types.intp)
        if offset is not None:
            index = builder.add(builder.mul(offset, builder.extract_value(view, 1 + axis)), index)
        offset = index
    for size in inner:
        offset = builder.mul(offset, size)
    return builder.gep(builder.extract_value(view, 0), [offset], inbounds=True)


def _place(context: Any, builder: Any, call: Any, values: Any) -> Any:
    """The address of `view[index]`, and its shape."""
    (kind, index_kind), (view, index) = call.args[:2], values[:2]
    is_tuple = isinstance(index_kind, types.BaseTuple)
    kinds = list(index_kind) if is_tuple else [index_kind]
    indices = cgutils.unpack_tuple(builder, index, len(kinds)) if is_tuple else [index]
    for axis in range(len(kinds) if context.enable_boundscheck else 0):
        whole = context.cast(builder, indices[axis], kinds[axis], types.intp)
        cgutils.do_boundscheck(context, builder, whole, builder.extract_value(view, 1 + axis))
    inner = _sizes(builder, view, len(kinds), kind.ndim)
    return address(context, builder, view, indices, kinds, inner=inner), inner


@unbox(View)
def _unbox(kind: View, value: Any, c: Any) -> Any:
    whole = types.Array(kind.dtype, kind.ndim, "C")
    array = c.unbox(whole, value)
    return NativeValue(of_array(c.context, c.builder, whole, array.value), array.is_error)


@infer_global(operator.getitem)
class _Get(AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        if isinstance(given[0], View) and (result := given[0].at(given[1])):
            return signature(result, *map(types.unliteral, given))
        return None


@infer_global(operator.setitem)
class _Set(AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        view, index, _ = given
        if isinstance(view, View) and view.at(index) == view.dtype:
            return signature(types.none, view, types.unliteral(index), view.dtype)
        return None


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, given: Any, keywords: Any) -> Any:
        return signature(types.intp, *given) if isinstance(given[0], View) else None


@infer_getattr
class _Attributes(AttributeTemplate):
    key = View

    def resolve_shape(self, kind: View) -> Any:
        return types.UniTuple(types.intp, kind.ndim)


@lower_builtin(operator.getitem, View, types.Integer)
@lower_builtin(operator.getitem, View, types.BaseTuple)
def _get(context: Any, builder: Any, call: Any, values: Any) -> Any:
    place, inner = _place(context, builder, call, values)
    if inner:
        return _packed(builder, place, *inner)
    return context.unpack_value(builder, call.return_type, place)


@lower_builtin(operator.getitem, View, types.SliceType)
def _slice(context: Any, builder: Any, call: Any, values: Any) -> Any:
    start, stop = (builder.extract_value(values[1], end) for end in range(2))
    length, *inner = _sizes(builder, values[0], 0, call.args[0].ndim)
    place = address(context, builder, values[0], [start], [types.intp], inner=inner)
    stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
    return _packed(builder, place, builder.sub(stop, start), *inner)


@lower_builtin(operator.setitem, View, types.Any, types.Any)
def _set(context: Any, builder: Any, call: Any, values: Any) -> Any:
    place, _ = _place(context, builder, call, values)
    context.pack_value(builder, call.args[2], values[2], place)
    return context.get_dummy_value()


@lower_builtin(len, View)
def _length(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_getattr(View, "shape")
def _shape(context: Any, builder: Any, kind: View, view: Any) -> Any:
    return cgutils.pack_array(builder, _sizes(builder, view, 0, kind.ndim))


@lower_builtin("getiter", View)
def _iterate(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _packed(builder, values[0], cgutils.alloca_once_value(builder, _WHOLE(0)))


@lower_builtin("iternext", _Iterator)
@iternext_impl(RefType.BORROWED)
def _next(context: Any, builder: Any, call: Any, values: Any, result: Any) -> None:
    kind, (view, counter) = call.args[0], cgutils.unpack_tuple(builder, values[0], 2)
    index = builder.load(counter)
    is_left = builder.icmp_signed("<", index, builder.extract_value(view, 1))
    result.set_valid(is_left)
    with builder.if_then(is_left):
        getting = signature(kind.yield_type, kind.view, types.intp)
        result.yield_(_get(context, builder, getting, (view, index)))
        builder.store(builder.add(index, _WHOLE(1), flags=["nsw"]), counter)
