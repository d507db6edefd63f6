"""Records, views and loops mean the same in a kernel as in plain Python."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from latentscore.compiled.decorators import _OPTIONS, inlined
from latentscore.compiled.pipeline import KernelCompiler

compiled = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)  # as `kernel`, without the cache


class Inner(NamedTuple):
    codes: np.ndarray
    is_on: np.ndarray


class Outer(NamedTuple):
    cube: np.ndarray
    inner: Inner
    factor: float
    out: np.ndarray


@inlined
def _sum(values):
    summed = 0.0
    for value in values:
        summed += value
    return summed


def read_and_write(given, low, high):
    cube, out = given.cube, given.out
    for i in range(len(cube)):
        for j in range(cube.shape[1]):
            out[i, j] = given.factor * _sum(cube[i, j][low:high]) + cube[i][j, 1]
            out[i, j] += given.inner.codes[j] * given.inner.is_on[i] + len(cube[low:])
        given.inner.is_on[i] = not given.inner.is_on[i]


def as_python(given, low, high):
    cube, (codes, is_on) = given.cube, given.inner
    sums = given.factor * cube[..., low:high].sum(axis=2) + cube[..., 1]
    return sums + np.outer(is_on, codes) + len(cube[low:]), ~is_on


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_record_reads_and_writes_its_arrays(order):
    rng, kernel = np.random.default_rng(0), compiled(read_and_write)
    for low, high in [(0, 5), (1, 3), (2, 2), (3, 99)]:
        inner = Inner(np.array([-1, 0, 100], np.int8), rng.random(4) < 0.5)
        given = Outer(
            np.array(rng.normal(size=(4, 3, 5)), order=order), inner, 2.5, np.zeros((4, 3))
        )
        expected, flipped = as_python(given, low, high)
        kernel(given, low, high)
        np.testing.assert_allclose(given.out, expected)
        np.testing.assert_array_equal(inner.is_on, flipped)


def digits(start, stop, step):
    number = 0
    for i in range(stop):
        number = 7 * number + i
    for i in range(start, stop):
        number = 3 * number + i
    for i in range(start, stop, step):
        number = 5 * number + i
    return number


def test_loops_count_as_range_does():
    kernel = compiled(digits)
    for bounds in [
        (0, 0, 1),
        (1, 6, 2),
        (1, 7, 3),
        (4, -1, -1),
        (5, 0, -2),
        (3, 1, 1),
        (-2, 2, -1),
    ]:
        assert kernel(*bounds) == digits(*bounds)


def test_other_programs_find_numba_as_it_was():
    before = numba.types.Function.get_call_type
    compiled(lambda x: x + 1)(1)
    assert numba.types.Function.get_call_type is before
