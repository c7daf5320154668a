"""The warm start that the working-set solver carries down the path, and the null model that it begins as."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.segment import Segment, join
from shrinkage.penalties import Penalty
from shrinkage.problem.certificate import Certificate, certify
from shrinkage.problem.objective import Problem
from shrinkage.problem.separation import check_not_separated, separation_error
from shrinkage.solvers.newton import minimise
from shrinkage.solvers.policy import Policy
from shrinkage.solvers.steps import Subproblem

# A `lam` that keeps every penalised coefficient at zero, and whose products stay finite.
_HUGE = 1e100
# Separation drives some |η| past this before the gap is small.
_SUSPECT = 10.0
# It can also drive |η| so far that e^η has no digits left, and the solve stops with a gap like this.
_RUNAWAY, _UNSOLVED = 100.0, 1e-6


@dataclass
class WarmStart:
    """The latest solutions, and two of their gradients to extrapolate from."""

    null: Segment
    null_gradient: Array
    latest: Segment
    gradients: list[tuple[float, Array]]
    # Whether float32 has reached its limit.
    double: bool = False

    @property
    def in_use(self) -> int:
        return int(np.count_nonzero(self.latest.theta[-1]))

    def guess(self, window: Array, columns: Array, penalty: Penalty | None = None) -> Array:
        """Starts for a window: the latest solutions, extrapolated if these columns' penalty is given."""
        known, lams = self.latest.on(columns), self.latest.lams
        theta = known[np.maximum(np.searchsorted(-lams, -window, "right") - 1, 0)]
        beyond = window < lams[-1]
        if penalty and len(lams) > 1 and lams[-1] < lams[-2] < _HUGE and beyond.any():
            ahead = np.minimum((lams[-1] - window[beyond]) / (lams[-2] - lams[-1]), 2 * WIDTH)
            line = known[-1] + ahead[:, None, None] * (known[-1] - known[-2])
            theta[beyond] = penalty.clip_to_kinks(line, known[-1])
        return theta

    def advance(self, solved: Segment, proof: Certificate, count: int, lam: float) -> None:
        """Keeps the last two proved solutions, and the unproved ones from `lam` on. `count` are proved."""
        kept = len(solved.lams)
        if count >= 2:
            self.latest = solved[count - 2 :]
        else:
            earlier = self.latest[self.latest.lams > lam][-2:]
            if not kept:
                self.latest = earlier if len(earlier.lams) else self.null
                return
            self.latest = join([earlier[count - 2 :], solved])
        anchor = [pair for pair in self.gradients if pair[0] > lam][-1:]
        if kept > 2:
            anchor = [(solved.lams[-3], proof.gradient[kept - 3].copy())]
        self.gradients = [*anchor, (solved.lams[-1], proof.gradient[kept - 1].copy())]


def _fit_free(problem: Problem, columns: Array, theta: Array, tol: float) -> tuple[Array, Certificate]:
    """The unpenalised fit on these columns: within `tol`, or exact where there may be separation."""
    lams = np.array([_HUGE])
    sub = Subproblem.of(problem, problem.design.take(columns, np.float64), columns, lams)
    if tol:
        theta = minimise(sub, theta, tol / 1e4, Policy(), careful=True)
        if np.abs(sub.block.dot(theta)).max() <= _SUSPECT:
            proof = certify(problem, columns, theta, lams)
            # A few separated rows can stop short of suspicion, but then they leave no proof.
            if proof.gaps[0] <= tol:
                return theta, proof
    theta = minimise(sub, theta, 0.0, Policy(), careful=True)
    check_not_separated(sub.block, sub.loss, theta)
    proof = certify(problem, columns, theta, lams)
    unsolved = proof.gaps[0] > _UNSOLVED and sub.loss.family.can_separate
    if unsolved and np.abs(sub.block.dot(theta)).max() > _RUNAWAY:
        raise separation_error()
    return theta, proof


def null_start(problem: Problem, guess: Array | None = None, tol: float = 0.0) -> WarmStart:
    """The model with only its free columns, which is the solution until the first other one enters."""
    columns = np.flatnonzero(problem.penalty.free)
    theta, lams = np.zeros((1, len(problem.loss.y), len(columns))), np.array([_HUGE])
    theta[..., -1] = problem.null_intercepts
    theta = theta if guess is None or len(columns) == 1 else guess[None]
    if len(columns) > 1:
        theta, proof = _fit_free(problem, columns, theta, tol)
    else:  # The best intercept is known, and so is exact.
        loss, residual = problem.at_null
        proof = Certificate(np.zeros(1), loss / problem.null_loss, problem.design.tdot(residual))
    if problem.penalty.l1_ratio > 0:
        lams = np.array([problem.penalty.entry_lam(proof.gradient).max()])
    null = Segment(lams, columns, theta, proof.gaps, proof.losses)
    return WarmStart(null, proof.gradient[0], null, [(lams[0], proof.gradient[0])])
