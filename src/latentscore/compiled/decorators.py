"""The only two ways in which latentscore calls numba."""

import gc
import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import Linkage
from numba.core import compiler, event

from latentscore.compiled.cache import ForgivingCache
from latentscore.terminal import is_watched

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting (_nrt) would be pure cost. Full fastmath is
# avoided because it makes NaN tests false.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where a folder is writable."""
    # numba sees changes to a kernel's own file only; the name carries those to its callees.
    function.__qualname__ += "_" + _digest_of_kernel_sources()
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):
        compiled._cache = ForgivingCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(pipeline_class=_CalleeCompiler, **options)(function))


class _CalleeCompiler(compiler.Compiler):
    """Leaves a callee as LLVM code for its kernel to inline.

    numba would optimise it and generate machine code at every level of nesting, which doubles the
    wait on first use. If a later numba drops the hook, only that saving is lost.
    """

    def define_pipelines(self) -> Any:
        library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)

        def keep_for_inlining() -> None:
            for function in library._final_module.functions:
                if not function.is_declaration and function.linkage == Linkage.external:
                    function.linkage = Linkage.available_externally

        library._optimize_final_module = keep_for_inlining
        self.state.library = library
        return super().define_pipelines()


@cache
def _digest_of_kernel_sources() -> str:
    here = Path(__file__).parent
    files = [*here.glob("*.py"), *(here.parent / "engine" / "kernels").glob("*.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:8]


class _Compilations(event.Listener):
    """Explains the wait, once, and pauses the garbage collector, which would add a tenth to it."""

    def __init__(self) -> None:
        self._explained, self._resume_after = False, None

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if not (dispatcher.py_func.__module__ or "").startswith("latentscore."):
            return
        if not self._explained and is_watched():
            self._explained = True
            print("latentscore: compiling for this machine (first use only)...", file=sys.stderr)
        if gc.isenabled():
            self._resume_after = dispatcher
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self._resume_after:
            self._resume_after = None
            gc.enable()


event.register("numba:compile", _Compilations())
