"""The path on one set of training rows in memory. Working sets finish whatever a shortcut cannot certify."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import Matrix
from shrinkage.families import Curvature
from shrinkage.path.canonical import canonical
from shrinkage.path.levels import LevelPath
from shrinkage.path.relax import Relaxer
from shrinkage.path.segment import Segment, join
from shrinkage.path.sparse_path import EXACT_GAP
from shrinkage.path.warm_start import WarmStart, null_start
from shrinkage.path.working_set import WorkingSetSolver
from shrinkage.penalties import Structure
from shrinkage.problem.certificate import certify
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.moments import Moments, Quadratic
from shrinkage.problem.objective import Problem, hessian
from shrinkage.problem.scaling import Scaling
from shrinkage.solvers import qr
from shrinkage.solvers.gap_estimate import target_gap
from shrinkage.solvers.least_squares import least_squares_path
from shrinkage.solvers.policy import MOST_GRAM, Method, Policy, choose_route, level_path_pays, sparse_solver
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.solvers.row_space import RowSpace

# A gap below this is rounding.
_LEAST_TOL = 1e-11
# The gap to which float32 passes bring a lone solution before the exact ones take over.
_ROUGH = 1e-4
# A sparse Gram matrix is kept between stages if the memory budget has room for this many.
_KEPT_AT_ONCE = 25
# The memory budget's bytes for each coefficient that is brought back from the row space at once.
_EXPANDED_BYTES = 250
# A solution by QR has more digits, and is taken if its gap is within this, even where that is the larger.
_QR_GAP = 1e-7


class InMemorySolver:
    """Solves the path on one sample of the rows.

    `sample` is a function because least squares can do without the rows, which cost time to list.
    `route` is one of `policy.ROUTES`.
    """

    def __init__(
        self, data: Data, sample: Callable[[], Sample], route: Method, quadratic: Quadratic | None = None
    ) -> None:
        if data.adapt:
            data, quadratic = replace(data, rules=replace(data.rules, rebuild=None)).learnt_on(sample()), None
        self.data, self._sample, self.route, self.blends = data, sample, route, data.blends
        self.warm_start: WarmStart | None = None
        self.policy = Policy(data.force)
        if route is Method.MOMENTS:
            self.quadratic = quadratic or Quadratic.of(data, Moments.of_sample(data, sample()), sample)
            assert self.quadratic is not None
            self.scaling, self.moves = self.quadratic.scaling, self.quadratic.moves
            return
        self.quadratic, rows, weights = None, self.sample.rows, self.sample.weights
        with np.errstate(all="ignore"):
            mean, variance = data.matrix.column_moments(rows, weights)
            y = data.y.take(rows, 1)
            y_mean = y[:, 0] + (y - y[:, :1]) @ weights
            y_variance = np.square(y - y_mean[:, None]) @ weights
        data.matrix.check_finite(np.concatenate([variance, y_variance]))
        self.moves = data.fill_moves(mean)
        if self.matrix is not data.matrix:
            mean, variance = self.matrix.column_moments(rows, weights)
        self.scaling = Scaling.learn(data, mean, variance, y_mean, y_variance)

    @classmethod
    def on_all_rows(cls, data: Data, n_lams: int = 1, route: Method | None = None) -> "InMemorySolver":
        """A solver by this route, or else by the cheapest for about this many values."""
        return cls(data, lambda: data.everything, route or choose_route(data, n_lams))

    @threads.lazy
    def sample(self) -> Sample:
        return self._sample()

    @threads.lazy
    def matrix(self) -> Matrix:
        """The matrix, with missing values filled from these rows alone."""
        data = self.data
        whole = len(self.moves) == 0 or np.array_equal(self.sample.weights, data.everything.weights)
        return data.matrix if whole else data.matrix.refilled(data.fills, self.moves)

    @threads.lazy
    def problem(self) -> Problem:
        return Problem.on(self.data, self.matrix, self.sample, self.scaling)

    def release_rows(self) -> None:
        """Frees all that is as long as the rows. The next solve goes on from the same warm start."""
        for name in ("sample", "matrix", "problem", "_row_space", "ridge"):
            self.__dict__.pop(name, None)
        if "_level_path" in vars(self) and self._level_path.nbytes > self.data.memory_budget / _KEPT_AT_ONCE:
            del self._level_path

    def _working_set_solver(self) -> WorkingSetSolver:
        self.warm_start = self.warm_start or null_start(self.problem)
        return WorkingSetSolver(
            self.problem, self.warm_start, self.policy, self.data.memory_budget / 3, self.data.max_rounds
        )

    def null_gradient(self) -> Array:
        """Minus the gradient, (outputs, columns), where only the free columns are fitted."""
        if self.quadratic and (self.data.bounds is None or not self.scaling.penalty.free[:-1].any()):
            return np.atleast_2d(self.quadratic.null_gradient())
        return self._working_set_solver().warm_start.null_gradient

    @property
    def null_loss(self) -> float:
        """The intercept-only model's mean loss, in the solvers' units."""
        return 0.5 if self.quadratic else self.problem.null_loss

    @property
    def n_rows(self) -> int:
        return len(self.sample.rows)

    @property
    def total_weight(self) -> float:
        return float(self.data.weights.sum())

    def rewind(self) -> None:
        self.warm_start = None

    def gradient(self, solution: Segment) -> Array:
        if quadratic := self.quadratic:
            return quadratic.c - solution.on(np.arange(len(quadratic.G)))[0] @ quadratic.G
        design = self.problem.design
        found = self.problem.loss.evaluate(design.dot(solution.theta, solution.columns), False)
        return design.tdot(found.residual)[0]

    def curvature(self, columns: Array, theta: Array, expected: bool = False) -> Curvature:
        """The rows' curvature at θ, or the `expected` one, which has y at its mean."""
        loss, eta = self.problem.loss, self.problem.design.dot(theta[None], columns)
        if expected and loss.family.rowwise:
            loss = replace(loss, y=loss.family.mean(eta if loss.offset is None else eta + loss.offset)[0])
        return loss.evaluate(eta).curvature

    def hessian(self, columns: Array, theta: Array, active: Array, expected: bool = False) -> Array:
        if self.quadratic:
            return self.quadratic.hessian(active)
        problem = self.problem
        used = np.append(np.flatnonzero(active[:, :-1].any(0)), active.shape[1] - 1)
        block = problem.design.take(used, np.float64)
        curvature = self.curvature(columns, theta, expected)
        if len(theta) == 1 or self.data.family.coupled:
            return hessian(block, curvature, active[:, used], np.arange(self.n_rows))
        rows = np.arange(self.n_rows)
        return block_diag(*(hessian(block, curvature, own[None, used], rows) for own in active))

    def pearson(self, columns: Array, theta: Array) -> Array:
        loss, eta = self.problem.loss, self.problem.design.dot(theta[None], columns)
        eta = eta if loss.offset is None else eta + loss.offset
        return loss.family.pearson(loss.y, eta)[0] @ loss.weights

    def intercept_only(self) -> Segment:
        theta = np.zeros((1, len(self.data.y), 1))
        theta[0, :, 0] = 0 if self.quadratic else self.problem.null_intercepts
        return Segment(np.zeros(1), np.array([self.data.matrix.shape[1]]), theta, np.zeros(1), np.ones(1))

    def solve(self, lams: Array, tol: float) -> Iterator[Segment]:
        """Solutions for decreasing `lams`, each once for each blend. A `tol` of 0 asks for exact ones."""
        segments = (each.found_by(self.policy.ran) for each in self._penalised(lams, tol))
        if self.blends == (1.0,):
            return segments
        relaxer = Relaxer(
            lambda: self.problem, self.quadratic, len(self.sample.rows), self.data.bounds is not None
        )
        # Equally good solutions can have different features, and so different refits.
        return (
            relaxer.blend(canonical(self.data, self.scaling, each), self.blends, tol) for each in segments
        )

    @threads.lazy
    def _explainable_share(self) -> float:
        loss = self.problem.loss
        return loss.family.explainable_share(loss.y, loss.weights)

    def _penalised(self, lams: Array, tol: float) -> Iterator[Segment]:
        if tol and not self.quadratic:
            tol = max(tol * self._explainable_share, min(tol, _LEAST_TOL))
        if penalised := np.count_nonzero(lams):
            yield from self._certified(lams[:penalised], tol)
        if unpenalised := len(lams) - penalised:
            yield next(self._certified(lams[-1:], 0.0))[np.zeros(unpenalised, int)]

    def polish(self, rough: Segment, tol: float = 0.0) -> Segment:
        """The solution at one `lam` from a rough one: exact, or within `tol`."""
        if self.route is Method.WORKING_SET:
            self.resume_from(rough)
        return next(self.solve(rough.lams, tol))

    def exact(self, lam: float) -> Segment:
        """The exact solution at one `lam`."""
        lams = np.array([lam])
        by_newton = self.route is Method.WORKING_SET and lam > 0 and not self.data.max_rounds
        # The sparse solvers need no start, and have no quicker passes to make one with. Nor have codes.
        if by_newton and not (self.data.matrix.coded or sparse_solver(self.problem, lams, self.policy)):
            next(self.solve(lams, _ROUGH))
        return next(self.solve(lams, 0.0))

    def resume_from(self, rough: Segment) -> None:
        """Has the working-set solver go on from this solution."""
        warm_start = self._working_set_solver().warm_start
        gradient = certify(self.problem, rough.columns, rough.theta, rough.lams).gradient[0]
        warm_start.latest, warm_start.gradients = rough, [(rough.lams[0], gradient)]

    def _certified(self, lams: Array, tol: float) -> Iterator[Segment]:
        if self.quadratic:
            self.policy.record(Method.MOMENTS)
            shortcut = self._by_moments(self.quadratic, lams, tol)
        elif self.route is Method.ROW_SPACE and lams[-1] > 0:
            self.policy.record(Method.ROW_SPACE)
            shortcut = self._by_row_space(lams, tol)
        elif self._by_levels(lams[-1]):
            self.policy.record(Method.LEVELS)
            shortcut = self._level_path.solve(lams, target_gap(self.scaling.penalty, tol))
        else:
            self.policy.record(Method.WORKING_SET)
            for segment in self._working_set_solver().run(lams, tol):
                yield segment if tol else self._by_rows_if_needed(segment)
            return
        goal = max(target_gap(self.scaling.penalty, tol), _LEAST_TOL)
        for segment in shortcut:
            if tol and (segment.gaps <= goal).all():
                yield segment
                continue
            parts = [segment[i : i + 1] for i in range(len(segment.lams))]
            for i in np.flatnonzero(~(segment.gaps <= goal)):
                self.policy.record(Method.WORKING_SET)
                self.resume_from(parts[i])
                parts[i] = next(self._working_set_solver().run(parts[i].lams, tol))
            yield join(parts) if tol else self._by_rows_if_needed(parts[0])

    @property
    def decomposed(self) -> Problem:
        """The problem that `ridge` solves."""
        return self.problem if self.quadratic else self._row_space.reduced

    @threads.lazy
    def ridge(self) -> tuple[RidgeSolver, Array]:
        """The solver, and the one row of C to give it."""
        if self.quadratic:
            return RidgeSolver(self.quadratic.G, self.scaling.penalty.l2), np.atleast_2d(self.quadratic.c)
        reduced = self.decomposed
        (n, m), weights = reduced.design.shape, reduced.loss.weights
        block = reduced.design.take(np.arange(m), np.float64)
        solver = RidgeSolver(block.gram(weights, np.arange(n)), reduced.penalty.l2)
        return solver, block.tdot(reduced.loss.y * weights)

    def _by_moments(self, quadratic: Quadratic, lams: Array, tol: float) -> Iterator[Segment]:
        penalty, columns = self.scaling.penalty, np.arange(len(quadratic.G))
        if penalty.smooth and lams[-1] > 0:
            theta = RidgeSolver.solve_each(*self.ridge, lams)
        else:
            theta = least_squares_path(quadratic.G, np.atleast_2d(quadratic.c), penalty, lams, tol)
        for run in penalty.runs(lams):
            yield Segment(lams[run], columns, theta[run], *quadratic.certify(theta[run], lams[run]))

    def _by_levels(self, lam: float) -> bool:
        """Whether a sparse Gram matrix serves down to this value."""
        pays = not self.policy.forced and level_path_pays(self.data)
        return pays and lam > 0 and not self.scaling.penalty.negligible(lam)[:-1].any()

    @threads.lazy
    def _level_path(self) -> LevelPath:
        return LevelPath(self.problem, self.scaling)

    @threads.lazy
    def _row_space(self) -> RowSpace:
        return RowSpace(self.problem)

    def _by_row_space(self, lams: Array, tol: float) -> Iterator[Segment]:
        space, problem = self._row_space, self.problem
        reduced, m = space.reduced, problem.design.shape[1]
        if problem.loss.family.quadratic:
            solutions = RidgeSolver.solve_each(*self.ridge, lams)
        else:
            segments = WorkingSetSolver(reduced, null_start(reduced), self.policy, np.inf).run(lams, tol / 2)
            solutions = np.concatenate([segment.theta for segment in segments])
        columns = np.arange(m)
        at_once = int(self.data.memory_budget / (_EXPANDED_BYTES * m * solutions.shape[1]))
        for run in threads.slices(len(lams), at_once):
            theta = space.expand(solutions[run])
            if lams[run][-1] > space.least_lam:
                proof = certify(reduced, np.arange(solutions.shape[2]), solutions[run], lams[run])
            else:
                proof = certify(problem, columns, theta, lams[run])
            yield Segment(lams[run], columns, theta, proof.gaps, proof.losses)

    def _by_rows_if_needed(self, one: Segment) -> Segment:
        """An exact least-squares solution again, by QR, if its Gram matrix is too ill-conditioned."""
        lam, penalty = one.lams[0], self.scaling.penalty
        if (
            not self.data.family.quadratic
            or len(self.data.y) > 1
            or penalty.structure is not Structure.ELASTIC_NET
        ):
            return one
        # Rare words that always come together make any Gram matrix singular, and the sparse solvers use none.
        if (
            not self.quadratic
            and one.gaps[0] <= EXACT_GAP
            and sparse_solver(self.problem, one.lams, self.policy)
        ):
            return one
        unpenalised = (lam * penalty.l1 == 0) & (self.scaling.scale > 0)
        unpenalised[one.support()] = True
        columns = np.flatnonzero(unpenalised)
        features = columns[:-1]
        if len(columns) > MOST_GRAM or (self.route is Method.ROW_SPACE and lam > 0) or self._by_levels(lam):
            return one
        if self.quadratic:
            G = self.quadratic.G[np.ix_(features, features)]
        else:
            rows = np.arange(len(self.sample.rows))
            G = self.problem.design.take(columns, np.float64).gram(self.sample.weights, rows)[:-1, :-1]
        if not qr.ill_conditioned(G + np.diag(lam * penalty.l2[features])):
            return one
        problem, signs = self.problem, np.sign(one.on(columns)[0, 0])
        block = problem.design.take(columns, np.float64)
        theta = qr.solve_by_rows(block, problem.loss, penalty.take(columns), lam, signs)
        if (theta * signs * lam * penalty.l1[columns] < 0).any():
            return one
        proof = certify(problem, columns, theta[None, None], one.lams)
        better = Segment(one.lams, columns, theta[None, None], proof.gaps, proof.losses)
        return better if better.gaps[0] <= max(one.gaps[0], _QR_GAP) else one
