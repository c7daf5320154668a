"""The streamed `Validator`. A fold is scored in the passes that fit it, or in one more for a `Scoring`."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from shrinkage.arrays import Array
from shrinkage.families import Family
from shrinkage.metrics.held_out import mean_and_se
from shrinkage.metrics.scoring import Scoring
from shrinkage.results import HeldOut
from shrinkage.selection.validator import Plan, Stage, held_out_record
from shrinkage.streaming.fold_statistics import ALL_ROWS
from shrinkage.streaming.solver import StreamedSolver

# By `lam` and then by the fold held out: coefficients of the blocks' features, and last the intercept.
FoldModels: TypeAlias = dict[float, dict[int, Array]]


@dataclass(frozen=True)
class _RowScore:
    """A `Scoring` as a function of (y, η) that can be sent to a worker."""

    scoring: Scoring
    family: Family

    def __call__(self, y: Array, eta: Array) -> Array:
        assert self.scoring.per_row
        return self.scoring.per_row(y, self.family.mean(eta))


class StreamedFolds:
    """`solvers` between them train on all rows, first, and without each fold.

    One serves them all, unless each fold has features of its own, such as splines with its own knots.
    """

    def __init__(self, solvers: list[StreamedSolver], plan: Plan) -> None:
        self.solvers, self.solver, self.scoring = solvers, solvers[0], plan.scoring
        data, blocks = self.solver.data, self.solver.blocks
        held_out = [fold.held_out for solver in solvers for fold in solver.folds][1:]
        self.is_sparse = self.solver.folds[0].is_sparse
        self.n_folds = len(held_out)
        self.decomposed = data.smooth and data.family.quadratic and not self.is_sparse
        self.weights = np.array([blocks.moments[fold].weight for fold in held_out])
        self.is_kept = np.isin(blocks.kept.folds, held_out)
        self.grid = plan.grid(self.solver)
        self.models: FoldModels = {}
        self._on_grid: Stage | None = None
        nulls = [solver.method.null_models() for solver in solvers]
        if self.scoring:
            errors = self._scores([[theta[None] for theta, _ in own] for own in nulls])[:, 0]
        else:
            errors = np.array([error for own in nulls for _, error in own][1:])
        self._null_error = mean_and_se(errors, self.weights)

    def null_error(self) -> tuple[float, float]:
        return float(self._null_error[0]), float(self._null_error[1])

    def stage(self, lams: Array, tol: float) -> Stage:
        """The whole automatic grid is solved when its first values are wanted, since they share each pass."""
        at = np.flatnonzero(np.isin(self.grid, lams))
        if len(at) < len(lams) or self.solver.data.family.quadratic or self.is_sparse:
            return self._solve(lams, tol)
        whole = self._on_grid = self._on_grid or self._solve(self.grid, tol)
        errors = whole.mean[at], whole.se[at], whole.fold_errors[:, at]
        return Stage([whole.segments[0][at]], *errors, whole.gaps[at], whole.predictions[at])

    def _solve(self, lams: Array, tol: float) -> Stage:
        solved = [solver.method.solve(lams, tol) for solver in self.solvers]
        thetas = [[path.theta for path, _ in own] for own in solved]
        (whole, _), *folds = (pair for own in solved for pair in own)
        errors = self._scores(thetas) if self.scoring else np.array([own for _, own in folds])
        gaps = np.max([path.gaps for path, _ in folds], axis=0)
        for solver, own in zip(self.solvers, thetas, strict=True):
            self._keep_models(solver, lams, own)
        return Stage([whole], *mean_and_se(errors, self.weights), errors, gaps, self._predictions(thetas))

    def _keep_models(self, solver: StreamedSolver, lams: Array, thetas: list[Array]) -> None:
        for fold, theta in zip(solver.folds, thetas, strict=True):
            B = fold.to_predictor(theta)
            B[..., -1] -= B[..., :-1] @ solver.centre
            for lam, model in zip(lams.tolist(), B, strict=True):
                self.models.setdefault(lam, {})[fold.held_out] = model

    def held_out(self, predictions: Array) -> HeldOut:
        family, kept = self.solver.data.family, self.solver.blocks.kept.only(self.is_kept)
        y, predictions = kept.y.T + kept.removed_offset, predictions + kept.removed_offset
        record = held_out_record(family, kept.positions, y, kept.weights, predictions)
        return replace(record, offset=kept.offset if kept.offset.any() else None)

    def _scores(self, thetas: list[list[Array]]) -> Array:
        """(folds, models): each fold's `scoring`, from a θ for each solver and each of its folds."""
        assert self.scoring
        family, totals = self.solver.data.family, []
        for solver, own in zip(self.solvers, thetas, strict=True):
            pairs = zip(solver.folds, own, strict=True)
            if models := {
                fold.held_out: fold.to_predictor(theta) for fold, theta in pairs if fold.held_out != ALL_ROWS
            }:
                totals.append(solver.passes.totals(_RowScore(self.scoring, family), models))
        return np.concatenate(totals).sum(2) / self.weights[:, None]

    def _predictions(self, thetas: list[list[Array]]) -> Array:
        """(lams, outputs, kept rows), each by the fold that held it out."""
        eta = np.zeros((*thetas[0][0].shape[:2], len(self.is_kept)))
        for solver, own in zip(self.solvers, thetas, strict=True):
            kept = solver.blocks.kept
            for fold, theta in zip(solver.folds, own, strict=True):
                B, rows = fold.to_predictor(theta), kept.folds == fold.held_out
                X, coefs = kept.X[rows], B[..., :-1]
                if self.is_sparse:  # Centring would make X dense.
                    shifted = (coefs[:, 0] @ X.T)[:, None] - (coefs @ solver.centre)[..., None]
                else:
                    shifted = coefs @ (X - solver.centre).T
                eta[..., rows] = shifted + B[..., -1:] + kept.offset[rows]
        with np.errstate(over="ignore"):
            return self.solver.data.family.mean(eta[..., self.is_kept])
