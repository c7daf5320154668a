"""The last fit, of terms and penalties that no longer move: a convex problem, solved and certified."""

from dataclasses import dataclass

import numpy as np

from shrinkage.additive import shapes
from shrinkage.additive.passes import Closing, Point, closing, intercept_step
from shrinkage.additive.state import State
from shrinkage.additive.tables import Table, tables_of
from shrinkage.additive.tall import TallState
from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.problem.certificate import intercept_sums

_MOST_NEWTON_STEPS = 50
_STEPS, _STEP_SHARE = 60, 1e-4
_GAP_BELOW_TOL = 1e-3
# A fit that is only scored stops within this share of the noise from its optimum.
_ROUGH = 1.0
# Or, where each step costs a pass, after one that gains less than this share of the loss.
_WORTH_A_PASS = 1e-3


@dataclass(frozen=True, eq=False)
class Final:
    """The fitted tables. `gap`, and the training errors of the model and the null model, may be NaN."""

    tables: list[Table]
    intercepts: Array
    fused: bool
    freedom: float
    steps: int
    gap: float
    errors: Array
    intercept_variance: float


def finish(state: State, counts: Array, family: Family, tol: float | None) -> Final:
    """Solves for the terms as they stand; with a `tol`, well past it, and with a certificate.

    Each row stands for `counts` rows. The errors are in the measure of `family`.
    """
    bounded, slopes = shapes.constrain(state)
    if tol is None:
        enough = _WORTH_A_PASS * state.found.value[0] if isinstance(state, TallState) else -np.inf
        steps = converge(state, bounded, slopes, _ROUGH * state.noise, enough)
        gap, errors = np.nan, np.full(2, np.nan)
        shares, rows = state.design.histograms(np.array([state.loss.weights, counts]))
    else:
        steps = converge(state, bounded, slopes, _GAP_BELOW_TOL * tol * _null_loss(state))
        sums = last_sums(state, counts, family)
        gap, errors = gap_of(state, bounded, slopes, sums), sums.errors
        shares, rows = sums.shares, sums.counts
    freedom = state.outputs * float(state.freedom.sum())
    variance = float(state.noise / max(state.diagonal[-1], 1e-300))
    return Final(*tables_of(state, shares, rows), bool(slopes.any()), freedom, steps, gap, errors, variance)


def converge(state: State, bounded: Array, slopes: Array, goal: float, enough: float = -np.inf) -> int:
    """Newton's method, until about `goal` is left to gain or a step gains just `enough`. Counts the steps.

    `bounded` coefficients may not be negative, so their L1 term is the linear one of `slopes`.
    """
    state.refresh_core()
    for count in range(_MOST_NEWTON_STEPS):
        residual = state.gradient - state.ridge * state.theta - slopes
        at_rest = bounded & (state.theta[0] <= 0) & (residual[0] <= 0)
        scales = np.append(state.ridge[:-1], state.diagonal[-1])
        if (left := ((residual * ~at_rest) ** 2 / scales).sum() / 2) <= goal:
            return count
        if bounded.any():
            fall = _bounded_step(state, residual, bounded, at_rest, slopes)
        else:
            fall = state.newton_step(_STEPS, max(_STEP_SHARE, 0.1 * goal / left))
        if fall <= enough:
            return count + 1
        if not state.family.quadratic and fall > state.noise:
            state.refresh_core()
    return _MOST_NEWTON_STEPS


def _bounded_step(state: State, residual: Array, bounded: Array, fixed: Array, slopes: Array) -> float:
    """A step of the active-set method: Newton's on the free coefficients, as far as the first bound."""
    theta = state.theta[0]
    while True:
        step, change = state.solve(residual, _STEPS, _STEP_SHARE, fixed)
        if not (stuck := bounded & (theta <= 0) & (step[0] < 0)).any():
            break
        fixed = fixed | stuck
    crossing = bounded & (theta + step[0] < 0)
    if crossing.any():
        # Stopping them all at their bounds often finds the right set at once.
        projected = np.where(crossing, -theta, step)
        product, own = state.hessian_times(projected)
        if np.vdot(projected, residual - product / 2) > 0:
            return state.move(projected, own, slopes)
        reach = np.divide(theta, -step[0], np.ones(len(theta)), where=crossing)
        step, change = step * reach.min(), change * reach.min()
        step[0, reach.argmin()] = -theta[reach.argmin()]
    return state.move(step, change, slopes)


def _null_loss(state: State) -> float:
    if isinstance(state, TallState):
        return state.null_loss or 1.0
    return float(state.loss.at_constant(state.loss.null_intercepts()).value[0]) or 1.0


def last_sums(state: State, counts: Array, family: Family) -> Closing:
    """What the certificate and the tables need of all the rows."""
    if isinstance(state, TallState):
        return state.closing(family)
    loss, step = state.loss, None
    if family.rowwise:  # Cox's loss cannot see an intercept.
        step = intercept_step(*intercept_sums(loss.for_certificate(state.eta[None].copy()))[1:])
    point = Point(state.design.tables(state.theta), state.theta[:, -1], loss.null_intercepts())
    return closing(point, step, family, state.design, loss, counts)


def gap_of(state: State, bounded: Array, slopes: Array, sums: Closing) -> float:
    """The duality gap over the null model's loss. Only the intercept is free, and u sums to zero."""
    theta, ridge = state.theta, state.ridge
    pull = state.design.along_bases(sums.histograms, np.zeros(len(theta))) - slopes
    pull = np.where(bounded, np.maximum(pull, 0), pull)[:, :-1]
    primal = sums.value[0] + ((ridge * theta / 2 + slopes) * theta).sum()
    bound = np.fmax(sums.dual[0] - (pull**2 / ridge[:-1]).sum() / 2, 0)
    return float(np.maximum(primal - bound, 0) / _null_loss(state))
