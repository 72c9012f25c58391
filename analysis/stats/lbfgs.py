"""L-BFGS for many small convex problems at once. SciPy's solves one a call, at Python's pace."""

from collections.abc import Callable

import numpy as np

from semlake.lake.errors import SemlakeError

Objective = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""It takes points[row, dim] and their problems' numbers, and gives values, gradients and rough Hessian diagonals."""

_MEMORY = 6
_MAX_STEPS = 5000
_MAX_HALVINGS = 50
_TOLERANCE = 1e-10  # The share of its value by which a problem may still be expected to fall.


def minimize_rows(objective: Objective, start: np.ndarray) -> np.ndarray:
    """Returns the minimum of each row's problem, whose values must be positive. No row affects another."""
    solution = start.copy()
    points, rows = start, np.arange(len(start))
    value, gradient, diagonal = objective(points, rows)
    history: list[tuple[np.ndarray, ...]] = []
    for _ in range(_MAX_STEPS):
        step = -_solve(history, diagonal, gradient)
        slope = np.vecdot(gradient, step)
        is_open = ~(np.abs(slope) <= _TOLERANCE * value)
        if not is_open.all():
            solution[rows] = points
            if not is_open.any():
                return solution
            state = (rows, points, value, gradient, step, slope)
            rows, points, value, gradient, step, slope = (array[is_open] for array in state)
            history = [tuple(array[is_open] for array in entry) for entry in history]

        new_value, new_gradient, diagonal = objective(points + step, rows)
        for _ in range(_MAX_HALVINGS):
            far = np.flatnonzero(new_value > value + 1e-4 * slope)
            if not len(far):
                break
            step[far] /= 2
            slope[far] /= 2
            new_value[far], new_gradient[far], diagonal[far] = objective(points[far] + step[far], rows[far])

        change = new_gradient - gradient
        curvature = np.vecdot(step, change)
        inverse = np.divide(1, curvature, out=np.zeros_like(curvature), where=curvature > 0)
        history = [*history, (step, change, inverse)][-_MEMORY:]
        points, value, gradient = points + step, new_value, new_gradient
    raise SemlakeError(f"The logistic probe did not converge in {_MAX_STEPS} steps. Use the centroid probe.")


def _solve(history: list[tuple[np.ndarray, ...]], diagonal: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Returns the estimated inverse Hessian times the gradient, by the two-loop recursion."""
    result = gradient.copy()
    weights = []
    for step, change, inverse in reversed(history):
        weights.append(inverse * np.vecdot(step, result))
        result -= weights[-1][:, None] * change
    result /= diagonal
    for (step, change, inverse), weight in zip(history, reversed(weights), strict=True):
        result += (weight - inverse * np.vecdot(change, result))[:, None] * step
    return result
