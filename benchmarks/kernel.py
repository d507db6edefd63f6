"""One pass of the E-step beside bare loops of the vector operations that it cannot do without."""

import re
import timeit

import numba
import numpy as np

from latentscore import MNLFA, TwoPL, simulate
from latentscore.compiled.simd import LANES, add_to, exp, load, log, store
from latentscore.engine.estep import adequate_sums, e_step
from latentscore.engine.kernels.arrays import GRADIENT
from latentscore.engine.kernels.sweep import sweep
from latentscore.engine.layout import Layout
from latentscore.engine.workspace import aligned_zeros

N_PEOPLE, N_VECTORS, N_ROUNDS = 8000, 50, 2000


@numba.njit
def gather_and_scatter(table):
    for _ in range(N_ROUNDS):
        summed = load(table, 0)
        for v in range(N_VECTORS):
            summed += load(table, v)
        for v in range(N_VECTORS):
            add_to(0.0 * summed, table, v)


@numba.njit
def softplus(table):
    for _ in range(N_ROUNDS):
        for v in range(N_VECTORS):
            store(log(1.0 + exp(-load(table, v))), table, v)


def nanoseconds(function, count):
    return min(timeit.repeat(function, number=1, repeat=10)) / count * 1e9


def one_pass(estimator):
    calibration = estimator.calibration_
    model, layout, runner = calibration.model, Layout(calibration.model), calibration.runner()
    rule = adequate_sums(runner, model, layout, calibration.training.optimum.rule, GRADIENT)[2]
    return nanoseconds(lambda: runner.total(e_step, model, layout, rule, GRADIENT), N_PEOPLE)


def main():
    table, count = aligned_zeros((N_VECTORS, LANES))[0], N_ROUNDS * N_VECTORS
    print(f"load, add and store: {nanoseconds(lambda: gather_and_scatter(table), count):.2f} ns")
    print(f"exp and log: {nanoseconds(lambda: softplus(table), count):.2f} ns")

    X = simulate.pooled_studies(N_PEOPLE, 50, random_state=0).X
    print(f"2PL, 50 items: {one_pass(TwoPL(n_jobs=1).fit(X)):.0f} ns a person")
    sample = simulate.pooled_studies(N_PEOPLE, 24, random_state=0)
    age = sample.covariates["age"] + np.random.default_rng(0).random(N_PEOPLE)
    model = MNLFA(dif=sample.dif, n_jobs=1).fit(sample.X, sample.covariates.assign(age=age))
    print(f"MNLFA, 12 of 24 items moved by age: {one_pass(model):.0f} ns a person")

    # Cached kernels keep no assembly.
    fresh = numba.jit(**sweep.targetoptions)(sweep.py_func)
    fresh.compile(sweep.signatures[0])
    fused = re.findall(r"vfn?m\w+pd.*%([xyz]mm)", fresh.inspect_asm(fresh.signatures[0]))
    print("packed fused multiply-adds:", {name: fused.count(name) for name in set(fused)})


if __name__ == "__main__":
    main()
