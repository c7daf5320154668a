"""Newton's method for every `lam` and every fold at once, so that they all share each pass.

A pass gives each iterate its exact loss and gradient, and a few anchors their Hessians. An iterate steps to
the exact minimiser of the quadratic model from the nearest anchor; a step that raises the objective
is halved. When its estimated gap is small, one more pass sums the dual of `problem.certificate`:

    optimum ≥ Σ w·dual(y, shrink·u) − penalty*(Zᵀ(w·u)),   u = residual − curvature·Z·projection.

`shrink` must be chosen before that pass. If a smaller s proves to be needed, the dual is concave and
not negative at 0, so s/shrink of the sum is still a bound.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from math import log

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.level_hessian import LevelHessian
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.solvers.gap_estimate import estimate_gaps_with_hessian, target_gap
from shrinkage.solvers.level_steps import minimise_by_levels
from shrinkage.solvers.quadratic import minimise_quadratic
from shrinkage.streaming.fold_statistics import ALL_ROWS
from shrinkage.streaming.iterates import Anchor, Iterate, Need, Solution
from shrinkage.streaming.sums import Request, Sums

# Anchors in a pass. At 100 features they add a quarter to the cost of 1,100 iterates.
ANCHORS = 14
# The bytes that a pass's Hessians may take.
HESSIAN_BYTES = 24e6
# A sparse Hessian costs as much as twenty iterates, so a pass has this many, or this many for each fold.
_SPARSE_ANCHORS = 2
# After this many passes the iterates that are left are far from their anchors, and get three times as many.
_SLOW_AFTER = 3
# Up to this many iterates the Hessians are most of a pass, and cheaper ones are worth a slower approach.
_FEW_ITERATES = 120
# Steps without progress after which rounding is the limit, and the passes after which anything is.
_PATIENCE, _MOST_PASSES = 5, 100
# With no gap to aim for, an iterate stops at a step this small beside its largest coefficient.
_SETTLED = 1e-8
# The rounding in a sum over many blocks, as a share of it.
_NOISE = 1e-13
# A step makes progress if it is this much shorter than any before, or gains this share of the null loss.
_SHORTER, _LEAST_GAIN = 0.9, 1e-11
# A proof is asked for once the estimated gap is within this share of the goal.
_MARGIN = 0.8
# After proofs have failed until estimates must reach this share of the goal, rounding is the limit.
_STRICTEST = 1e-3
# Sweeps on a sparse Hessian cut the error of its model to this share.
_SWEPT = 1e-3


def _grouped(iterates: Iterable[Iterate], key: Callable[[Iterate], Hashable]) -> list[list[Iterate]]:
    groups = defaultdict(list)
    for iterate in iterates:
        groups[key(iterate)].append(iterate)
    return list(groups.values())


@dataclass
class BatchedNewton:
    """`read` makes one pass. `slots` is the number of folds that the rows are labelled with.

    One row in `stride` is enough for a Hessian that need not be exact. Hessians may be `sparse`.
    """

    read: Callable[[list[Request]], list[Sums]]
    slots: int
    stride: int = 1
    sparse: bool = False

    # A step too long may overflow. It is then found to be no better, and halved.
    @np.errstate(over="ignore", invalid="ignore")
    def run(self, iterates: list[Iterate], tol: float, prove: bool = True, most: int = _MOST_PASSES) -> None:
        """Until each iterate is within `tol`, or for 0 as exact as it gets. Without `prove`, by estimate."""
        for round_ in range(most):
            if not (live := [iterate for iterate in iterates if iterate.need is not Need.NOTHING]):
                return
            if prove and round_ == most - 1:
                for iterate in live:
                    iterate.need, iterate.idle = Need.PROOF, _PATIENCE
            moved = self._pass(live, tol, max(round_ - _SLOW_AFTER, 0))
            self.step(moved, tol, prove)

    def _pass(self, live: list[Iterate], tol: float, slow: int) -> list[Iterate]:
        """Returns the iterates that need a new trial."""
        groups = _grouped(live, lambda iterate: (iterate.need, iterate.free.tobytes()))
        requests = [_request(group) for group in groups]
        # The step that an iterate had ready costs only a loss to check, and is far nearer the optimum than θ.
        proving = {
            iterate: i for i, iterate in enumerate(iterate for iterate in live if iterate.need is Need.PROOF)
        }
        if proving:
            requests.append(Request(_trials(proving), _held_out(proving), np.zeros(0, np.intp), only="loss"))
        stepping = [iterate for iterate in live if iterate.need is Need.STEP]
        anchored, slots = self._choose_anchors(stepping, slow)
        if anchored:
            B = _trials(anchored)
            held_out = _held_out(anchored) if slots == 1 else np.full(len(anchored), ALL_ROWS)
            stride = self.stride if tol and not slow and len(live) <= _FEW_ITERATES else 1
            curved = np.arange(B.shape[2])
            requests.append(Request(B, held_out, curved, slots, "hessians", stride, sparse=self.sparse))

        found, moved = self.read(requests), []
        for group, request, sums in zip(groups, requests, found, strict=False):
            for i, iterate in enumerate(group):
                if iterate.need is Need.PROOF:
                    _conclude(iterate, _bound(iterate, sums, i), found[len(groups)], proving[iterate], tol)
                elif _accept(iterate, sums, i, request.curved):
                    moved.append(iterate)

        accepted, anchors = set(moved), {}
        for i, iterate in enumerate(anchored):
            if iterate in accepted and _is_finite(hessians := found[-1].hessians[:, i]):
                anchors[iterate] = Anchor(hessians, iterate.fold.weight)
        for iterate in moved:
            if iterate in anchors:
                iterate.anchor = anchors[iterate]
            elif anchors:
                own = [other for other in anchors if slow and other.fold is iterate.fold]
                iterate.anchor = anchors[nearest(own or anchors, iterate.lam)]
        return moved

    def _choose_anchors(self, stepping: list[Iterate], slow: int) -> tuple[list[Iterate], int]:
        """One iterate from each of some equal runs, and the slots for their Hessians.

        Folds share an anchor's θ at first, and each sums that Hessian over its own rows if there is
        room to keep them apart. Once they are slow their θ differ too much, so each gets its own anchors.
        """
        if not stepping:
            return [], 1
        room = max(int(HESSIAN_BYTES / (8 * stepping[0].theta.size ** 2)), 2)
        most = min(ANCHORS * 3 ** min(slow, 8), room)
        shared = not slow and any(iterate.fold.held_out != ALL_ROWS for iterate in stepping)
        if self.sparse:  # A rare level's curvature differs too much between folds to do without slots.
            most = self.slots * min(slow + 1, _SPARSE_ANCHORS) if slow else _SPARSE_ANCHORS
            room = most * self.slots
        ordered = sorted(stepping, key=lambda iterate: (iterate.fold.held_out * bool(slow), -iterate.lam))
        runs = [ordered[run] for run in threads.slices(len(ordered), -(-len(ordered) // most))]
        slots = self.slots if shared and room >= self.slots * len(runs) else 1
        return [run[(len(run) // 2 + slow) % len(run)] for run in runs], slots

    def step(self, iterates: list[Iterate], tol: float, prove: bool = True, may_stop: bool = True) -> None:
        """Gives each iterate a new trial from its anchor. With `may_stop`, one that is near enough stops."""

        def step_group(group: list[Iterate]) -> None:
            assert group[0].anchor is not None
            H = group[0].anchor.hessian(group[0].fold)
            for iterate, trial in zip(group, _minimisers(group, H), strict=True):
                iterate.propose(trial)
                if may_stop and _near_enough(iterate, H, tol if iterate.lam else 0.0):
                    iterate.need = Need.PROOF if prove else Need.NOTHING

        groups = _grouped(iterates, lambda iterate: (id(iterate.fold), iterate.anchor, iterate.lam == 0))
        threads.each(step_group, groups, sum(iterate.theta.size**3 for iterate in iterates) / 30)


def nearest(iterates: Iterable[Iterate], lam: float) -> Iterate:
    return min(iterates, key=lambda iterate: abs(log(iterate.lam + 1e-200) - log(lam + 1e-200)))


def _is_finite(hessians: Array) -> bool:
    """Whether dense Hessians, or sparse ones and zeros, have not overflowed."""
    if hessians.dtype != object:
        return bool(np.isfinite(hessians).all())
    return all(np.isfinite(own.data).all() for own in hessians if not isinstance(own, int))


def _trials(iterates: Iterable[Iterate]) -> Array:
    return np.array([iterate.fold.to_blocks(iterate.trial) for iterate in iterates])


def _held_out(iterates: Iterable[Iterate]) -> Array:
    return np.array([iterate.fold.held_out for iterate in iterates])


def _request(group: list[Iterate]) -> Request:
    held_out, folds = _held_out(group), {id(iterate.fold): iterate.fold for iterate in group}
    # A free column of a sample is a sum of the blocks' own, its indicator of missing values and the ones.
    free = np.flatnonzero(group[0].free)
    curved = np.unique(
        np.concatenate([[len(group[0].free) - 1], *(fold.basis[free].indices for fold in folds.values())])
    )
    if group[0].need is Need.STEP:
        return Request(_trials(group), held_out, curved)
    B = np.array([iterate.fold.to_blocks(iterate.theta) for iterate in group])
    projection = np.array([iterate.fold.to_blocks(iterate.projection)[:, curved] for iterate in group])
    return Request(
        B, held_out, curved, projection=projection, shrink=np.array([iterate.shrink for iterate in group])
    )


def _accept(iterate: Iterate, sums: Sums, i: int, curved: Array) -> bool:
    """Moves θ to the trial, or halves the step if that is no better. Says if a new step is due."""
    fold, loss = iterate.fold, sums.loss[i] / iterate.fold.weight
    before, after = iterate.loss + iterate.penalty(iterate.theta), loss + iterate.penalty(iterate.trial)
    guessed, iterate.guessed = iterate.guessed, False
    if not after <= before + _NOISE * (after + fold.null_loss) or not np.isfinite(after):
        iterate.trial = iterate.theta + np.nan_to_num(iterate.trial - iterate.theta, posinf=0, neginf=0) / 2
        return guessed
    iterate.theta, iterate.loss, iterate.held_out_loss = iterate.trial, loss, sums.held_out_loss[i]
    iterate.gradient, iterate.projection = fold.from_blocks(sums.gradient[i]), np.zeros_like(iterate.theta)
    iterate.free_hessian = fold.hessian(sums.hessians[0, i], fold.part(iterate.free, curved))
    projected = iterate.projected
    inside = np.tile(projected[iterate.free], len(iterate.theta))
    H = iterate.free_hessian if inside.all() else iterate.free_hessian[np.ix_(inside, inside)]
    if H.any():
        gradient = iterate.gradient[:, projected]
        iterate.projection[:, projected] = solve_semidefinite(H, gradient.ravel()).reshape(gradient.shape)
    return True


def _minimisers(group: list[Iterate], H: Array) -> Array:
    """For each iterate, the minimiser of its quadratic model."""
    first, lams = group[0], np.array([iterate.lam for iterate in group])
    if first.only is not None:
        return np.array([iterate.theta + iterate.projection for iterate in group])
    theta = np.array([iterate.theta for iterate in group])
    gradient, penalty = np.array([iterate.gradient for iterate in group]), first.fold.scaling.penalty
    if isinstance(H, LevelHessian):
        return minimise_by_levels(H, penalty, lams, theta[:, 0], gradient[:, 0], _SWEPT)[:, None]
    C = gradient + (theta.reshape(-1, len(H)) @ H).reshape(theta.shape)
    return minimise_quadratic(H, C, penalty, lams, theta)


def _near_enough(iterate: Iterate, H: Array, tol: float) -> bool:
    """Whether the proof would pass, and the objective is within tol/100. It also chooses `shrink`."""
    fold, step, theta = iterate.fold, iterate.trial - iterate.theta, iterate.theta
    penalty = fold.scaling.penalty
    gain = float((iterate.gradient * step).sum()) + iterate.penalty(theta) - iterate.penalty(iterate.trial)
    (gap,), (iterate.shrink,) = estimate_gaps_with_hessian(
        fold.data.family,
        penalty,
        np.array([iterate.lam]),
        theta[None],
        np.array([iterate.loss]),
        iterate.gradient[None],
        H,
        iterate.projection[None],
        iterate.projected if iterate.only is None else penalty.free,
    )
    moving = np.abs(step).max()
    progressed = moving < _SHORTER * iterate.least_step or gain > _LEAST_GAIN * fold.null_loss
    iterate.idle, iterate.least_step = 0 if progressed else iterate.idle + 1, min(iterate.least_step, moving)
    if moving <= _SETTLED * iterate.strictness * np.abs(theta).max() + 1e-15:
        iterate.idle = _PATIENCE if not tol or iterate.strictness < _STRICTEST else iterate.idle
        return True
    if iterate.idle >= _PATIENCE or not tol:
        return iterate.idle >= _PATIENCE
    if iterate.only is not None:
        return gain <= tol * fold.null_loss
    allowed = iterate.strictness * fold.null_loss
    return bool(gap <= _MARGIN * target_gap(penalty, tol) * allowed and gain <= tol / 100 * allowed)


def _bound(iterate: Iterate, sums: Sums, i: int) -> float:
    """The lower bound on the optimum that a proving pass gives."""
    fold, penalty = iterate.fold, iterate.fold.scaling.penalty
    gradient = fold.from_blocks(sums.gradient[i])
    (needed,), (conjugate,) = penalty.dual(gradient[None], np.array([iterate.lam]), iterate.projected)
    return float(np.fmax(sums.dual[i] / fold.weight * min(needed / iterate.shrink, 1) - conjugate, 0))


def _conclude(iterate: Iterate, bound: float, trials: Sums, i: int, tol: float) -> None:
    """Records the better of θ and its trial with its proved gap, and whether to go on."""
    fold, trial_loss = iterate.fold, trials.loss[i] / iterate.fold.weight
    value, trial_value = (
        iterate.loss + iterate.penalty(iterate.theta),
        trial_loss + iterate.penalty(iterate.trial),
    )
    if trial_value <= value + _NOISE * fold.null_loss:
        point, value = (iterate.trial, trial_loss, trials.held_out_loss[i]), trial_value
    else:
        point = iterate.theta, iterate.loss, iterate.held_out_loss
    iterate.solution = Solution(*point, max(value - bound, 0) / fold.null_loss)
    proved = iterate.solution.gap <= tol or iterate.idle >= _PATIENCE
    iterate.need, iterate.strictness = Need.NOTHING if proved else Need.STEP, iterate.strictness / 10
