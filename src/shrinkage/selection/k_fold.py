"""Held-out error from each fold's path: by a shortcut that the folds share, or each on its own thread."""

from functools import cached_property
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.metrics.held_out import mean_and_se
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.problem.data import Data
from shrinkage.problem.moments import Quadratic
from shrinkage.results import HeldOut
from shrinkage.selection.fold_fit import FoldFit, path_of
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold
from shrinkage.selection.joint_folds import JointFolds
from shrinkage.selection.shared_rows import SharedRows, Shortcut, fold_labels
from shrinkage.selection.small_folds import SmallFolds, suit_small_folds
from shrinkage.selection.tall_folds import TallFolds
from shrinkage.selection.validator import Plan, Stage, held_out_rows, rows_to_keep
from shrinkage.solvers.policy import Method, anchors_pay, choose_route, joint_fits

# Bytes that a fold's fit holds: for each entry of a square matrix that it decomposes, for each entry of its
# float32 copy of X, and for each row and column of each output in a window of values.
_SQUARE_BYTES, _COPY_BYTES, _WINDOW_BYTES = 32, 4, 400
# The same for each row of each output, where it solves nothing.
_UNSOLVED_BYTES = 40
# Operations for one value of one fold, in passes; and those of a sparse entry or a row, in dense entries.
_PASSES, _SPARSE_ENTRY, _ROW = 20, 10, 10
# Folds that hold no lock repay a thread at this many times less work.
_WITHOUT_LOCK = 5
# Paused folds keep their rows, weights and y while those take no more than this share of the budget.
_PAUSED_SHARE = 0.1
# The bytes that those take for each row, and for each row of each output.
_PAUSED_ROW_BYTES, _PAUSED_OUTPUT_BYTES = 16, 32


def _most_at_once(data: Data, route: Method) -> int:
    """How many folds may be fitted at once within the memory budget: two at least, if their copies fit."""
    matrix, (n, p), budget = data.matrix, data.matrix.shape, data.memory_budget
    if route is not Method.WORKING_SET:
        return max(2, int(budget / (_SQUARE_BYTES * min(n, p) ** 2)))
    copy = (_COPY_BYTES * matrix.entries if matrix.dense else matrix.nbytes) * (n > p)
    least = 1 if matrix.dense and 2 * copy > 1.1 * budget else 2
    return max(least, int(budget / (copy + _WINDOW_BYTES * len(data.y) * (n + p))))


