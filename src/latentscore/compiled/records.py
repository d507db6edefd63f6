"""Named tuples that kernels pass by address, where numba would copy every array's header."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from latentscore.compiled.views import View


def as_seen(kind: Any) -> Any:
    """The type that a kernel gives to an argument. It reads a tuple's fields by name only."""
    kind = _with_views(kind)
    return _Address(kind) if isinstance(kind, types.BaseNamedTuple) else kind


def _with_views(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        named: Any = kind
        return types.NamedTuple([_with_views(field) for field in named], named.instance_class)
    is_contiguous = isinstance(kind, types.Array) and kind.layout == "C"
    return View(kind.dtype, kind.ndim) if is_contiguous else kind


class _Address(types.Type):
    def __init__(self, whole: Any) -> None:
        self.whole = whole
        super().__init__(name=f"&{whole}")

    @property
    def key(self) -> Any:
        return self.whole

    def field(self, name: str) -> Any:
        kind = self.whole[self.whole.fields.index(name)]
        return _Address(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_Address)
class _AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Address) -> None:
        super().__init__(manager, kind, manager[kind.whole].get_value_type().as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        value.add_attribute("noalias")  # or each store would make a loop read its views again
        return value


@unbox(_Address)
def _unbox(kind: _Address, value: Any, c: Any) -> Any:
    whole = c.unbox(kind.whole, value)
    place = cgutils.alloca_once_value(c.builder, whole.value)
    return NativeValue(place, whole.is_error, whole.cleanup)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Address

    def generic_resolve(self, kind: _Address, name: str) -> Any:  # type: ignore[override]
        return kind.field(name) if name in kind.whole.fields else None


@lower_getattr_generic(_Address)
def _read(context: Any, builder: Any, kind: _Address, value: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, value, 0, kind.whole.fields.index(name))
    return place if isinstance(kind.field(name), _Address) else builder.load(place)
