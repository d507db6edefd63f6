"""A plain counter in place of `range`, for which numba writes a hundred instructions a loop."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core import ir as numba_ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

_WHOLE = ir.IntType(64)


@register_pass(mutates_CFG=False, analysis_only=False)
class PlainLoops(FunctionPass):
    _name = "plain_loops"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(numba_ir.Assign):
                if isinstance(statement.value, numba_ir.Global) and statement.value.value is range:
                    statement.value = numba_ir.Global("count", _count, statement.loc)
        return True


def _count(*bounds: int) -> None:
    """Only a name for the compiled code below."""


class _Counter(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("latentscore.Counter", types.intp)


@register_model(_Counter)
class _CounterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([_WHOLE.as_pointer(), _WHOLE, _WHOLE]))


type_callable(_count)(lambda context: lambda first, stop=None, step=None: _Counter())


@lower_builtin(_count, types.VarArg(types.Any))
def _start(context: Any, builder: Any, call: Any, values: Any) -> Any:
    given = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(values, call.args, strict=True)
        if kind != types.none
    ]
    start, stop, step = [*([_WHOLE(0)] if len(given) == 1 else []), *given, _WHOLE(1)][:3]
    counter = cgutils.alloca_once(builder, _WHOLE)
    builder.store(start, counter)
    return cgutils.make_anonymous_struct(builder, [counter, stop, step])


@lower_builtin("iternext", _Counter)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, call: Any, values: Any, result: Any) -> None:
    counter, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    index = builder.load(counter)
    below, above = builder.icmp_signed("<", index, stop), builder.icmp_signed(">", index, stop)
    result.set_valid(builder.select(builder.icmp_signed(">", step, _WHOLE(0)), below, above))
    result.yield_(index)
    builder.store(builder.add(index, step, flags=["nsw"]), counter)
