"""Less LLVM code for the kernels' large tuples of arrays, and so a shorter wait on first use.

numba keeps a variable in memory and reads all of it at each use, which LLVM must then undo field by
field. If a later numba drops these hooks, only the saving is lost.
"""

from functools import cached_property
from typing import Any

from numba.core import ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass


class _Lower(lowering.Lower):
    @cached_property
    def _constants(self) -> dict[str, Any]:
        """The values of the variables that the first block sets, and nothing sets again."""
        names = (line.target.name for line in self.blocks[self.firstblk].find_insts(ir.Assign))
        everywhere = [
            line.target.name
            for block in self.blocks.values()
            for line in block.find_insts(ir.Assign)
        ]
        return {name: None for name in names if everywhere.count(name) == 1}

    def storevar(self, value: Any, name: str, *more: Any, **options: Any) -> None:
        if name in self._constants:
            self._constants[name] = value
        else:
            super().storevar(value, name, *more, **options)

    def loadvar(self, name: str) -> Any:
        return self._constants[name] if name in self._constants else super().loadvar(name)

    def delvar(self, name: str) -> None:
        """Kernels count no references, so there is nothing to release."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _LightLowering(typed_passes.NativeLowering):
    _name = "latentscore_lowering"
    lowering_class = _Lower


def use_light_lowering(pipeline: Any) -> None:
    pipeline.passes = [
        (_LightLowering if step is typed_passes.NativeLowering else step, description)
        for step, description in pipeline.passes
    ]
    pipeline.finalize()
