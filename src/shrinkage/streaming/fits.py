"""A path, a cross-validated path or one exact model, from passes over blocks."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from shrinkage.arrays import Array
from shrinkage.devices import Device
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.io.backends import AT_ONCE, Backend, Cluster
from shrinkage.path.collect import collect
from shrinkage.path.grid import DEEP, SHALLOW, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.segment import Segment
from shrinkage.results import CrossValidation, HeldOut, Path
from shrinkage.selection import curve
from shrinkage.selection.k_fold import mean_and_se
from shrinkage.streaming.block import Request, Sums, evaluate
from shrinkage.streaming.glm import FromPasses
from shrinkage.streaming.least_squares import FromMoments
from shrinkage.streaming.newton import Newton
from shrinkage.streaming.resident import Reader, Resident, kept_on
from shrinkage.streaming.samples import Outline, Share, common_centre, shares_of
from shrinkage.streaming.summary import KeptRows, Summary, weight_of

# Rows for each column in a subsampled Hessian: its error is then 2/√400 in the worst direction.
_ROWS_PER_COLUMN = 400


def bytes_needed(features: int, outputs: int, folds: int) -> float:
    """For the square matrices: moments by fold for each chunk in hand, or a few Hessians for each."""
    moments = (features + outputs + 1) ** 2 * (folds * (AT_ONCE + 2) + 4)
    return 8.0 * max(moments, (outputs * (features + 1)) ** 2 * (2 * AT_ONCE + 8))


@dataclass(frozen=True)
class _Evaluation:
    reader: Reader
    family: Family
    centre: Array
    requests: list[Request]

    def __call__(self, chunk: Any, start: int) -> list[Sums] | None:
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(chunk, Resident):
                return evaluate(chunk.tiles, chunk.device, self.family, self.requests)
            parts = [
                evaluate(partial(block.tiles, self.centre), block.device, self.family, self.requests)
                for block in self.reader(chunk, start)
            ]
        return reduce(_added, parts) if parts else None


@np.errstate(over="ignore", invalid="ignore")
def _added(first: list[Sums], second: list[Sums]) -> list[Sums]:
    return [a + b for a, b in zip(first, second, strict=True)]


class StreamedFit:
    """`summary` is the first pass. Every solve also holds out each of `folds` in turn."""

    def __init__(
        self,
        data: Outline,
        summary: Summary,
        backend: Backend,
        reader: Reader,
        folds: list[int],
        device: Device | None,
    ) -> None:
        moments = summary.moments
        if not summary.finite:
            raise InputError("X or y has values too large to square (over 1e150). Divide them by a constant.")
        if folds and len(moments) < 2:
            raise InputError(
                "All rows are in one fold, so none can be held out. Use other folds, or give lam a number."
            )
        self.data, self.rows, self.kept = data, summary.rows, KeptRows.winners(summary.candidates)
        self.centre = centre = common_centre(moments, data.n_features)
        self.shares = shares_of(data, moments, centre, folds)
        self.weights = {fold: weight_of(moments[fold]) for fold in folds}
        # The grid and the path ask nothing of a `InMemorySolver` that a `Share` lacks.
        self.whole = cast(InMemorySolver, self.shares[0])

        def read(requests: list[Request]) -> list[Sums]:
            return backend.run(_Evaluation(reader, data.family, centre, requests), _added) or []

        self.solver: FromMoments | FromPasses
        if data.family.quadratic:
            self.solver = FromMoments(self.shares, moments, centre)
        else:
            entries = self.rows * (data.n_features + len(data.y) + 3)
            if device and device.can_keep(entries) and not isinstance(backend, Cluster):
                backend = kept_on(device, backend, reader, centre)
            offset_mean = float(np.average(self.kept.offset, weights=self.kept.weights))
            newton = Newton(read, max(moments) + 1, self._stride())
            self.solver = FromPasses(self.shares, newton, self.weights, offset_mean)

    def _stride(self) -> int:
        """Above 1 only if the kept rows show that a sample represents every column."""
        whole, kept = self.shares[0], self.kept
        variances = np.average((kept.X - whole.means) ** 2, axis=0, weights=kept.weights)
        if (np.abs(variances - whole.scaling.sd**2) > 0.2 * whole.scaling.sd**2).any():
            return 1
        rarest = min(whole.y_mean.min(), 1 - whole.y_mean.max()) if self.data.family.has_classes else 0.1
        telling = self.rows * 2 * rarest / np.mean((kept.weights / kept.weights.mean()) ** 2)
        return max(int(telling / (_ROWS_PER_COLUMN * (self.data.n_features + 1))), 1)

    def path(self, lams: Array | None, tol: float) -> Path:
        if lams is None:
            lams = automatic_grid(self.whole, DEEP if self.rows > self.data.n_features else SHALLOW)
        return collect(self.whole, [self.solver.solve(lams, tol)[0][0]], len(lams))

    def exact(self, lam: float) -> Path:
        return collect(self.whole, [self.solver.polish(np.array([lam]))], 1)

    def cross_validation(self, given: Array | None, tol: float) -> CrossValidation:
        """The whole automatic grid goes at once, since stopping early would save no pass."""
        weights = np.array(list(self.weights.values()))
        null_mean, null_se = map(float, mean_and_se(self.solver.null_errors()[1:], weights))
        lams = grid = automatic_grid(self.whole, DEEP) if given is None else given
        segments, errors, gaps, predictions, wanted = [], np.zeros((len(weights), 0)), [], [], tol
        while len(lams):
            (whole, _), *folds = self.solver.solve(lams, wanted)
            segments.append(whole)
            errors = np.hstack([errors, [own for _, own in folds]])
            gaps.append(np.max([path.gaps for path, _ in folds], axis=0))
            predictions.append(self._predictions([path for path, _ in folds]))
            mean, se = mean_and_se(errors, weights)
            tried = np.concatenate([segment.lams for segment in segments])
            so_far = curve.Tried(tried, mean, se, null_mean, whole[-1:], self.rows)
            lams = curve.next_stage(self.whole, grid, so_far) if given is None else lams[:0]
            wanted = tol * np.clip(10 * mean.min() / max(null_mean, 1e-300), 1e-7, 1)
        path, held_out = (
            collect(self.whole, segments, len(mean)),
            self._held_out(np.concatenate(predictions)),
        )
        name = self.data.family.error_name
        return CrossValidation(
            mean, se, name, null_mean, null_se, len(weights), errors, np.concatenate(gaps), path, held_out
        )

    def _predictions(self, paths: list[Segment]) -> Array:
        """(lams, outputs, kept rows), each by the fold that held it out."""
        eta = np.zeros((*paths[0].theta.shape[:2], len(self.kept.folds)))
        for share, path in zip(self.shares[1:], paths, strict=True):
            own = self.kept.folds == share.held_out
            eta[..., own] = self._eta(share, path.theta, self.kept.X[own])
        with np.errstate(over="ignore"):
            return self.data.family.mean(eta + self.kept.offset)

    def _eta(self, share: Share, theta: Array, X: Array) -> Array:
        B = share.to_blocks(theta) * share.scaling.y_scale
        return B[..., :-1] @ (X - self.centre).T + B[..., -1:] + share.scaling.y_centre[:, None]

    def _held_out(self, predictions: Array) -> HeldOut:
        own = np.isin(self.kept.folds, list(self.weights))
        kept, predictions = self.kept.only(own), predictions[..., own]
        if kept.y.shape[1] > 1:
            return HeldOut(kept.positions, kept.y.argmax(1), kept.weights, predictions.transpose(0, 2, 1))
        # Least squares was given y less its offset.
        y = kept.y[:, 0] + kept.offset * self.data.family.quadratic
        return HeldOut(kept.positions, y, kept.weights, predictions[:, 0])