class KFold:
    """The `Validator` for rows in memory. `FoldFit` scores each fold."""

    def __init__(self, data: Data, folds: list[Fold], plan: Plan) -> None:
        route, keep = choose_route(data, plan.n_lams(data), len(folds) + 1), rows_to_keep(data, plan)
        self.data, self.n_folds = data, len(folds)
        self.decomposed = data.smooth and route is not Method.WORKING_SET
        moments = FoldMoments(data, folds) if route is Method.MOMENTS and not data.relearnt else None
        quadratic = Quadratic.of(data, moments.total, lambda: data.everything) if moments else None
        self.solver = InMemorySolver(data, lambda: data.everything, route, quadratic)
        self.fits = [
            FoldFit(data, self.solver, folds, number, moments, keep, plan.scoring)
            for number in range(len(folds))
        ]
        kept = np.concatenate([fit.kept for fit in self.fits])
        order, places = np.argsort(kept, kind="stable"), np.empty(len(kept), np.intp)
        self.kept, places[order] = kept[order], np.arange(len(kept))
        # Where each fold's kept rows are among them all.
        self.places = np.split(places, np.cumsum([len(fit.kept) for fit in self.fits])[:-1])
        self.weights = np.array([data.weights[fold.test].sum() for fold in folds])
        self.progress, self.fits_done, self.fits_planned = plan.progress, 0, 0

        matrix, (n, p) = data.matrix, data.matrix.shape
        one_pass = len(data.y) * (matrix.entries * (1 if matrix.dense else _SPARSE_ENTRY) + _ROW * n)
        self.work = _PASSES * (p * p if moments else one_pass)
        self.most = _most_at_once(data, route)
        # The same, for folds that need only be scaled or scored.
        unsolved = _UNSOLVED_BYTES * n * len(data.y) + matrix.nbytes * bool(len(data.fills))
        self.most_unsolved = max(self.most, int(data.memory_budget / 2 / unsolved))
        paused = len(folds) * n * (_PAUSED_ROW_BYTES + _PAUSED_OUTPUT_BYTES * len(data.y))
        has_room = paused <= _PAUSED_SHARE * data.memory_budget
        self.keeps_rows = has_room and route is Method.WORKING_SET and not len(data.fills)

    def _release(self, fit: FoldFit) -> None:
        if not self.keeps_rows:
            fit.release_rows()

    @property
    def _may_share(self) -> bool:
        """Whether the folds have the same columns and penalty factors, and any solver may take them."""
        data, whole = self.data, self.solver
        plain = whole.route is Method.WORKING_SET and whole.blends == (1.0,)
        return plain and not (data.relearnt or data.force or data.max_rounds)

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        data, whole = self.data, self.solver
        if not self._may_share:
            return None
        joint = (
            data.family.coupled and data.smooth and data.factors.all() and joint_fits(data, self.n_folds + 1)
        )
        if not (joint or (data.family.self_concordant and anchors_pay(whole.problem, self.n_folds))):
            return None
        if (labels := fold_labels(data, [fit.fold for fit in self.fits])) is None:
            return None

        def opened(fit: FoldFit | None) -> tuple[InMemorySolver, Segment, float]:
            solver = fit.solver() if fit else whole
            null = solver.intercept_only(), solver.null_loss
            if fit:
                self._release(fit)
            return solver, *null

        found = threads.each(opened, [None, *self.fits], self.work, self.most_unsolved)
        solvers, nulls, null_losses = zip(*found, strict=True)
        shared = SharedRows.of(list(solvers), labels)
        if joint:
            return JointFolds(
                shared, list(nulls), np.array(null_losses), lambda number: self._release(self.fits[number])
            )
        return TallFolds(shared, np.array(null_losses))

    @cached_property
    def _small(self) -> SmallFolds | None:
        suited = self._may_share and suit_small_folds(self.solver, self.fits)
        return SmallFolds(self.solver, self.fits) if suited else None

    def stage(self, lams: Array, tol: float) -> Stage:
        solver = self.solver
        shape = len(lams) * len(solver.blends), len(self.kept), len(solver.data.y)
        predictions = np.empty(shape).swapaxes(0, 1)
        self.fits_planned += len(self.fits) + 1
        # An exact or unpenalised fit is left to each fold's solver, which also looks for separation.
        shortcut = self._shortcut if tol and lams[-1] > 0 else None
        whole, *known = shortcut.solve(lams, tol) if shortcut else [None] * (1 + len(self.fits))
        small = None if shortcut else self._small

        def score(fit: FoldFit | None) -> Any:
            result: Any
            if fit and small:
                result = small.fit_and_score(fit, lams, tol, predictions, self.places[fit.number])
                self._release(fit)
            elif fit:
                result = fit.fit_and_score(lams, tol, predictions, self.places[fit.number], known[fit.number])
                self._release(fit)
            else:
                # A dense lasso's own path is cheap, and its gaps can be checked from the residuals alone.
                own_path = solver.data.matrix.dense and not solver.data.smooth
                result = list(path_of(solver, lams, tol, None if own_path else whole))
            self.fits_done += 1
            if self.progress:
                self.progress(self.fits_done, self.fits_planned)
            return result

        proved = all(own is not None and np.isfinite(own.gaps).all() for own in known)
        most = self.most_unsolved if proved else self.most
        work = self.work * len(lams) * (_WITHOUT_LOCK if small else 1)
        segments, *scores = threads.each(score, [None, *self.fits], work, most)
        errors, gaps = np.array(scores).swapaxes(0, 1)
        mean, se = mean_and_se(errors, self.weights)
        return Stage(segments, mean, se, errors, gaps.max(0), predictions.transpose(1, 2, 0))

    def null_error(self) -> tuple[float, float]:
        mean, se = mean_and_se(np.array([fit.null_error for fit in self.fits]), self.weights)
        return float(mean), float(se)

    def held_out(self, predictions: Array) -> HeldOut:
        return held_out_rows(self.data, self.kept, predictions)
