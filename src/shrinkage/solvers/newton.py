"""The windowed Newton loop: every family becomes weighted least squares, for several `lam` values at once.

Each round reads the block once for all of them. A step that raises the objective is halved.
The loop stops on an estimate of the gap; the caller proves the result.
"""

from collections.abc import Callable

import numpy as np

from shrinkage.arrays import Array
from shrinkage.solvers.admm_steps import AdmmSteps
from shrinkage.solvers.conjugate_steps import ConjugateSteps
from shrinkage.solvers.coordinate_steps import CoordinateSteps
from shrinkage.solvers.fista_steps import FistaSteps
from shrinkage.solvers.gap_estimate import estimate_gaps
from shrinkage.solvers.gram_steps import GramSteps
from shrinkage.solvers.level_steps import LevelSteps
from shrinkage.solvers.policy import MOST_GRAM, QUICK_ROUNDS, Method, Policy, cheapest_step
from shrinkage.solvers.steps import Stepper, Subproblem, gradient_slack

# Rounds without progress after which rounding is the limit.
_PATIENCE = 5
# With no gap to aim for, the loop stops at a step this small beside the largest coefficient.
_SETTLED = 2e-10
# A float64 sum's relative error for each row in it: four times what 40,000 nearly equal rows showed.
_ROUNDING_PER_ROW = 1e-17

_STEPPERS: dict[Method, Callable[[Subproblem, bool], Stepper]] = {
    Method.GRAM: GramSteps,
    Method.COORDINATE: CoordinateSteps,
    Method.LEVELS: LevelSteps,
    Method.CONJUGATE: ConjugateSteps,
    Method.ADMM: AdmmSteps,
    Method.FISTA: FistaSteps,
}


# A step too long may overflow. It is then found to be no better, and halved.
@np.errstate(over="ignore", invalid="ignore")
def minimise(
    sub: Subproblem,
    theta: Array,
    goal: float,
    policy: Policy,
    careful: bool = False,
    max_rounds: int | None = None,
    known: tuple[Array, float] | None = None,
) -> Array:
    """θ for each `lam`, with a gap of about `goal` times the null loss; for 0, as exact as it gets.

    `careful` prefers exact steps and fresh Hessians, whatever they cost. `known` is a θ and its loss,
    which replaces any start that is worse.
    """
    method = policy.step if policy.step and sub.penalised else cheapest_step(sub, careful)
    policy.record(method)
    stepper, loss, count = _STEPPERS[method](sub, careful), sub.loss, len(sub.lams)
    stepper.slack = max(gradient_slack(sub.penalty, goal), stepper.slack)
    goal *= sub.null_loss
    # A loss is a difference of terms as large as the gradients' unit. Like rows all round the same way.
    noise = max(10 * float(np.finfo(sub.block.dtype).eps), _ROUNDING_PER_ROW * sub.block.shape[0])
    level = max(sub.null_loss, sub.penalty.unit / 2)
    theta, trial, gradients = theta.copy(), theta.copy(), np.zeros_like(theta)
    best, least_gap, idle = np.full(count, np.inf), np.full(count, np.inf), np.zeros(count, int)
    live = np.ones(count, bool)
    for _ in range(min(max_rounds or 10 * QUICK_ROUNDS, QUICK_ROUNDS * (10 if careful else 1))):
        lanes = np.flatnonzero(live)
        point = trial[lanes]
        losses, gradient = loss.with_gradient(sub.block, point, stepper.curvature)
        values = losses + sub.penalty.value(point, sub.lams[lanes])
        if (
            known
            and (bad := ~(values <= known[1] + sub.penalty.value(known[0], sub.lams) + noise * level)).any()
        ):
            trial[bad], theta[bad], known = known[0], known[0], None
            continue
        change, known = values - best[lanes], None
        accepted = change <= noise * (values + level)
        if not accepted.all():
            worse = lanes[~accepted]
            trial[worse] = theta[worse] + np.nan_to_num(trial[worse] - theta[worse], posinf=0, neginf=0) / 2
            lanes, point, losses, gradient, values, change = (
                array[accepted] for array in (lanes, point, losses, gradient, values, change)
            )
            if not len(lanes):
                continue
        if len(sub.working_set) > 1:
            gradient *= sub.working_set
        if np.isfinite(change).all():
            stepper.observe(lanes, point - theta[lanes], gradients[lanes] - gradient)
        theta[lanes], gradients[lanes], best[lanes], lams = point, gradient, values, sub.lams[lanes]
        if stepper.exact:
            theta[lanes] = stepper.step(lanes, point, gradient, np.zeros(count))
            break

        penalties = values - losses
        gaps = estimate_gaps(loss.family, sub.penalty, lams, point, losses, gradient, penalties)
        progress = (gaps < 0.9 * least_gap[lanes]) | (change < -noise * (values + level))
        idle[lanes], least_gap[lanes] = (idle[lanes] + 1) * ~progress, np.minimum(gaps, least_gap[lanes])
        finished = idle[lanes] >= _PATIENCE
        if goal and not (stepper.cheap and sub.penalty.l1_ratio == 1):
            finished |= gaps <= 0.8 * goal
        if finished.any():
            live[lanes[finished]] = False
            lanes, point, gradient, gaps, lams, penalties = (
                array[~finished] for array in (lanes, point, gradient, gaps, lams, penalties)
            )
        if len(lanes):
            # The lasso's gap is linear in the gradient's error; with an L2 term it is quadratic.
            wanted = 0.3 * goal / np.maximum(gaps, 1e-300)
            reduction = np.minimum(wanted if sub.penalty.l1_ratio == 1 else np.sqrt(wanted), 0.5)
            trial[lanes] = proposal = stepper.step(lanes, point, gradient, reduction)
            step = proposal - point
            if not goal:
                finished = np.abs(step).max((1, 2)) <= _SETTLED * np.abs(point).max((1, 2)) + 1e-15
                theta[lanes[finished]], live[lanes[finished]] = proposal[finished], False
            elif stepper.cheap:
                # The step would gain up to this much, and the objective must be within goal/100.
                gain = (gradient * step).sum((1, 2)) + penalties - sub.penalty.value(proposal, lams)
                live[lanes[(gaps <= 0.8 * goal) & (gain <= goal / 150)]] = False
        if not live.any():
            break
        if stepper.gave_up and not policy.step and sub.gram_size <= MOST_GRAM:
            policy.record(Method.GRAM)
            stepper = GramSteps(sub, careful)
    return theta
