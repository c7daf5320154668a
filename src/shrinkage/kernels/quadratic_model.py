"""The model −gᵀ(θ − θ̄) + (θ − θ̄)ᵀH(θ − θ̄)/2 of a loss, for a compiled loop along a path.

H covers only the working set: the columns in use or about to be. Between the times that it is made
afresh, it is scaled by how the rows' total curvature has moved, and corrected by BFGS updates where
a new factor costs less than a pass over the rows.
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels import active_set_loop as active_set
from shrinkage.kernels.jit import index, inlined, inner
from shrinkage.kernels.lanes import WIDTH, store, zero
from shrinkage.kernels.one_problem import add_cross

# The rows of `vectors`, which has an entry for each column. POINT and GRADIENT are θ̄ and g. Each pair
# after them is an earlier one: the best for this value of `lam`, and the last for the three before.
POINT, GRADIENT, BEST, BEST_GRADIENT, LAST, _, BEFORE, _, OLDEST, _ = range(10)
SOLUTION, L1, L2, INVERSE_WEIGHT, SCORE, IN_WORKING_SET, VECTORS = range(10, 17)
# The rows of `rows`, which has an entry for each row of the data. ETA becomes the residual.
ETA, Y, WEIGHT, OFFSET, LOSSES, CURVATURE, HESSIAN_CURVATURE, ROWS = range(8)

# Times are in nanoseconds. `stale_cost` is the time lost to an old H, and `contraction` the share of its
# error that a step is thought to leave.
STATE = np.dtype(
    [
        *[(name, np.intp) for name in ("in_use", "run")],
        *[(name, np.bool_) for name in ("lasso", "updated")],
        *[(name, np.float64) for name in ("goal", "noise", "shape", "pass_time", "pair_time")],
        *[
            (name, np.float64)
            for name in ("loss", "total_curvature", "hessian_curvature", "stale_cost", "contraction")
        ],
        *[(name, np.float64) for name in ("last_lam", "last_stride", "stride_before")],
        *[(name, np.float64) for name in ("reach", "linear", "quadratic")],
    ],
    align=True,
)


class Workspace(NamedTuple):
    """The loop's arrays. `states` holds the one STATE record; the last three are scratch, in lanes."""

    vectors: Array
    rows: Array
    working_set: Array
    states: Array
    scratch: Array
    sums: Array
    cross: Array


class InnerSolver(NamedTuple):
    """The arguments of `active_set.solve`, on the working set. H is `model.G`."""

    model: active_set.Problems
    factor: active_set.Factor
    theta: Array
    solved: Array


# A column must be in the working set once its gradient is the first share of its penalty, and may be
# from the second on.
_NEEDED, _LIKELY = 0.98, 0.1
# Added to a float32 Hessian, relative to its diagonal, to cover its rounding.
DAMPING = 2e-6
# A factor made for another `lam` serves until that is off by this share.
_STALE_RIDGE = 0.3


@inner
def factor_time(size: int) -> float:
    return size * size * (size + 60) / 100


@inner
def _score(vectors: Array, lam: float) -> tuple:
    """Ranks the columns outside the working set. Returns how many the next step needs, and must have."""
    needed = forced = 0
    for j in range(vectors.shape[1]):
        threshold = lam * vectors[L1, j]
        must = vectors[POINT, j] != 0.0 or threshold == 0.0
        size = np.inf if must else abs(vectors[GRADIENT, j]) / threshold
        if vectors[IN_WORKING_SET, j]:
            size = 0.0
        vectors[SCORE, j] = size - _LIKELY
        needed, forced = needed + (size > _NEEDED), forced + (size == np.inf)
    return needed, forced


