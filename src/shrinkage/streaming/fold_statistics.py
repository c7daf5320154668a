"""What the moments say of each set of training rows: all of them, and those without one fold."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.design.level_hessian import LevelHessian
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.moments import Moments, Quadratic
from shrinkage.problem.scaling import Scaling
from shrinkage.selection.predictions import UnseenLevels, fold_basis, unseen_levels
from shrinkage.streaming.block_moments import merge_moments
from shrinkage.streaming.sparse_sums import SparseMoments

# In place of the fold that is held out, where none is.
ALL_ROWS = -1


@dataclass(frozen=True, kw_only=True)
class StreamedFormulation(Formulation):
    """A formulation that is told what stands for the missing values, having no matrix to look in."""

    fill_values: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def filled_with(self) -> Array:
        return self.fill_values


@dataclass
class FoldStatistics:
    """One set of training rows: its scaling, and how its θ acts on the blocks.

    Attributes:
        held_out: The fold that it leaves out, or ALL_ROWS.
        basis: Sparse; B = θ·basis turns this sample's θ into coefficients of the blocks' columns,
            (x − centre, 1), whose missing values are filled alike for every sample.
        means: Each column's, over the rows that have a value in it.
        y_squares: Each output's mean square, in the solvers' units.
        quadratic: The least-squares problem; None for other families.
        categories: Those of `SparseMoments`, if its Hessians are sparse.
        unseen: In that case, the levels that it lacks. `basis` leaves them out, or it would be dense.
    """

    data: Formulation
    held_out: int
    weight: float
    scaling: Scaling
    basis: Any
    means: Array
    y_mean: Array
    y_squares: Array
    quadratic: Quadratic | None = None
    categories: Array | None = None
    unseen: list[UnseenLevels] = field(default_factory=list)
    null_loss: float = 0.5
    _parts: dict[tuple[bytes, bytes], Array] = field(default_factory=dict)

    @property
    def is_sparse(self) -> bool:
        return self.categories is not None

    @cached_property
    def _transposed(self) -> Any:
        return self.basis.T

    def to_blocks(self, theta: Array) -> Array:
        B, columns = _along_last(self._transposed, theta), np.arange(theta.shape[-1])
        for category in self.unseen:
            B[..., category.unseen] = category.average_effect(self.scaling, columns, theta)[..., None]
        return B

    def to_predictor(self, theta: Array) -> Array:
        """B for which B·(x − centre, 1) is η in the user's units, but for the offset."""
        B = self.to_blocks(theta) * self.scaling.y_scale
        B[..., -1] += self.scaling.y_centre
        return B

    def from_blocks(self, sums: Array) -> Array:
        """A sum of residuals times the blocks' columns, as minus the gradient of this sample's mean loss."""
        return _along_last(self.basis, sums) / self.weight

    def part(self, ours: Array, blocks: Array) -> Array:
        """The part of `basis` for a mask of this sample's columns and a list of the blocks'."""
        key = ours.tobytes(), blocks.tobytes()
        if key not in self._parts:
            self._parts[key] = self.basis[np.flatnonzero(ours)][:, blocks].toarray()
        return self._parts[key]

    def hessian(self, sums: DenseOrSparse, basis: Any = None) -> Any:
        """Sums of products of the blocks' columns as this sample's mean Hessian. `basis` may be a `part`.

        Sparse sums give a `LevelHessian`.
        """
        if sp.issparse(sums):
            assert self.categories is not None
            centre, scale = self.scaling.centre, self.scaling.scale
            return LevelHessian.of_sums(sums / self.weight, self.categories, self.basis, centre, scale)
        basis = self.basis if basis is None else basis
        (size, width), outputs = basis.shape, len(self.y_mean)
        for _ in range(2):  # From the right, and then from the left.
            by_output = sums.reshape(len(sums), outputs, width)
            sums = _along_last(basis, by_output).reshape(len(sums), outputs * size).T
        return np.ascontiguousarray(sums) / self.weight


def _along_last(matrix: Any, vectors: Array) -> Array:
    return (matrix @ vectors.reshape(-1, vectors.shape[-1]).T).T.reshape(*vectors.shape[:-1], -1)


def common_centre(moments: dict[int, Moments], p: int) -> Array:
    """The folds' median, so that an outlier in one fold costs the others no digits."""
    centre = np.median([own.mean_and_variance()[0][:p] for own in moments.values()], axis=0)
    centre[next(iter(moments.values())).indicators] = 0
    return centre


def needed_folds(data: Formulation, moments: dict[int, Moments]) -> list[int]:
    """The folds that hold every row of a class, or every count above 0."""
    if data.family.target is Target.REAL:
        return []
    folds = sorted(moments)
    means = np.array([moments[fold].mean_and_variance()[0][-data.outputs :] for fold in folds])
    two_classes = data.family.has_classes and data.outputs == 1
    present = np.hstack([means > 0, means < 1]) if two_classes else means > 0
    return np.array(folds)[present[:, present.sum(0) == 1].any(1)].tolist()


def statistics_of(
    data: Formulation, moments: dict[int, Moments], centre: Array, held_out: list[int]
) -> list[FoldStatistics]:
    """The training rows without each of these folds, or ALL_ROWS."""

    def without(fold: int) -> FoldStatistics:
        training = merge_moments(own for other, own in moments.items() if other != fold)
        return _statistics(data, training, fold, centre)

    return threads.each(without, held_out, 10 * (len(moments) * len(centre)) ** 2)


def _statistics(data: Formulation, moments: Moments, held_out: int, centre: Array) -> FoldStatistics:
    p, (mean, variance) = data.n_features, moments.mean_and_variance()
    y_mean, y_variance = mean[p + 1 :], variance[p + 1 :]
    if data.family.has_classes and data.outputs == 1 and not 0 < y_mean[0] < 1:
        raise InputError("One class has so little weight that it is lost in rounding. Check the weights.")
    moves, filled_mean, filled_variance = moments.filled(data, mean, variance)
    scaling, sparse = moments.scaling(data, filled_mean, filled_variance), isinstance(moments, SparseMoments)
    shared = replace(data, rules=replace(data.rules, categories=())) if sparse else data
    found = FoldStatistics(
        data=data,
        held_out=held_out,
        weight=moments.weight,
        scaling=scaling,
        basis=fold_basis(shared, scaling, moves, centre),
        means=filled_mean[:p],
        y_mean=y_mean,
        y_squares=(y_variance + (y_mean - scaling.y_centre) ** 2) / (scaling.y_scale or np.inf) ** 2,
    )
    if isinstance(moments, SparseMoments):
        found.categories, found.unseen = moments.categories, unseen_levels(data.rules, scaling)
        if data.family.quadratic:
            about_origin = replace(found, basis=fold_basis(shared, scaling, moves, moments.origin[:p]))
            found.quadratic = _sparse_quadratic(about_origin, moments, moves)
    elif data.family.quadratic:
        found.quadratic = Quadratic.from_moments(data, moments, mean, variance)
    return found


def _sparse_quadratic(fold: FoldStatistics, moments: SparseMoments, moves: Array) -> Quadratic:
    """The least-squares problem. The fold's `basis` must be for columns about the moments' origin."""
    scaling, of_x = fold.scaling, slice(moments.one + 1)
    with_y = moments.products[[moments.one + 1]].toarray()[0]
    with_y += (moments.origin[-1] - scaling.y_centre) * moments.sums
    c = fold.from_blocks(with_y[of_x]) / (scaling.y_scale or np.inf)
    c[-1] = 0
    return Quadratic(fold.hessian(moments.products[of_x, of_x]), c, scaling, moves)
