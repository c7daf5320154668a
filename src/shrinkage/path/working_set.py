"""The working-set solver: the one loop over `lam`.

It takes a window of values, predicts which columns they will use, has a solver find them, and
proves each against all columns with one matrix product. Values that fail stay in the window, with
the columns that they missed.
"""

from collections.abc import Iterator

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.kernels.lanes import WIDTH
from shrinkage.path import screening, sparse_path
from shrinkage.path.interpolant import Interpolant, first_piece
from shrinkage.path.retries import ASTRAY, CAREFUL, DOUBLE, QUICK, Retries
from shrinkage.path.segment import Segment
from shrinkage.path.warm_start import WarmStart
from shrinkage.problem.certificate import Certificate, certify
from shrinkage.problem.objective import Problem
from shrinkage.problem.separation import check_not_separated
from shrinkage.problem.small_certificate import FEWEST_VALUES, SmallCertifier
from shrinkage.solvers import policy as costs
from shrinkage.solvers.gap_estimate import target_gap
from shrinkage.solvers.kept_gram import KeptGram
from shrinkage.solvers.newton import minimise
from shrinkage.solvers.policy import QUICK_ROUNDS, Method, Policy
from shrinkage.solvers.predictor_corrector import FLOAT32_GAP, PredictorCorrector, can_correct
from shrinkage.solvers.steps import Subproblem, gradient_slack

# A window's largest value over its smallest: beyond it, one Hessian no longer suits them all.
_SPAN = 5.0
# The ratio between rough solutions on the way to a distant value, and their gap.
_STRIDE, _ROUGH = 2.5, 3e-2
# Half the spacing of float32 numbers near 1.
_FLOAT32_ROUNDING = 6e-8


