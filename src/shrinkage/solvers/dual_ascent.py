"""Ridge for one `lam` on sparse rows, by coordinate ascent on the dual.

On text it needs several times fewer passes than Newton's method with conjugate gradients.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.sparse import SparseDesign
from shrinkage.kernels import dual_ascent as kernel
from shrinkage.problem.objective import Problem
from shrinkage.solvers.policy import dual_ascent_epochs

# The certificate takes its dual point from θ, not the multipliers, and finds a gap up to this much larger.
_MARGIN = 1e3
# The gap, over the null loss, at which the objective is exact to its last digits.
_EXACT = 1e-15
# The intercept's column, squared, as a share of the typical row's. It hardly matters from 0.01 to 1.
_BIAS_SHARE = 0.1
# The largest Newton step in one row's η: the curvature of a logistic or log link changes e-fold in 1.
_REACH = 2.0
# The rate of progress is first judged after this many epochs.
_WATCHED_EPOCHS = 6


@np.errstate(over="ignore", invalid="ignore")
def ascend(problem: Problem, lam: float, goal: float) -> tuple[Array, bool]:
    """θ in all the columns, and whether it reached `goal`: a gap in the loss's units, or 0 for exact."""
    design, loss = problem.design, problem.loss
    assert isinstance(design, SparseDesign)
    (starts, columns, values), centre = design.stored_rows()
    scale = design.scale[:-1]
    gains = scale**2 / np.where(scale > 0, lam * problem.penalty.l2[:-1], 1.0)
    # Columns with no entries have no say in whether the penalty is even, which spares a copy.
    gain, roots = gains.max(), np.ones(1)
    if gains.min(where=design.matrix.counts > 0, initial=gain) < gain * (1 - 1e-14):
        gain, roots = 1.0, np.sqrt(gains)
        scaled = roots[columns]
        values = np.multiply(scaled, values, out=scaled)

    rows = np.zeros(design.shape[0], kernel.ROW)
    rows["start"], rows["stop"] = starts[design.rows], starts[design.rows + 1]
    rows["y"], rows["weight"] = loss.y[0], loss.weights
    rows["offset"] = 0.0 if loss.offset is None else loss.offset[0]
    rows["point"] = rows["offset"] + problem.null_intercepts[0]
    kernel.set_squares(values, rows)
    states = np.zeros(1, kernel.STATE)
    state = states[0]
    state["gain"], state["bias"], state["shape"] = gain, problem.null_intercepts[0], loss.family.shape
    if problem.intercept:  # Under a strong penalty the rows are short, and the intercept must still move.
        typical = max(gain * np.median(rows["square"]), len(rows) ** 0.5 / problem.penalty.unit)
        state["bias_gain"] = _BIAS_SHARE * typical
    state["reach"] = np.inf if loss.family.quadratic else _REACH

    epoch, beta = kernel.compiled_epoch(loss.family.terms), np.zeros(len(scale))
    order, seed = np.arange(len(rows), dtype=np.uint32), np.ones(1, np.uint64)
    goal, gaps = max(goal / _MARGIN, _EXACT * problem.null_loss), list[float]()
    most = dual_ascent_epochs(problem)
    while not gaps or (gaps[-1] > goal and _worth_going_on(gaps, goal, most)):
        threads.checkpoint()
        epoch((columns, values), rows, order, beta, states, seed)
        gaps.append(float(state["gap"]))
    beta *= roots
    theta = np.append(beta / np.where(scale > 0, scale, np.inf), state["bias"] + beta @ centre[:-1])
    return theta, gaps[-1] <= goal


def _worth_going_on(gaps: list[float], goal: float, most: int) -> bool:
    """Whether the rate of the later epochs so far would reach the goal within the `most` allowed."""
    done = len(gaps)
    if done <= _WATCHED_EPOCHS:
        return True
    span = max(done // 2, _WATCHED_EPOCHS)
    fall = np.log(gaps[-1 - span] / gaps[-1]) / span
    return bool(fall > 0 and fall * (most - done) > np.log(gaps[-1] / goal))
