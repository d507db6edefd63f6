"""Which way to step: L-BFGS around an EM step, or around a Newton step if one is at hand."""

import math

import numpy as np

from latentscore.engine.kernels.arrays import BLOCK
from latentscore.engine.kernels.steps import factor_blocks, quasi_newton_direction
from latentscore.fit.problem import Problem

STIFFNESS = 20.0
"""Of the penalty beyond a bound."""
_MEMORY = 30
_LIFE_OF_INFORMATION = 8  # steps


class Directions:
    def __init__(self, problem: Problem) -> None:
        self._problem, layout, unit = problem, problem.layout, problem.bounds.unit
        self._steps, self._changes = np.zeros((2, _MEMORY, layout.n_tracked))
        self._factors, self._scratch = np.zeros(layout.n_curvature), np.zeros(_MEMORY)
        self._damping, self._least, self._stiffness = (
            0.25 / unit,
            1e-9 / unit**2,
            STIFFNESS / unit**2,
        )
        self._newton: tuple[np.ndarray, ...] | None = None
        self._n_pairs = 0

    @property
    def needs_curvature(self) -> bool:
        return self._newton is None

    def use_information(self, information: np.ndarray) -> None:
        """Take the next few steps around this estimate of the observed information."""
        size, held = len(information), self._problem.held
        half = information / 2
        half[held] = half[:, held] = 0.0
        half[held, held] = 1.0
        block, factors = np.array([(0, size, 0)], BLOCK), np.zeros(size * size)
        factor_blocks(block, half.ravel(), 1e6 * self._least, factors)
        self._newton, self._n_pairs = (block, factors, held[:0], np.zeros((0, size))), 0

    def remember(self, step: np.ndarray, change: np.ndarray) -> None:
        """Learn from a step and the fall in the gradient along it."""
        if (bend := step @ change) > 0:
            slot, scale = self._n_pairs % _MEMORY, 1 / math.sqrt(bend)
            self._steps[slot], self._changes[slot] = step * scale, change * scale
            self._n_pairs += 1
        if self._n_pairs >= _LIFE_OF_INFORMATION:
            self._newton = None

    def forget(self) -> None:
        self._newton, self._n_pairs = None, 0

    def at(
        self, values: np.ndarray, gradient: np.ndarray, curvature: np.ndarray, is_beyond: np.ndarray
    ) -> np.ndarray:
        problem, layout = self._problem, self._problem.layout
        # Damping by the gradient keeps steps short where curvature is scarce, and fades with it.
        ridge = self._damping * np.abs(gradient) + np.where(is_beyond, self._stiffness, self._least)
        factor_blocks(layout.routes.blocks, curvature, ridge, self._factors)
        around = self._newton or (
            layout.routes.blocks,
            self._factors,
            problem.held,
            problem.rescaling.tangents(values).take(layout.tracked_rows, axis=1),
        )
        direction = gradient.copy()
        memory = (self._steps, self._changes, self._n_pairs, self._scratch)
        quasi_newton_direction(*around, *memory, direction)  # type: ignore[call-arg]
        return direction

    def is_flat(self) -> np.ndarray:
        """Parameters without curvature, given the earlier ones of their block."""
        return self._problem.layout.diagonal(self._factors) ** 2 < self._problem.bounds.flat
