"""numba's compiler, without the steps that kernels do not need; they triple the first wait.

What that asks of a kernel: a variable keeps one type, there are no closures or `with` blocks, and
arrays are used as views.py allows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler

from latentscore.compiled.loops import PlainLoops
from latentscore.compiled.records import as_seen

_NEEDLESS = {
    "with_lifting",
    "inline_closure_likes",
    "rewrite_semantic_constants",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "reconstruct_ssa",
    "LiteralPropagation",
    "strip_phis",
    "inline_overloads",
    "nopython_rewrites",
    "nopython_supported_feature_validation",
    "ir_legalization",
}


class _Lean(compiler.Compiler):
    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = library = codegen.create_library(self.state.func_id.func_qualname)
        library.enable_object_caching()
        library._optimize_final_module = lambda: self.optimise(library._final_module, codegen._tm)
        library._optimize_functions = lambda module: None
        (pipeline,) = super().define_pipelines()
        kept = [each for each in pipeline.passes if each[0].name() not in _NEEDLESS]
        after = 1 + [each[0].name() for each in kept].index("ir_processing")
        pipeline.passes = [*kept[:after], (PlainLoops, "count plainly"), *kept[after:]]
        pipeline.finalize()
        return [pipeline]

    def optimise(self, module: Any, machine: Any) -> None:
        raise NotImplementedError


class CalleeCompiler(_Lean):
    def optimise(self, module: Any, machine: Any) -> None:
        """Leave the code for its kernel to inline, in place of machine code at every level."""
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.available_externally


class KernelCompiler(_Lean):
    def optimise(self, module: Any, machine: Any) -> None:
        """Once, where numba would do it three times."""
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        builder.getModulePassManager().run(module, builder)

    def compile_extra(self, func: Any) -> Any:
        given, self.state.args = self.state.args, tuple(map(as_seen, self.state.args))
        with _remembering_signatures():
            result = super().compile_extra(func)
        return result._replace(signature=result.signature.replace(args=given))


@contextmanager
def _remembering_signatures() -> Iterator[None]:
    """numba tries dozens of templates each time it meets an operator. It holds its lock here."""
    functions: Any = types.Function
    find, known = functions.get_call_type, {}

    def remembered(function: Any, context: Any, given: Any, keywords: Any) -> Any:
        key = (function, *given, *dict(keywords).items())
        if key not in known:
            known[key] = find(function, context, given, keywords)
        return known[key]

    functions.get_call_type = remembered
    try:
        yield
    finally:
        functions.get_call_type = find
