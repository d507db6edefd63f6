"""A thread pool whose results never depend on the number of threads, and a limit on BLAS's."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


class _ThreadState(threading.local):
    in_pool = False
    limits_blas = False


_this_thread = _ThreadState()


def ordered_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Results in the order of the tasks. Inside a pool's own thread the work is serial."""
    if len(tasks) < 2 or _this_thread.in_pool or _n_threads(n_jobs) == 1:
        return map(function, tasks)
    if _this_thread.limits_blas:
        function = serial_blas()(function)
    try:
        pool = _pool(_n_threads(n_jobs) - 1)
        waiting = {k: pool.submit(function, task) for k, task in enumerate(tasks)}
    except RuntimeError:  # Pools take no work once the main thread has ended.
        return map(function, tasks)
    return _helping(function, tasks, waiting)


def _helping(
    function: Callable[[Task], Result], tasks: Sequence[Task], waiting: dict[int, Future[Result]]
) -> Iterator[Result]:
    """The caller takes tasks back while it waits, since waking a thread can outlast a brief one."""
    ahead, own = iter(range(len(tasks))), {}
    try:
        for turn in range(len(tasks)):
            while not waiting[turn].done() and (k := next(ahead, None)) is not None:
                if k in waiting and waiting[k].cancel():
                    own[k] = _as_in_pool(function, tasks[k])
            yield own.pop(turn) if turn in own else waiting[turn].result()
            del waiting[turn]  # a result may be large
    finally:
        for future in waiting.values():
            future.cancel()


def _as_in_pool(function: Callable[[Task], Result], task: Task) -> Result:
    _this_thread.in_pool = True
    try:
        return function(task)
    finally:
        _this_thread.in_pool = False


def _n_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        # joblib and dask set this in their workers, to share out the cores.
        allowed = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, int(allowed)) if allowed.isdigit() else _n_cores()
    return n_jobs if n_jobs > 0 else max(1, _n_cores() + 1 + n_jobs)


@cache
def _n_cores() -> int:
    return joblib.cpu_count()


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(
        n_threads, "latentscore", initializer=setattr, initargs=(_this_thread, "in_pool", True)
    )


class _BlasLimit:
    """Holds BLAS at one thread.

    A setting that belongs to a thread is restored when that thread leaves, and one that belongs
    to the process when the last thread does.
    """

    def __init__(self) -> None:
        self._shared: dict[Any, int] = {}
        self.forget_threads()

    def forget_threads(self) -> None:
        self._lock, self._users = threading.Lock(), int(_this_thread.limits_blas)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if _this_thread.limits_blas:
            yield
            return
        own: dict[Any, int] = {}
        with self._lock:
            self._users += 1
        try:
            _this_thread.limits_blas = True
            with self._lock:
                found = {lib: n for lib in _libraries() if (n := lib.get_num_threads() or 1) > 1}
                for library, n_threads in found.items():
                    (own if _is_per_thread(library) else self._shared)[library] = n_threads
                _set_threads(dict.fromkeys(found, 1))
            yield
        finally:
            _this_thread.limits_blas = False
            with self._lock:
                self._users -= 1
                if not self._users:
                    own, self._shared = own | self._shared, {}
                _set_threads(own)


def _is_per_thread(library: Any) -> bool:
    api = library.internal_api
    return api == "mkl" or (api == "openblas" and library.threading_layer == "openmp")


def _set_threads(counts: dict[Any, int]) -> None:
    if counts:
        # threadpoolctl reserves OpenBLAS for the thread that sets it, until that thread leaves a
        # limit. So the work is done inside an empty one, and any thread may undo it.
        with _empty_limit():
            for library, n_threads in counts.items():
                library.set_num_threads(n_threads)


@cache
def _controller() -> Any:
    return ThreadpoolController()


@cache
def _libraries() -> list[Any]:
    return _controller().select(user_api="blas").lib_controllers


@cache
def _empty_limit() -> Any:
    return _controller().select(user_api=[]).limit()


serial_blas = _BlasLimit()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    serial_blas.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