class WorkingSetSolver:
    """Chooses a solver for each window of `lam`, or hands the values to one for sparse matrices."""

    def __init__(
        self,
        problem: Problem,
        warm_start: WarmStart,
        policy: Policy,
        memory: float,
        max_rounds: int | None = None,
    ) -> None:
        self.problem, self.warm_start, self.penalty = problem, warm_start, problem.penalty
        self.max_rounds, self.patient = max_rounds, (max_rounds or QUICK_ROUNDS) >= QUICK_ROUNDS
        self.policy = policy
        (n, m), outputs = problem.design.shape, len(problem.loss.y)
        # One output's rows are stored sixteen wide whatever the width, so a narrower window would save none.
        per_value = 8 * outputs * (4 * m + 3 * n * (outputs > 1 or not problem.loss.family.rowwise))
        self.width = max(1, int(min(memory / per_value, WIDTH)))
        self.screened = costs.screening_pays(problem)
        self.may_correct = self.patient and can_correct(problem)
        self.may_correct &= policy.window in (None, Method.PREDICTOR_CORRECTOR)
        # For dense least squares, one float64 Gram matrix solves a whole window exactly.
        self.exact = problem.loss.family.quadratic and self.penalty.separable and self.penalty.l1_ratio > 0
        self.exact &= policy.window is Method.KEPT_GRAM if policy.window else problem.design.dense
        # Some columns, copied for one solver or the other.
        self.columns = np.zeros(0, np.intp)
        self.block: ColumnBlock | None = None
        self.corrector: PredictorCorrector | None = None
        self.interpolant: Interpolant | None = None
        self.kept_gram: KeptGram | None = None
        self.certifier: SmallCertifier | None = None

    def run(self, lams: Array, tol: float) -> Iterator[Segment]:
        """Solutions for decreasing `lams`, each with a gap within `tol` if possible; exact ones for 0."""
        warm_start = self.warm_start
        done = int(np.sum(lams >= warm_start.null.lams[0] * (1 - 1e-12)))
        if done:
            copies = warm_start.null[np.zeros(done, int)]
            yield Segment(lams[:done], copies.columns, copies.theta, copies.gaps, copies.losses)
        if done < len(lams) and self.patient:
            for segment in self._by_sparse_solver(lams[done:], target_gap(self.penalty, tol)):
                done += len(segment.lams)
                yield segment
        if done < len(lams):
            yield from self._by_windows(lams[done:], tol)

    def _by_sparse_solver(self, lams: Array, goal: float) -> Iterator[Segment]:
        """Solutions for as many of the first values as a solver for sparse matrices reaches, if one suits."""
        if method := costs.sparse_solver(self.problem, lams, self.policy):
            self.policy.record(method)
        if method is Method.DUAL_ASCENT:
            yield from sparse_path.by_dual_ascent(self.problem, self.warm_start, lams, goal)
        elif method is Method.SPARSE_NEWTON:
            yield from sparse_path.by_sparse_newton(self.problem, self.warm_start, lams, goal, self.width)

    def _by_windows(self, lams: Array, tol: float) -> Iterator[Segment]:
        warm_start, done = self.warm_start, 0
        # The corrector does its own screening, and values need share nothing but their certificate.
        self.may_correct &= not self.exact or len(lams) <= 2
        whole = self._corrects_all(lams, target_gap(self.penalty, tol))
        self.screened &= not whole
        widest = max(costs.values_per_certificate(self.problem), self.width) if whole else self.width
        retries = Retries(widest, self.patient, widest)
        self.certifier = SmallCertifier(self.problem) if SmallCertifier.suits(self.problem, lams) else None
        # By how much the last window missed each coefficient, and those that it chose if it finished nothing.
        missed, stuck = np.zeros(1), None
        while done < len(lams):
            threads.checkpoint()
            goal = target_gap(self.penalty, tol) if lams[done] else 0.0
            window = lams[done : done + (retries.width if goal and retries.effort < CAREFUL else 1)]
            window = window[self.penalty.runs(window)[0]]
            if stuck is None or retries.effort > QUICK:
                self._approach(window[0], retries.effort > QUICK)
            if stuck is not None and window[0] >= warm_start.latest.lams[-1]:
                window = window[window >= warm_start.latest.lams[-1]]
            if self.screened:
                window = self._sharing_hessian(window)
                if self.kept_gram:
                    window = window[: costs.kept_gram_width(self.problem, warm_start.in_use)]
            elif not whole and window[0] < warm_start.latest.lams[-1]:
                self._interpolate(lams[done:], goal)
            working_set = self._choose(window[-1], missed, stuck)
            solved, proof = self._solve(window, working_set, goal, retries.effort)

            passed = int(np.append(proof.gaps <= goal, False).argmin()) if goal else 0
            violation = screening.violation(
                self.penalty, proof.gradient[passed:], solved.lams[passed:], working_set
            )
            final, kept = retries.assess(proof.gaps, passed, violation, not goal)
            done += final
            warm_start.double |= retries.needs_double or (
                done < len(lams) and self._rounding(solved) > goal / 2
            )
            warm_start.advance(solved[:kept], proof, final, window[0])
            missed, stuck = violation.max(0, initial=0), None if final else working_set
            if final:
                yield solved[:final]

    def _corrects_all(self, lams: Array, goal: float) -> bool:
        """Whether one copy of all the columns costs less than a copy of some for each window."""
        columns = np.arange(self.problem.design.shape[1])
        if not (self.may_correct and len(lams) and self._float32_suffices(lams[0], goal)):
            return False
        if not self._corrector_pays(columns, len(lams)):
            return False
        return costs.corrector_takes_all(self.problem, lams, self.warm_start.gradients[-1][1])

    def _corrector_pays(self, columns: Array, lams: int) -> bool:
        return bool(self.policy.window) or costs.corrector_is_cheaper(self.problem, columns, min(lams, WIDTH))

    def _choose(self, lam: float, missed: Array | float = 0.0, kept: Array | None = None) -> Array:
        if self.screened and lam > 0:
            return screening.choose_working_set(self.problem, self.warm_start, lam, missed, kept)
        return np.ones(self.warm_start.null_gradient.shape, bool)

    def _sharing_hessian(self, lams: Array) -> Array:
        """The first values, as many as can share a Hessian."""
        lams = lams[: self.width]
        return lams[lams * _SPAN >= lams[0]]

    def _approach(self, lam: float, failed: bool) -> None:
        """Solves rough continuation points to a distant value, if a leap `failed` or would be too crowded."""
        warm_start, stride = self.warm_start, _STRIDE
        while (last := warm_start.gradients[-1][0]) >= 2 * lam > 0:
            if not (failed or (self.screened and screening.crowded(self.problem, warm_start, lam))):
                return
            # Ridge's null model is at no finite lam, and hardly changes above the curvature's size.
            stop = max(min(last, 30 * self.penalty.typical_lam) / stride, 1.3 * lam)
            goal = _ROUGH * (warm_start.latest.losses[-1] if failed else 1)
            working_set = self._choose(stop)
            if working_set.all() and self.exact:  # Its Gram matrix would be made twice.
                return
            solved, proof = self._solve(np.array([stop]), working_set, goal, QUICK)
            if not proof.losses[0] <= warm_start.latest.losses[-1] + ASTRAY:
                return
            before = warm_start.in_use
            warm_start.advance(solved, proof, 1, stop)
            # Longer strides, once the support has settled.
            stride = stride * _STRIDE if warm_start.in_use < 1.25 * before and not failed else _STRIDE

    def _interpolate(self, lams: Array, goal: float) -> None:
        """Builds an interpolant for the first of these values, if it would spare enough windows."""
        if self.interpolant and self.interpolant.bottom <= lams[0]:
            return
        self.interpolant = None
        if not (self.penalty.smooth and self.patient and goal and self.width == WIDTH):
            return
        if self.policy.window not in (None, Method.INTERPOLANT):
            return
        lams = first_piece(lams[lams > 0])
        pays = self.policy.window or costs.interpolant_pays(
            self.problem, len(lams), len(self._sharing_hessian(lams))
        )
        if pays and lams[0] > lams[-1] and len(self.penalty.runs(lams)) == 1:
            self.policy.record(Method.INTERPOLANT)
            self.columns, working_set = np.arange(self.problem.design.shape[1]), self._choose(0.0)
            goal /= 5  # Interpolation can multiply the errors of its points.
            self.interpolant = Interpolant(
                lams[0], lams[-1], lambda nodes: self._by_newton(nodes, working_set, goal, QUICK)
            )

    def _float32_suffices(self, lam: float, goal: float) -> bool:
        """Whether float32 passes are fine enough."""
        # Cox's bound on the gap is linear in the gradient's error, so it needs more digits.
        limit = self.penalty.float32_limit * (1 if self.problem.loss.family.rowwise else 100)
        return not self.warm_start.double and goal >= FLOAT32_GAP and lam >= limit

    def _rounding(self, solved: Segment) -> float:
        """The lasso's gap if θ were off by float32's rounding, in the most lightly penalised column."""
        sizes, l1 = np.abs(solved.theta[-1, :, :-1]), self.penalty.l1[solved.columns[:-1]]
        if self.penalty.l1_ratio < 1 or not l1.any():
            return 0.0
        gradient_error = _FLOAT32_ROUNDING * self.penalty.unit * sizes.max()
        return gradient_error * (sizes @ l1).sum() / l1[l1 > 0].min() / self.problem.null_loss

    def _solve(
        self, window: Array, working_set: Array, goal: float, effort: int
    ) -> tuple[Segment, Certificate]:
        """Solutions for the first values of the window, or all of them."""
        columns, theta = np.flatnonzero(working_set.any(0)), np.zeros(0)
        if not np.array_equal(columns, self.columns):
            self.columns, self.block, self.corrector = columns, None, None
        if self.interpolant and window[0] < self.warm_start.latest.lams[-1] and effort == QUICK:
            theta = self.interpolant.at(window)
        elif self.may_correct and effort == QUICK and self._float32_suffices(window[0], goal):
            theta = self._by_corrector(window[window >= self.penalty.float32_limit], goal)
        elif self.exact and effort == QUICK and goal and costs.keeps_gram(self.problem, columns):
            theta = self._by_kept_gram(window, goal)
            columns = self.columns
        if not len(theta):
            self.kept_gram = None
            self.corrector, window = None, self._sharing_hessian(window)
            theta = self._by_newton(window, working_set, goal, effort)
        window = window[: len(theta)]
        if self.certifier and len(window) >= FEWEST_VALUES:
            proof = self.certifier.certify(columns, theta, window)
        else:
            proof = certify(self.problem, columns, theta, window, self.block)
        return Segment(window, columns, theta, proof.gaps, proof.losses), proof

    def _by_corrector(self, window: Array, goal: float) -> Array:
        """θ from the corrector for as many values as it reaches; for none, where it would be slower."""
        problem, warm_start = self.problem, self.warm_start
        if self.corrector is None or not self.corrector.last_lam() > window[0]:
            if not self._corrector_pays(self.columns, len(window)):
                return np.zeros(0)
            self.block = self.corrector = None  # Freed before their successor is made.
            self.corrector = PredictorCorrector(
                problem, self.columns, warm_start.guess(window[:1], self.columns)[0, 0]
            )
        self.policy.record(Method.PREDICTOR_CORRECTOR)
        theta = self.corrector.solve(window, goal * problem.null_loss)
        self.may_correct = len(theta) == len(window)
        return theta[:, None]

    def _by_kept_gram(self, window: Array, goal: float) -> Array:
        """θ from the kept Gram matrix, whose columns become those at hand. They include the working set."""
        design, kept = self.problem.design, self.kept_gram
        self.block = None
        if kept is None:
            self.block = design.take(self.columns, np.float64)
            start = self.warm_start.guess(window[:1], self.columns)[0, 0]
            kept = self.kept_gram = KeptGram(self.problem, self.columns, self.block, start)
        else:
            changed = kept.assign(self.columns)
            self.columns = np.sort(kept.slots)
            self.block = design.take(self.columns, np.float64)
            kept.fill(changed, self.block)
        self.policy.record(Method.KEPT_GRAM)
        return kept.solve(window, gradient_slack(self.penalty, goal))[:, None]

    def _by_newton(self, window: Array, working_set: Array, goal: float, effort: int) -> Array:
        """θ from the Newton loop, whose passes over the rows all the values share."""
        problem, warm_start, columns = self.problem, self.warm_start, self.columns
        single = effort == QUICK and not self.exact and self._float32_suffices(window[-1], goal)
        dtype = np.float32 if single else np.float64
        if self.block is None or self.block.dtype != dtype:
            self.block = None
            self.block = problem.design.take(columns, dtype)
        sub, known = Subproblem.of(problem, self.block, columns, window, working_set), None
        theta = warm_start.guess(window, columns, sub.penalty if effort == QUICK else None) * sub.working_set
        if not problem.loss.family.quadratic:  # A line can lead to rows so wrong that they have no curvature.
            last = warm_start.latest[-1:]
            known = last.on(columns) * sub.working_set, last.losses[0] * problem.null_loss
        goal = {QUICK: goal, DOUBLE: goal / 30, CAREFUL: 0.0}[effort]
        self.policy.record(Method.NEWTON)
        theta = minimise(sub, theta, goal, self.policy, not goal, self.max_rounds, known)
        if window[0] == 0:
            check_not_separated(self.block, sub.loss, theta)
        return theta
