"""The only two ways in which latentscore calls numba. pipeline.py says what code they take."""

import gc
import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from latentscore.compiled.cache import ForgivingCache
from latentscore.compiled.pipeline import CalleeCompiler, KernelCompiler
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
    compiled: Any = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):
        compiled._cache = ForgivingCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(pipeline_class=CalleeCompiler, **options)(function))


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
