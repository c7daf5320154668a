"""Newton's method for every `lam` and every fold at once, so that they all share each pass.

A pass gives each lane its exact loss and gradient, and a few anchors their Hessians. A lane steps to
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
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.gap_estimate import target_gap
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.streaming.block import Request, Sums
from shrinkage.streaming.lanes import Anchor, Answer, Lane, Need

# Anchors in a pass. At 100 features they add a quarter to the cost of 1,100 lanes.
ANCHORS = 14
# The bytes that a pass's Hessians may take.
HESSIAN_BYTES = 24e6
# After this many passes the lanes that are left are far from their anchors, and get three times as many.
_SLOW_AFTER = 3
# Up to this many lanes the Hessians are most of a pass, and cheaper ones are worth a slower approach.
_FEW_LANES = 120
# Steps without progress after which rounding is the limit, and the passes after which anything is.
_PATIENCE, _MOST_PASSES = 5, 100
# With no gap to aim for, a lane stops at a step this small beside its largest coefficient.
_SETTLED = 1e-8
# The rounding in a sum over many blocks, as a share of it.
_NOISE = 1e-13
# An anchor may misjudge the projection's effect on the gradient by this share before `shrink` is too large.
_MARGIN = 0.3


def _grouped(lanes: Iterable[Lane], key: Callable[[Lane], Hashable]) -> list[list[Lane]]:
    groups = defaultdict(list)
    for lane in lanes:
        groups[key(lane)].append(lane)
    return list(groups.values())


@dataclass
class Newton:
    """`read` makes one pass. `slots` is the number of folds that the rows are labelled with.

    One row in `stride` is enough for a Hessian that need not be exact.
    """

    read: Callable[[list[Request]], list[Sums]]
    slots: int
    stride: int = 1

    # A step too long may overflow. It is then found to be no better, and halved.
    @np.errstate(over="ignore", invalid="ignore")
    def run(self, lanes: list[Lane], tol: float, prove: bool = True, most: int = _MOST_PASSES) -> None:
        """Until each lane is within `tol`, or for 0 as exact as it gets. Without `prove`, by estimate."""
        for round_ in range(most):
            if not (live := [lane for lane in lanes if lane.need is not Need.NOTHING]):
                return
            if prove and round_ == most - 1:
                for lane in live:
                    lane.need, lane.idle = Need.PROOF, _PATIENCE
            moved = self._pass(live, tol, max(round_ - _SLOW_AFTER, 0))
            self.step(moved, tol, prove)

    def _pass(self, live: list[Lane], tol: float, slow: int) -> list[Lane]:
        """Returns the lanes that need a new trial."""
        groups = _grouped(live, lambda lane: (lane.need, lane.free.tobytes()))
        requests = [_request(group) for group in groups]
        # The step that a lane had ready costs only a loss to check, and is far nearer the optimum than θ.
        proving = {lane: i for i, lane in enumerate(lane for lane in live if lane.need is Need.PROOF)}
        if proving:
            requests.append(Request(_trials(proving), _held_out(proving), np.zeros(0, np.intp), only="loss"))
        stepping = [lane for lane in live if lane.need is Need.STEP]
        anchored, slots = self._choose_anchors(stepping, slow)
        if anchored:
            B, held_out = _trials(anchored), _held_out(anchored) if slots == 1 else np.full(len(anchored), -1)
            stride = self.stride if tol and not slow and len(live) <= _FEW_LANES else 1
            requests.append(Request(B, held_out, np.arange(B.shape[2]), slots, "hessians", stride))

        found, moved = self.read(requests), []
        for group, request, sums in zip(groups, requests, found, strict=False):
            for i, lane in enumerate(group):
                if lane.need is Need.PROOF:
                    _conclude(lane, _bound(lane, sums, i), found[len(groups)], proving[lane], tol)
                elif _accept(lane, sums, i, request.curved):
                    moved.append(lane)

        accepted, anchors = set(moved), {}
        for i, lane in enumerate(anchored):
            if lane in accepted and np.isfinite(hessians := found[-1].hessians[:, i]).all():
                anchors[lane] = Anchor(hessians, lane.share.weight)
        for lane in moved:
            if lane in anchors:
                lane.anchor = anchors[lane]
            elif anchors:
                own = [other for other in anchors if slow and other.share is lane.share]
                lane.anchor = anchors[nearest(own or anchors, lane.lam)]
        return moved

    def _choose_anchors(self, stepping: list[Lane], slow: int) -> tuple[list[Lane], int]:
        """One lane from each of some equal runs, and the slots for their Hessians.

        Folds share an anchor's θ at first, and each sums that Hessian over its own rows if there is
        room to keep them apart. Once they are slow their θ differ too much, so each gets its own anchors.
        """
        if not stepping:
            return [], 1
        room = max(int(HESSIAN_BYTES / (8 * stepping[0].theta.size ** 2)), 2)
        most = min(ANCHORS * 3 ** min(slow, 8), room)
        shared = not slow and any(lane.share.held_out >= 0 for lane in stepping)
        ordered = sorted(stepping, key=lambda lane: (lane.share.held_out * bool(slow), -lane.lam))
        runs = [ordered[run] for run in threads.slices(len(ordered), -(-len(ordered) // most))]
        slots = self.slots if shared and room >= self.slots * len(runs) else 1
        return [run[(len(run) // 2 + slow) % len(run)] for run in runs], slots

    def step(self, lanes: list[Lane], tol: float, prove: bool = True, judge: bool = True) -> None:
        """Gives each lane a new trial from its anchor; with `judge`, unless it is already near enough."""

        def step_group(group: list[Lane]) -> None:
            assert group[0].anchor is not None
            H = group[0].anchor.hessian(group[0].share)
            for lane, trial in zip(group, _minimisers(group, H), strict=True):
                lane.propose(trial)
                if judge and _near_enough(lane, H, tol if lane.lam else 0.0):
                    lane.need = Need.PROOF if prove else Need.NOTHING

        groups = _grouped(lanes, lambda lane: (id(lane.share), lane.anchor, lane.lam == 0))
        threads.each(step_group, groups, sum(lane.theta.size**3 for lane in lanes) / 30)


def nearest(lanes: Iterable[Lane], lam: float) -> Lane:
    return min(lanes, key=lambda lane: abs(log(lane.lam + 1e-200) - log(lam + 1e-200)))


def _trials(lanes: Iterable[Lane]) -> Array:
    return np.array([lane.share.to_blocks(lane.trial) for lane in lanes])


def _held_out(lanes: Iterable[Lane]) -> Array:
    return np.array([lane.share.held_out for lane in lanes])


def _request(group: list[Lane]) -> Request:
    held_out, shares = _held_out(group), {id(lane.share): lane.share for lane in group}
    # A free column of a sample is a sum of the blocks' own, its indicator of missing values and the ones.
    free = np.flatnonzero(group[0].free)
    curved = np.unique(
        np.concatenate([[len(group[0].free) - 1], *(share.basis[free].indices for share in shares.values())])
    )
    if group[0].need is Need.STEP:
        return Request(_trials(group), held_out, curved)
    B = np.array([lane.share.to_blocks(lane.theta) for lane in group])
    projection = np.array([lane.share.to_blocks(lane.projection)[:, curved] for lane in group])
    return Request(
        B, held_out, curved, projection=projection, shrink=np.array([lane.shrink for lane in group])
    )


def _accept(lane: Lane, sums: Sums, i: int, curved: Array) -> bool:
    """Moves θ to the trial, or halves the step if that is no better. Says if a new step is due."""
    share, loss = lane.share, sums.loss[i] / lane.share.weight
    before, after = lane.loss + lane.penalty(lane.theta), loss + lane.penalty(lane.trial)
    guessed, lane.guessed = lane.guessed, False
    if not after <= before + _NOISE * (after + share.null_loss) or not np.isfinite(after):
        lane.trial = lane.theta + np.nan_to_num(lane.trial - lane.theta, posinf=0, neginf=0) / 2
        return guessed
    lane.theta, lane.loss, lane.held_out_loss = lane.trial, loss, sums.held_out_loss[i]
    lane.gradient, lane.projection = share.from_blocks(sums.gradient[i]), np.zeros_like(lane.theta)
    lane.free_hessian = share.hessian(sums.hessians[0, i], share.part(lane.free, curved))
    free_gradient = lane.gradient[:, lane.free]
    step = (
        solve_semidefinite(lane.free_hessian, free_gradient.ravel())
        if lane.free_hessian.any()
        else 0 * free_gradient
    )
    lane.projection[:, lane.free] = step.reshape(free_gradient.shape)
    return True


def _minimisers(group: list[Lane], H: Array) -> Array:
    first = group[0]
    if first.only is not None:
        return np.array([lane.theta + lane.projection for lane in group])
    penalty, outputs = first.share.scaling.penalty, len(first.theta)
    l1, l2, lams = (
        np.tile(penalty.l1, outputs),
        np.tile(penalty.l2, outputs),
        np.array([lane.lam for lane in group]),
    )
    theta, gradient = (
        np.array([getattr(lane, name).ravel() for lane in group]) for name in ("theta", "gradient")
    )
    C = gradient + theta @ H
    if penalty.l1_ratio == 0 and first.lam > 0:
        solved = RidgeSolver(H, l2).solve(C, lams)
    else:
        solved = ActiveSet(H, l1 * (first.lam > 0), l2, theta[0]).solve(C, lams, lams)
    return solved.reshape(len(group), outputs, -1)


def _near_enough(lane: Lane, H: Array, tol: float) -> bool:
    """Whether the proof would pass, and the objective is within tol/100. It also chooses `shrink`."""
    share, step, lams = lane.share, lane.trial - lane.theta, np.array([lane.lam])
    penalty, held = share.scaling.penalty, lane.penalty(lane.theta)
    gain = float((lane.gradient * step).sum()) + held - lane.penalty(lane.trial)
    correction = (H @ lane.projection.ravel()).reshape(step.shape)
    size = np.abs(lane.gradient - correction) + _MARGIN * np.abs(correction)
    (lane.shrink,), (conjugate,) = penalty.dual(size[None], lams, lane.free | penalty.free)
    lane.shrink *= 1 - 1e-12 * (penalty.l1_ratio == 1)

    moving = np.abs(step).max()
    lane.idle = 0 if moving < 0.9 * lane.least_step or gain > 1e-11 * share.null_loss else lane.idle + 1
    lane.least_step = min(lane.least_step, moving)
    if moving <= _SETTLED * lane.strictness * np.abs(lane.theta).max() + 1e-15:
        lane.idle = _PATIENCE if not tol or lane.strictness < 1e-3 else lane.idle
        return True
    if lane.idle >= _PATIENCE or not tol:
        return lane.idle >= _PATIENCE
    if lane.only is not None:
        return gain <= tol * share.null_loss
    paired = float(((lane.gradient - correction) * lane.theta)[:, ~lane.free].sum())
    gap = held + conjugate - lane.shrink * paired + 2 * (1 - lane.shrink) ** 2 * lane.loss
    gap += float((lane.gradient * lane.projection).sum())
    allowed = lane.strictness * share.null_loss
    return bool(gap <= 0.8 * target_gap(penalty, tol) * allowed and gain <= tol / 100 * allowed)


def _bound(lane: Lane, sums: Sums, i: int) -> float:
    share, penalty = lane.share, lane.share.scaling.penalty
    gradient = share.from_blocks(sums.gradient[i])
    (needed,), (conjugate,) = penalty.dual(gradient[None], np.array([lane.lam]), lane.free)
    return float(np.fmax(sums.dual[i] / share.weight * min(needed / lane.shrink, 1) - conjugate, 0))


def _conclude(lane: Lane, bound: float, trials: Sums, i: int, tol: float) -> None:
    share, trial_loss = lane.share, trials.loss[i] / lane.share.weight
    value, trial_value = lane.loss + lane.penalty(lane.theta), trial_loss + lane.penalty(lane.trial)
    if trial_value <= value + _NOISE * share.null_loss:
        point, value = (lane.trial, trial_loss, trials.held_out_loss[i]), trial_value
    else:
        point = lane.theta, lane.loss, lane.held_out_loss
    lane.answer = Answer(*point, max(value - bound, 0) / share.null_loss)
    proved = lane.answer.gap <= tol or lane.idle >= _PATIENCE
    lane.need, lane.strictness = Need.NOTHING if proved else Need.STEP, lane.strictness / 10
