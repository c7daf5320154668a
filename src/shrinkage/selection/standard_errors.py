"""Classical standard errors of an unpenalised fit: θ has the covariance φ·H⁻¹/N, with N = Σw.

H is the expected information, as in R's `glm`. The dispersion φ is 1, or for a family with a free scale
Pearson's estimate X²/(N − df). A robust loss has Huber's formula: H is least squares', and
φ = (κ/m)²·Σψ²/(N − df), where m is the mean of ψ′ and κ = 1 + (df/N)·(1 − m)/m.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.path_solver import PathSolver
from shrinkage.path.segment import Segment
from shrinkage.selection.information import (
    Information,
    active_set,
    distinct_outputs,
    information,
    observations,
)

# Beyond this many coefficients, decomposing the Hessian would add many seconds to a fit.
_MOST_COEFFICIENTS = 2700
# Half the step over which ψ's slope is taken, as a share of the threshold.
_SLOPE_STEP = 1e-6


class Covariance(NamedTuple):
    """Output k's coefficients have the covariance `factors[k]`·H⁺, in the solvers' units.

    Attributes:
        df: The degrees of freedom of Student's t for a coefficient; inf where the normal is used.
        copies: How many outputs share `information`.
    """

    information: Information
    factors: Array
    df: float
    copies: int


def dispersion(solver: PathSolver, columns: Array, theta: Array, df: float, count: float) -> Array:
    """φ for each output at θ, beside the observed H and in the solvers' units. `count` is N."""
    return _pearson_dispersion(solver, columns, theta, df, count) * _robust_factor(
        solver, columns, theta, df / count
    )


def _pearson_dispersion(solver: PathSolver, columns: Array, theta: Array, df: float, count: float) -> Array:
    if not solver.data.family.free_scale:
        return np.ones(len(theta))
    return np.reshape(solver.pearson(columns, theta), len(theta)) * count / (count - df)


def _robust_factor(solver: PathSolver, columns: Array, theta: Array, df_share: float) -> float:
    """κ/m for a robust loss, and 1 for any other."""
    bound = solver.scaling.family(solver.data.family).residual_bound
    usable = np.flatnonzero(solver.scaling.scale > 0)
    if bound == np.inf or not len(usable):
        return 1.0
    # The solvers give the tails some curvature, so m comes from the gradient's slope: along the intercept,
    # or without one along a column of unit mean square.
    every_column, step = np.arange(len(solver.scaling.scale)), _SLOPE_STEP * bound
    at = Segment(np.zeros(1), columns, theta[None], np.zeros(1), np.zeros(1))
    moves = (at.on(every_column) + sign * step * (every_column == usable[-1]) for sign in (-1, 1))
    below, above = (solver.gradient(replace(at, columns=every_column, theta=moved)) for moved in moves)
    inside = max(float((below - above)[0, usable[-1]]) / (2 * step), 1 / solver.n_rows)
    return (1 + df_share * (1 - inside) / inside) / inside


def classical_covariance(solver: PathSolver, solution: Segment) -> Covariance | None:
    """None if the fit is too large, or has no rows left over to measure the noise."""
    family, count = solver.data.family, observations(solver)
    columns, theta = solution.columns, solution.theta[0]
    chosen, copies = distinct_outputs(solver, active_set(solver, columns, theta, 0.0))
    if count <= 2 or chosen.sum() > _MOST_COEFFICIENTS:
        return None
    every_free = np.ones(chosen.shape[1], bool)
    local = information(solver, columns, theta, chosen, every_free, expected=not family.has_classes)
    df = local.free_rank
    if family.free_scale and count <= df:
        return None
    robust = _robust_factor(solver, columns, theta, df / count)
    factors = _pearson_dispersion(solver, columns, theta, df, count) * robust**2 / count
    is_student = family.free_scale and family.residual_bound == np.inf
    return Covariance(local, factors, count - df if is_student else np.inf, copies)


def standard_errors(solver: PathSolver, covariance: Covariance) -> Array:
    """The standard errors in the user's units: (outputs, 1 + features), the intercept first.

    NaN marks a coefficient that is aliased, constant, absent or on a bound.
    """
    data, scaling, local = solver.data, solver.scaling, covariance.information
    chosen, count = local.chosen, len(local.chosen)
    outputs, at = np.nonzero(chosen)
    variance = np.full(chosen.shape, np.nan)
    variance[chosen] = local.free_variance(np.eye(len(at))) * scaling.scale[at] ** 2
    # The user's intercept is the fit where every feature is zero, less the classes' mean if they are coupled.
    contrasts = np.eye(count) - (1 / count if data.family.coupled else 0)
    at_zero = local.free_variance(contrasts[:, outputs] * (scaling.centre * scaling.scale)[at])
    variance[:, -1] = np.where(chosen[:, -1], at_zero, np.nan)
    if covariance.copies > 1:
        variance[:] = variance[0]
    errors = np.sqrt(variance * covariance.factors[:, None])

    table = np.full((count, 1 + data.n_features), np.nan)
    kept = np.arange(data.n_features) if data.kept is None else data.kept
    table[:, 0], table[:, 1 + kept] = errors[:, -1], errors[:, :-1]
    return table * scaling.y_scale
