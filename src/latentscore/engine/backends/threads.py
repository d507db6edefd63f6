"""A thread pool whose results never depend on the number of threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_this_thread = threading.local()


def ordered_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Results in the order of the tasks. Inside a pool's own thread the work is serial."""
    if len(tasks) < 2 or getattr(_this_thread, "in_pool", False) or _n_threads(n_jobs) == 1:
        return map(function, tasks)
    return _pool(_n_threads(n_jobs)).map(function, tasks)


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
    """Holds BLAS at one thread while anyone needs it. The setting is global to the process."""

    def __init__(self) -> None:
        self._users, self._limited, self._limits = 0, False, ExitStack()
        self.forget_threads()

    def forget_threads(self) -> None:
        # threadpoolctl lets only the thread that set a limit lift it, so one thread does both.
        self._lock, self._keeper = threading.Lock(), ThreadPoolExecutor(1, "latentscore-blas")

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
        try:
            with self._lock:
                if not self._limited and any(
                    lib.num_threads > 1 for lib in _blas().lib_controllers
                ):
                    self._limited = True
                    self._keeper.submit(
                        lambda: self._limits.enter_context(_blas().limit(limits=1))
                    ).result()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0 and self._limited:
                    self._limited = False
                    self._keeper.submit(self._limits.close).result()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


serial_blas = _BlasLimit()


def _forget_parent_threads() -> None:
    _pool.cache_clear()
    serial_blas.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
