"""Classical standard errors of an unpenalised fit: θ has the covariance φ·H⁻¹/N, with N = Σw.

The dispersion φ is 1, or for a family with a free scale Pearson's estimate X²/(N − df). A robust
loss has Huber's sandwich: φ = κ·Σψ²/((N − df)·m), where m is the mean of ψ′ and
κ = 1 + (df/N)·(1 − m)/m.
"""

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.selection.information import active_set, distinct_outputs, information, observations

# Beyond this many coefficients, decomposing the Hessian would add many seconds to a fit.
_MOST_COEFFICIENTS = 2700


def dispersion(solver: PathSolver, columns: Array, theta: Array, df: float, count: float) -> Array:
    """φ for each output at θ, in the solvers' units. `df` is for each output, and `count` is N."""
    family = solver.data.family
    if not family.free_scale:
        return np.ones(len(theta))
    estimate = np.reshape(solver.pearson(columns, theta), len(theta)) * count / (count - df)
    if family.standardizes_y and not family.quadratic:
        inside = _mean_curvature(solver, columns, theta)
        estimate *= (1 + df / count * (1 - inside) / inside) / inside
    return estimate


def _mean_curvature(solver: PathSolver, columns: Array, theta: Array) -> float:
    """The mean of ψ′: the intercept's curvature, or without one that of columns of unit mean square."""
    chosen = solver.scaling.scale[None] > 0
    if solver.data.fit_intercept:
        chosen[0, :-1] = False
    else:
        chosen[0, np.flatnonzero(chosen[0])[_MOST_COEFFICIENTS:]] = False
    if not chosen.any():
        return 1.0
    return float(solver.hessian(columns, theta, chosen).diagonal().mean())


def standard_errors(solver: PathSolver, solution: Segment) -> Array | None:
    """The standard errors at `lam=0` in the user's units: (outputs, 1 + features), the intercept first.

    NaN marks a coefficient that is aliased, constant, absent or on a bound. The result is None if the
    fit is penalised, is too large, or has no rows left over to measure the noise.
    """
    data, scaling, count = solver.data, solver.scaling, observations(solver)
    columns, theta = solution.columns, solution.theta[0]
    if solution.lams[0] != 0 or count <= 2:
        return None
    chosen, copies = distinct_outputs(solver, active_set(solver, columns, theta, 0.0))
    if chosen.sum() > _MOST_COEFFICIENTS:
        return None
    local = information(solver, columns, theta, chosen, np.ones(chosen.shape[1], bool))
    if data.family.free_scale and count <= local.free_rank:
        return None

    outputs, at = np.nonzero(chosen)
    variance = np.full(chosen.shape, np.nan)
    variance[chosen] = local.free_variance(np.eye(len(at))) * scaling.scale[at] ** 2
    # The user's intercept is the fit where every feature is zero, less the classes' mean if they are coupled.
    contrasts = np.eye(len(theta)) - (1 / len(theta) if data.family.coupled else 0)
    at_zero = local.free_variance(contrasts[:, outputs] * (scaling.centre * scaling.scale)[at])
    variance[:, -1] = np.where(chosen[:, -1], at_zero, np.nan)
    if copies > 1:
        variance[:] = variance[0]
    errors = np.sqrt(variance * dispersion(solver, columns, theta, local.free_rank, count)[:, None] / count)

    table = np.full((len(theta), 1 + data.n_features), np.nan)
    kept = np.arange(data.n_features) if data.kept is None else data.kept
    table[:, 0], table[:, 1 + kept] = errors[:, -1], errors[:, :-1]
    return table * scaling.y_scale