@inlined
def _admit(Z: tuple, work: Workspace, H: Array, count: int, most: int) -> int:
    """Extends H by up to `most` columns, the best by their scores. Returns the working set's size."""
    vectors, rows, working_set = work.vectors, work.rows, work.working_set
    scratch, cross = work.scratch, work.cross
    end = count + active_set.worst(vectors[SCORE], working_set, count, most)
    for first in range(count, end, WIDTH):
        for b in range(min(first + WIDTH, end)):
            store(cross[(first - count) // WIDTH], b, 0, zero(scratch))
    add_cross(Z, working_set[:end], count, rows[HESSIAN_CURVATURE], scratch, cross)
    for a in range(count, end):
        group, lane = divmod(a - count, WIDTH)
        for b in range(a):
            H[a, b] = H[b, a] = cross[group, b, lane]
        H[a, a], vectors[IN_WORKING_SET, working_set[a]] = cross[group, a, lane] * (1 + DAMPING), 1.0
    return end


@inlined
def step(Z: tuple, work: Workspace, solver: InnerSolver, lam: float, afresh: bool) -> bool:
    """Sets SOLUTION to the minimiser of the model and the penalty. False if it lacked a column."""
    vectors, rows, working_set, state = work.vectors, work.rows, work.working_set, work.states[0]
    model, factor, theta, solved = solver
    H, C, a, r, l1, l2 = model
    m = vectors.shape[1]
    needed, forced = _score(vectors, lam)
    # New rows for an updated H might leave it indefinite.
    afresh |= needed > 0 and state.updated
    if afresh:
        for i in range(index(rows.shape[1])):
            rows[HESSIAN_CURVATURE, i] = rows[CURVATURE, i]
        for j in range(m):
            vectors[IN_WORKING_SET, j] = 0.0
        state.in_use, state.stale_cost, state.hessian_curvature, state.updated = (
            0,
            0.0,
            state.total_curvature,
            False,
        )
        factor.state[active_set.SIZE] = -1
        needed, forced = _score(vectors, lam)
    # Far from the solution most violations are spurious, and vanish once the worst have entered.
    before = state.in_use
    most = min(needed, forced + max(max(before, forced), int(2 * np.sqrt(m))))
    most += (most > 0) * (most // 4 + 12)  # The next to come cost less now than later.
    most = -(-most // WIDTH) * WIDTH
    if most:
        state.in_use = _admit(Z, work, H, before, most)

    count, rescale, origin = (
        state.in_use,
        state.total_curvature / state.hessian_curvature,
        factor.work[active_set.ORIGIN],
    )
    a[0] = lam / rescale
    if not state.lasso and (
        afresh or factor_time(count) < state.pass_time or abs(a[0] - r[0]) > _STALE_RIDGE * r[0]
    ):
        r[0] = a[0]
        factor.state[active_set.FACTORED_RIDGE] = -1.0  # No r is negative, so the factor is made again.
    for b in range(count):
        j = working_set[b]
        origin[b], l1[b], l2[b] = vectors[POINT, j], vectors[L1, j], vectors[L2, j]
        C[0, b] = vectors[GRADIENT, j] / rescale - (a[0] - r[0]) * l2[b] * origin[b]
        if b >= before:
            # A factor that is kept is extended with the ridge that it was made for.
            theta[b], factor.work[active_set.RIDGE, b] = origin[b] * afresh, r[0] * l2[b]
    active_set.solve(model, factor, theta[:count], count - count, 1e-7, np.inf, solved)
    for j in range(m):
        vectors[SOLUTION, j] = 0.0
    for b in range(count):
        vectors[SOLUTION, working_set[b]] = theta[b]
    return needed <= most


@inner
def update_hessian(work: Workspace, solver: InnerSolver) -> None:
    """The BFGS update of H for the move from BEST to POINT."""
    vectors, working_set, state = work.vectors, work.working_set, work.states[0]
    H, factor, count = solver.model.G, solver.factor, state.in_use
    move, met, modelled = factor.work[0], factor.work[1], factor.work[2]
    if factor_time(count) > state.pass_time:
        return
    for b in range(count):
        j = working_set[b]
        move[b] = vectors[POINT, j] - vectors[BEST, j]
        met[b] = (vectors[BEST_GRADIENT, j] - vectors[GRADIENT, j]) * (
            state.hessian_curvature / state.total_curvature
        )
    curved = modelled_curved = 0.0
    for b in range(count):
        modelled[b] = active_set.dot(H[b], move, index(0), count)
        curved, modelled_curved = curved + move[b] * met[b], modelled_curved + move[b] * modelled[b]
    if min(curved, modelled_curved) > 1e-6 * state.noise:  # Less is the gradients' rounding.
        for a in range(count):
            gain, loss = met[a] / curved, modelled[a] / modelled_curved
            for b in range(index(count)):
                H[a, b] += gain * met[b] - loss * modelled[b]
        factor.state[active_set.FACTORED_RIDGE], state.updated = -1.0, True
