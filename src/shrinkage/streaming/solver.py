"""The streamed `PathSolver`: paths on some sets of training rows at once, which share every pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.interfaces import TOO_LARGE
from shrinkage.devices import Device
from shrinkage.errors import InputError
from shrinkage.io.backends import AT_ONCE, Backend
from shrinkage.path.segment import Segment
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.moments import Moments
from shrinkage.streaming.batched_newton import BatchedNewton
from shrinkage.streaming.first_pass import FirstPass, KeptRows
from shrinkage.streaming.fold_statistics import common_centre, statistics_of
from shrinkage.streaming.from_moments import FromMoments
from shrinkage.streaming.from_passes import FromPasses
from shrinkage.streaming.passes import Passes
from shrinkage.streaming.resident import Reader

# Rows for each column in a subsampled Hessian: its error is then 2/√400 in the worst direction.
_ROWS_PER_COLUMN = 400
# A sample represents a column if it has that column's variance to within this share.
_REPRESENTED = 0.2
# Without classes, the share of rows that are taken to carry curvature.
_CURVED_SHARE = 0.1


class FoldSolver(Protocol):
    """Solves on several sets of training rows. θ has all the columns, and lone results are for the first."""

    def null_models(self) -> list[tuple[Array, float]]:
        """For each set, the intercept-only θ and its held-out error."""

    def null_gradient(self) -> Array: ...

    def solve(self, lams: Array, tol: float) -> list[tuple[Segment, Array]]:
        """For each set, its solutions and their held-out errors."""

    def polish(self, lam: float) -> Segment: ...

    def gradient(self, theta: Array) -> Array: ...

    def hessian(self, theta: Array, chosen: Array, expected: bool) -> Array: ...

    def pearson(self, theta: Array) -> Array: ...


@dataclass(frozen=True)
class Blocks:
    """A source read as blocks of one set of features, and what the first pass found in them."""

    backend: Backend
    reader: Reader
    device: Device | None
    rows: int
    moments: dict[int, Moments]
    kept: KeptRows

    @classmethod
    def of(cls, backend: Backend, reader: Reader, device: Device | None, found: FirstPass) -> "Blocks":
        if not found.finite:
            raise InputError(TOO_LARGE)
        assert found.target
        kept = KeptRows.drawn_from(found.candidates)
        return cls(backend, reader, device, found.target.rows, found.moments, kept)


def bytes_needed(features: int, outputs: int, folds: int) -> float:
    """The memory for square matrices: moments by fold for each chunk in hand, or a few Hessians for each."""
    moments = (features + outputs + 1) ** 2 * (folds * (AT_ONCE + 2) + 4)
    return 8.0 * max(moments, (outputs * (features + 1)) ** 2 * (2 * AT_ONCE + 8))


class StreamedSolver:
    """Trains without each of the folds in `held_out`, where −1 is none. As a `PathSolver` it is the first."""

    def __init__(self, data: Formulation, blocks: Blocks, held_out: list[int]) -> None:
        self.data, self.blocks, self.n_rows, self.blends = data, blocks, blocks.rows, data.blends
        self.centre = common_centre(blocks.moments, data.n_features)
        self.folds = statistics_of(data, blocks.moments, self.centre, held_out)
        self.scaling, self.total_weight = self.folds[0].scaling, self.folds[0].weight
        self.passes = Passes(blocks.backend, blocks.reader, data.family, self.centre)
        self.method = self._method()

    def _method(self) -> FoldSolver:
        blocks, data = self.blocks, self.data
        if data.family.quadratic:
            return FromMoments(self.folds, blocks.moments, self.centre)
        if blocks.device:
            self.passes.keep_on(blocks.device, blocks.rows * (data.n_features + data.outputs + 3))
        weights = {fold: own.weight for fold, own in blocks.moments.items()}
        sparse = self.folds[0].is_sparse
        newton = BatchedNewton(
            self.passes.sums, max(weights) + 1, 1 if sparse else self._hessian_stride(), sparse
        )
        return FromPasses(self.folds, newton, self.passes, weights, blocks.kept)

    def _hessian_stride(self) -> int:
        """One row in how many is enough for a Hessian: above 1 only if a sample represents every column."""
        first, kept = self.folds[0], self.blocks.kept
        variances = np.average((kept.X - first.means) ** 2, axis=0, weights=kept.weights)
        if (np.abs(variances - first.scaling.sd**2) > _REPRESENTED * first.scaling.sd**2).any():
            return 1
        has_classes = self.data.family.has_classes
        rarest = min(first.y_mean.min(), 1 - first.y_mean.max()) if has_classes else _CURVED_SHARE
        effective_rows = self.n_rows * 2 * rarest / np.mean((kept.weights / kept.weights.mean()) ** 2)
        return max(int(effective_rows / (_ROWS_PER_COLUMN * (self.data.n_features + 1))), 1)

    @property
    def null_loss(self) -> float:
        return self.folds[0].null_loss

    @cached_property
    def _all_columns(self) -> Array:
        return np.arange(len(self.scaling.scale))

    def null_gradient(self) -> Array:
        return self.method.null_gradient()

    def solve(self, lams: Array, tol: float) -> Iterator[Segment]:
        yield (
            self.method.polish(lams[0]) if len(lams) == 1 and not tol else self.method.solve(lams, tol)[0][0]
        )

    def polish(self, rough: Segment) -> Segment:
        return self.method.polish(rough.lams[0])

    def rewind(self) -> None:
        """Each solve starts from the nearest known solution, so there is nothing to forget."""

    def gradient(self, solution: Segment) -> Array:
        return self.method.gradient(solution.on(self._all_columns)[0])

    def hessian(self, columns: Array, theta: Array, chosen: Array, expected: bool = False) -> Array:
        return self.method.hessian(self._in_all_columns(columns, theta), chosen, expected)

    def pearson(self, columns: Array, theta: Array) -> Array:
        return self.method.pearson(self._in_all_columns(columns, theta))

    def _in_all_columns(self, columns: Array, theta: Array) -> Array:
        full = np.zeros((len(theta), len(self._all_columns)))
        full[:, columns] = theta
        return full
