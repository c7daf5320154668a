"""The one loop over `lam`.

It takes a window of values, predicts which columns they will use and where they will start, has
the Newton loop solve them together, and proves each against all columns with one matrix product.
Values that fail stay in the window, with the columns that they missed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.base import Block
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path.stretch import Stretch, join
from shrinkage.penalty import GroupPenalty, Penalty
from shrinkage.problem.certificate import Certificate, certify
from shrinkage.problem.objective import Problem
from shrinkage.problem.separation import check_not_separated
from shrinkage.solvers.newton import QUICK_ROUNDS, minimise
from shrinkage.solvers.steps import Subproblem

# A `lam` that holds every penalised coefficient at zero, and whose products stay finite.
_HUGE = 1e100
# A window's largest value over its smallest: beyond it, one Hessian no longer suits them all.
_SPAN = 5.0
# A column is a candidate if its predicted gradient falls short of its penalty by less than this
# share, for each whole step of the window's largest value over its smallest.
_MARGIN = 0.2
# The ratio between rough solutions on the way to a distant value, and their gap.
_STRIDE, _ROUGH = 2.5, 3e-2
# Separation drives some |η| past this before the gap is small.
_SUSPECT = 10.0
# With no more columns than this, screening costs more than it saves.
_FEW_COLUMNS = 40
# A gap this large, with no column missed, is a solve that went astray and not one that nearly finished.
_ASTRAY = 0.05
# The effort made for a value that keeps failing.
_QUICK, _DOUBLE, _CAREFUL = range(3)


@dataclass
class Position:
    """Where a walk stands: its latest solutions, and two of their gradients to extrapolate from."""

    null: Stretch
    null_gradient: Array
    trail: Stretch
    gradients: list[tuple[float, Array]]
    double: bool = False


def goal_for(penalty: Penalty, tol: float) -> float:
    """The gap to reach. With an L2 term it is near the true distance, which must be within tol/100."""
    return tol if penalty.l1_ratio == 1 else tol / 100


def start(problem: Problem, guess: Array | None = None, tol: float = 0.0) -> Position:
    """The model with only its free columns, which is the solution until the first other one enters."""
    columns = np.flatnonzero(problem.penalty.free)
    theta, lams = np.zeros((1, len(problem.loss.y), len(columns))), np.array([_HUGE])
    theta[..., -1] = problem.null_intercepts
    theta = theta if guess is None or len(columns) == 1 else guess[None]
    if len(columns) > 1:
        sub = _subproblem(problem, problem.design.take(columns, np.float64), columns, lams, None)
        theta = minimise(sub, theta, tol / 1e4, careful=True)
        if tol == 0 or np.abs(sub.block.dot(theta)).max() > _SUSPECT:
            theta = minimise(sub, theta, 0.0, careful=True) if tol else theta
            check_not_separated(sub.block, sub.loss, theta)
    proof = certify(problem, columns, theta, lams)
    if problem.penalty.l1_ratio > 0:
        lams = np.array([problem.penalty.entry(proof.gradient).max()])
    null = Stretch(lams, columns, theta, proof.gaps, proof.losses)
    return Position(null, proof.gradient[0], null, [(lams[0], proof.gradient[0])])


def _subproblem(
    problem: Problem, block: Block, columns: Array, lams: Array, chosen: Array | None
) -> Subproblem:
    chosen = np.ones((len(problem.loss.y), len(columns)), bool) if chosen is None else chosen.take(columns, 1)
    loss, penalty = problem.loss.astype(block.dtype), problem.penalty.take(columns)
    return Subproblem(block, loss, penalty, lams, chosen, problem.intercept, problem.null_loss)


class Walk:
    def __init__(
        self, problem: Problem, position: Position, memory: float, max_rounds: int | None = None
    ) -> None:
        self.max_rounds = max_rounds
        self.problem, self.position, self.penalty = problem, position, problem.penalty
        (n, m), outputs = problem.design.shape, len(problem.loss.y)
        self.width = int(np.clip(memory / (8 * outputs * (3 * n + 4 * m)), 1, WIDTH))
        self.screened = self.penalty.l1_ratio > 0 and m > _FEW_COLUMNS
        self.held: tuple[Array, Block] | None = None

    def run(self, lams: Array, tol: float) -> Iterator[Stretch]:
        """Solutions for decreasing `lams`, each with a gap within `tol` if possible; exact ones for 0."""
        null = self.position.null
        done = int(np.sum(lams >= null.lams[0] * (1 - 1e-12)))
        if done:
            copies = null[np.zeros(done, int)]
            yield Stretch(lams[:done], null.columns, copies.theta, copies.gaps, copies.losses)

        effort, retried, width = _QUICK, False, self.width
        missed, stuck = np.zeros_like(self.position.null_gradient), None
        while done < len(lams):
            alone = effort == _CAREFUL or not tol or not lams[done]
            window = self._window(lams[done:], 1 if alone else width)
            goal = goal_for(self.penalty, tol) if window[0] else 0.0
            if stuck is None:
                self._approach(window[0])
            elif window[0] >= self.position.trail.lams[-1]:
                window = window[window >= self.position.trail.lams[-1]]
            chosen = self._choose(window, missed, stuck)
            solved, proof = self._solve(window, chosen, goal, effort)

            passed = proof.gaps <= goal
            count = len(window) if passed.all() else int(passed.argmin())
            excess = self._excess(proof.gradient[count * bool(goal) :], window[count * bool(goal) :], chosen)
            complete = excess[:1].max(initial=0) <= 1 + 1e-9
            if not goal:
                count = int(complete)
            elif count == len(window):
                width = min(2 * width, self.width)
            elif excess.max() <= 1 + 1e-9 or (count == 0 and complete):
                last_try = effort == _CAREFUL or (self.max_rounds or QUICK_ROUNDS) < QUICK_ROUNDS
                if not proof.gaps[count] <= _ASTRAY or (
                    excess.max() <= 1 and not proof.gaps.max() <= _ASTRAY
                ):
                    # The values differ too much to share a Hessian, and what they reached is no guide.
                    width, solved = max(width // 3, 1), solved[: max(count, last_try)]
                if count == 0:
                    # Once may be chance. Twice in a row, float32 has reached its limit for good.
                    self.position.double |= retried
                    effort, retried = effort + 1, True
                    count = int(last_try)
            missed, stuck = excess.max(0, initial=0), None if count else chosen
            self._advance(solved, proof, count, window[0])
            if count:
                effort, retried, done = _QUICK, effort > _QUICK, done + count
                yield solved[:count]

    def _window(self, lams: Array, width: int) -> Array:
        lams = lams[:width]
        lams = lams[lams * _SPAN >= lams[0]]
        return lams[self.penalty.runs(lams)[0]]

    def _approach(self, lam: float) -> None:
        """Rough solutions on the way down to a distant value, while too many columns look like entering."""
        while self.screened and lam > 0:
            last_lam, gradient = self.position.gradients[-1]
            violations = np.count_nonzero(self.penalty.entry(gradient) > lam)
            in_use = int(np.count_nonzero(self.position.trail.theta[-1]))
            if last_lam < 1.3 * _STRIDE * lam or violations <= in_use + self._room(in_use):
                return
            stone = np.array([last_lam / _STRIDE])
            chosen = self._choose(stone, np.zeros_like(gradient), None)
            solved, proof = self._solve(stone, chosen, _ROUGH, _QUICK)
            if not proof.losses[0] <= self.position.trail.losses[-1] + _ASTRAY:
                return
            self._advance(solved, proof, 1, stone[0])

    def _choose(self, window: Array, missed: Array, stuck: Array | None) -> Array:
        """The coefficients that the window may use: those in use, those missed, and the likeliest others."""
        if not self.screened or window[-1] == 0:
            return np.ones(missed.shape, bool)
        trail = self.position.trail
        chosen = np.zeros(missed.shape, bool) if stuck is None else stuck.copy()
        chosen[:, trail.columns] |= trail.theta[1 if len(trail.lams) > 1 else 0 :].any(0)
        in_use = int(trail.theta[-1].astype(bool).sum())
        chosen |= self.penalty.free

        # Halfway between a gradient that goes on changing as it last did and one that shrinks with lam.
        (first_lam, first), (last_lam, last) = self.position.gradients[0], self.position.gradients[-1]
        ahead = min((last_lam - window[-1]) / (first_lam - last_lam), WIDTH) if first_lam > last_lam else 0
        predicted = last * (1 + window[-1] / last_lam + ahead) / 2 - first * (ahead / 2) if ahead else last
        score = np.maximum(self.penalty.entry(predicted) / window[-1], missed * (1 + 1e3 * (missed > 1)))
        score[chosen] = 0
        candidates = np.flatnonzero(
            score > min(1 - _MARGIN * (last_lam / window[-1] - 1) * bool(ahead), 0.95)
        )
        if len(candidates) > (room := self._room(in_use)):
            candidates = candidates[np.argpartition(score.flat[candidates], -room)[-room:]]
        chosen.flat[candidates] = True
        chosen = self.penalty.together(chosen)
        if chosen.mean() > 0.7:  # The rest cost less than copying the columns again for the next window.
            chosen[:] = True
        return chosen

    def _room(self, in_use: int) -> int:
        """How many candidates cost about as much as finding out that one was missed."""
        design = self.problem.design
        if design.dense:
            return max(300, in_use * 3 // 4, int(np.sqrt(7 * design.shape[1])) - in_use // 2)
        return max(300, in_use // 2, design.shape[1] // 4)

    def _double(self, window: Array, goal: float) -> bool:
        """Whether float32 passes would be too coarse, or, for dense least squares, not needed."""
        problem = self.problem
        exact_gram = problem.loss.family.quadratic and problem.design.dense and self.penalty.l1_ratio > 0
        exact_gram &= not isinstance(self.penalty, GroupPenalty)
        # Cox's bound on the gap is linear in the gradient's error, so it needs more digits.
        limit = self.penalty.float32_limit * (1 if problem.loss.family.rowwise else 100)
        return self.position.double or exact_gram or goal < 1e-8 or window[-1] < limit

    def _block(self, columns: Array, dtype: Any) -> Block:
        if self.held is None or self.held[1].dtype != dtype or not np.array_equal(self.held[0], columns):
            self.held = None  # Freed before its successor is made.
            self.held = columns, self.problem.design.take(columns, dtype)
        return self.held[1]

    def _solve(self, window: Array, chosen: Array, goal: float, effort: int) -> tuple[Stretch, Certificate]:
        columns = np.flatnonzero(chosen.any(0))
        block = self._block(columns, np.float64 if effort or self._double(window, goal) else np.float32)
        sub = _subproblem(self.problem, block, columns, window, chosen)
        theta = self._guess(window, columns, effort == _QUICK) * sub.chosen
        last, known = self.position.trail[-1:], None
        if (
            not self.problem.loss.family.quadratic
        ):  # A line can lead to rows so wrong that they have no curvature.
            known = last.on(columns) * sub.chosen, last.losses[0] * self.problem.null_loss
        theta = minimise(
            sub, theta, goal / 30**effort, effort == _CAREFUL or not goal, self.max_rounds, known
        )
        if window[0] == 0:
            check_not_separated(block, sub.loss, theta)
        proof = certify(self.problem, columns, theta, window, block)
        return Stretch(window, columns, theta, proof.gaps, proof.losses), proof

    def _guess(self, window: Array, columns: Array, bold: bool) -> Array:
        """The trail's solution where it has one; beyond it, if `bold`, a straight line that stops at zero."""
        trail = self.position.trail
        known, lams = trail.on(columns), trail.lams
        theta = known[np.maximum(np.searchsorted(-lams, -window, "right") - 1, 0)]
        beyond = window < lams[-1]
        if bold and len(lams) > 1 and lams[-1] < lams[-2] < _HUGE and beyond.any():
            ahead = np.minimum((lams[-1] - window[beyond]) / (lams[-2] - lams[-1]), 2 * WIDTH)
            line = known[-1] + ahead[:, None, None] * (known[-1] - known[-2])
            theta[beyond] = self.penalty.take(columns).stopped(line, known[-1])
        return theta

    def _excess(self, gradient: Array, lams: Array, chosen: Array) -> Array:
        """For each coefficient left out, its gradient over its penalty."""
        if chosen.all():
            return np.zeros((1, *chosen.shape))
        excess = self.penalty.entry(gradient)
        excess *= ~chosen
        excess /= lams[:, None, None]
        return excess

    def _advance(self, solved: Stretch, proof: Certificate, count: int, lam: float) -> None:
        """The trail keeps the last two proved solutions, and after them the unproved ones from `lam` on."""
        position, kept = self.position, len(solved.lams)
        earlier = position.trail[position.trail.lams > lam][-2:]
        if not kept:
            position.trail = earlier if len(earlier.lams) else position.null
            return
        position.trail = solved[count - 2 :] if count >= 2 else join([earlier[count - 2 :], solved])
        anchor = [pair for pair in position.gradients if pair[0] > lam][-1:]
        if kept > 2:
            anchor = [(solved.lams[-3], proof.gradient[kept - 3].copy())]
        position.gradients = [*anchor, (solved.lams[-1], proof.gradient[kept - 1].copy())]
