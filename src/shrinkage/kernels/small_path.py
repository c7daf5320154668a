"""Newton's method down a whole path in one call, for problems so small that NumPy's calls would dominate.

Each value starts on the line through the two before it, from where one step is usually enough.
There is no line search and no proof here: the caller certifies every result, and repairs failures.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from shrinkage.arrays import Array
from shrinkage.kernels.active_set import FACTORED_RIDGE, walk
from shrinkage.kernels.jit import index, kernel
from shrinkage.kernels.lanes import WIDTH, load, store, zero
from shrinkage.kernels.rowwise import callable_in_kernels

# The Hessian is made again once the rows' curvatures have moved by this share.
_DRIFT = 0.06
_MOST_STEPS = 12

# The rows of `rows`, each a multiple of 16 long.
Y, WEIGHT, OFFSET, ETA, CURVATURE, HESSIAN_CURVATURE = range(6)


@cache
def path_kernel(terms: Callable[..., Any]) -> Any:
    callable_in_kernels(terms)

    def descend(
        Z: Array, rows: Array, shape: float, solver: tuple, lams: Array, enough: Array, out: Array
    ) -> None:
        """Z is (columns, rows). Row i + 2 of `out` gets θ for lams[i + 2]; the first two are given.

        A value is finished by a step that began with its gradient within `enough` of the optimum's.
        """
        model, factor, theta, solved, lanes, slack, budget = solver
        H, C, a, r, _, _ = model
        m, n = len(Z), index(Z.shape[1])
        stride = Z.shape[1] // WIDTH
        eta, v, v_then = rows[ETA], rows[CURVATURE], rows[HESSIAN_CURVATURE]
        for i in range(2, len(lams)):
            point, a[0], r[0] = out[i], lams[i], lams[i] * r[1]
            ahead = (
                min((lams[i - 1] - lams[i]) / (lams[i - 2] - lams[i - 1]), 2.0)
                if lams[i - 2] > lams[i - 1]
                else 0.0
            )
            for j in range(m):
                point[j] = out[i - 1, j] + ahead * (out[i - 1, j] - out[i - 2, j]) * (out[i - 1, j] != 0.0)
            for _ in range(_MOST_STEPS):
                for t in range(n):
                    eta[t] = rows[OFFSET, t]
                for j in range(m):
                    value = point[j]
                    for t in range(n):
                        eta[t] += value * Z[j, t]
                for t in range(stride):
                    _, residual, curvature = terms(load(lanes, t, 0), load(lanes, ETA * stride + t, 0), shape)
                    weight = load(lanes, WEIGHT * stride + t, 0)
                    store(lanes, ETA * stride + t, 0, residual * weight)
                    store(lanes, CURVATURE * stride + t, 0, (zero(lanes) + curvature) * weight)

                drift = 0.0
                for t in range(n):
                    drift += abs(v[t] - v_then[t]) - _DRIFT * v[t]
                if drift > 0.0:
                    factor[3][FACTORED_RIDGE] = -1.0  # No r is negative, so the factor is made again.
                    for t in range(n):
                        v_then[t] = v[t]
                    for j in range(m):
                        for t in range(n):
                            v[t] = v_then[t] * Z[j, t]
                        for k in range(j + 1):
                            total = 0.0
                            for t in range(n):
                                total += v[t] * Z[k, t]
                            H[j, k] = H[k, j] = total

                for j in range(m):
                    total = 0.0
                    for t in range(n):
                        total += eta[t] * Z[j, t]
                    for k in range(m):
                        total += H[j, k] * point[k]
                    C[0, j] = total
                walk(model, factor, theta, m - m, slack, budget, solved)
                error = 0.0
                for j in range(m):
                    total = 0.0
                    for k in range(m):
                        total += H[j, k] * (theta[k] - point[k])
                    error = max(error, abs(total))
                for j in range(m):
                    point[j] = theta[j]
                size = 1.0
                for j in range(m):
                    size += abs(point[j])
                if not error > min(enough[0] / size, enough[1] * lams[i] ** enough[2]):
                    break

    return kernel(descend)
