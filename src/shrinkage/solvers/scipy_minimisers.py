"""SciPy's L-BFGS, BFGS and conjugate gradients, on the cost and its gradient."""

import numpy as np
from scipy.optimize import minimize

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.solvers.cost_function import EXACT, Cost, Descent

_METHODS = {
    "lbfgs": ("L-BFGS-B", {"ftol": 0.0, "maxcor": 30, "maxfun": 2**31 - 1}),
    "bfgs": ("BFGS", {}),
    "cg": ("CG", {}),
}
# Columns have unit size, so a gradient below this changes the cost by less than its rounding.
_FLAT = 1e-10
# SciPy's BFGS multiplies two square matrices of this side in every iteration: about a second.
_MOST_BFGS = 2500


def minimise_with_scipy(cost: Cost, solver: str, max_iter: int) -> Descent:
    """Minimises from θ = 0. A line search that stalls short of the optimum starts afresh from there."""
    theta, (method, settings) = cost.zeros(), _METHODS[solver]
    if solver == "bfgs" and theta.size > _MOST_BFGS:
        raise InputError(
            f"solver='bfgs' keeps a square matrix, too large for {theta.size:,} coefficients "
            f"(the limit is {_MOST_BFGS:,}). Use solver='lbfgs' or 'auto'."
        )
    unit, costs = 1 / np.sqrt(cost.stiffness), [cost(theta)[0]]

    def flat_cost(x: Array) -> tuple[float, Array]:
        value, gradient = cost(x.reshape(theta.shape) * unit)
        return value, (gradient * unit).ravel()

    while (left := max_iter + 1 - len(costs)) > 0:
        before = costs[-1]
        found = minimize(
            flat_cost,
            (theta / unit).ravel(),
            method=method,
            jac=True,
            callback=lambda intermediate_result: costs.append(float(intermediate_result.fun)),
            options={"maxiter": left, "gtol": _FLAT, **settings},
        )
        theta = found.x.reshape(theta.shape) * unit
        if not costs[-1] < before or cost.proof(theta).gaps[0] <= EXACT:
            return Descent(theta, np.array(costs), False)
    return Descent(theta, np.array(costs), True)
