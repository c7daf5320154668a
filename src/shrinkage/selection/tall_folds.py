"""Every fold's solution on tall data from one quadratic model of the loss, with a proof of its gap.

At an anchor, a solution on all rows, one pass sums each fold's gradient and Hessian. A fold minimises
the model of its own training rows, which moves each η by some d. With residual r and curvature v at the
anchor, u = r − v·d is a dual point whose product with the columns is the model's gradient, so

    gap = the model's gap + Σ w·[loss(η + d) + u·(η + d) − dual(u)].

Where |loss‴| ≤ loss″ and |d| ≤ 1/4, a row's bracket is at most v·d⁴/5. `FoldModel` takes exactly the few
rows that move further, such as those of a rare level. What is not proved is left to the fold's own path.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.kernels import packing
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.remainder import fourth_powers
from shrinkage.path.segment import Segment, join
from shrinkage.problem.loss import Loss
from shrinkage.selection.fold_model import FoldModel, Sums
from shrinkage.selection.shared_rows import SharedRows
from shrinkage.solvers.gap_estimate import target_gap

# The largest |d| for the bound, and its factor: (e^d − 1 − d)²/(2·(1 − d)·d⁴) is 0.198 there.
_REACH, _REMAINDER = 0.25, 0.2
# Where the bound takes over this share of the gap allowed, the reach is shortened by this factor.
_NEAR_SHARE, _SHORTER = 0.7, 0.5
# The far rows are corrected until they take this share of it.
_FAR_SHARE = 0.2
# Past this share of rows taken exactly a fold's own path costs less, and past this many entries less memory.
_MOST_FAR, _MOST_FAR_ENTRIES = 0.2, 1 << 18
# Passes that bound the remainder, at one anchor.
_MOST_BOUNDS = 5
# Values share an anchor while that should add no more than this share of `tol` to their gaps.
_SHARED = 2e-3
# After this many anchors in a row at which most folds fail, the deeper values are left to the folds' paths.
_MOST_FAILURES = 2
_PIECE_ROWS, _PIECE_ENTRIES = 1 << 16, 1 << 22


@dataclass
class _Piece:
    """Some rows that one fold holds out, as positions in the shared design. `block` is their kept copy."""

    label: int
    rows: Array
    loss: Loss
    block: ColumnBlock | None = None


@dataclass(frozen=True)
class _Anchor:
    """Each piece's w·curvature at the anchor, and the sums over each fold's training rows."""

    curvatures: list[Array]
    sums: list[Sums]


class TallFolds:
    """The `Shortcut` for one output and many rows for each column."""

    def __init__(self, shared: SharedRows, null_losses: Array) -> None:
        self.shared, self.null_losses, self.count = shared, null_losses, len(shared.solvers) - 1
        data, design = shared.solvers[0].data, shared.design
        sample, self.columns = data.everything, np.arange(design.shape[1])
        entries = design.entries(self.columns)
        size = min(_PIECE_ROWS, _PIECE_ENTRIES * design.shape[0] // entries)
        self.keeps_blocks, self.work = 8 * entries <= data.memory_budget / 2, 50.0 * entries
        self.labels = np.flatnonzero([shared.keeps_digits(label + 1) for label in range(self.count)])
        self.solve_work = self.count * len(self.columns) ** 3
        self.reach, self.pieces = _REACH, []
        for label in range(self.count + 1):
            held_out = np.flatnonzero(shared.labels == label)
            for rows in (held_out[run] for run in threads.slices(len(held_out), size) if len(held_out)):
                self.pieces.append(_Piece(label, rows, data.loss(sample.rows[rows], sample.weights[rows])))

    def _block(self, piece: _Piece) -> ColumnBlock:
        block = piece.block or self.shared.design.on(piece.rows).take(self.columns, np.float64)
        piece.block = block if self.keeps_blocks else None
        return block

    def _anchor(self, theta: Array) -> _Anchor:
        at, m = theta @ self.shared.bases[0], len(self.columns)
        gradients, hessians = np.zeros((self.count + 1, m)), np.zeros((self.count + 1, m * m))

        def sums(piece: _Piece) -> tuple[Array, Array, Array]:
            block = self._block(piece)
            found = piece.loss.evaluate(block.dot(at[None, None]))
            curvature = found.curvature.diagonal[0, 0]
            return (
                curvature,
                block.tdot(found.residual)[0, 0],
                block.gram(curvature, np.arange(len(curvature))),
            )

        curvatures = []
        for run in threads.slices(len(self.pieces), max(WIDTH, _PIECE_ENTRIES // m**2)):
            found = threads.each(sums, self.pieces[run], self.work)
            for piece, (curvature, gradient, hessian) in zip(self.pieces[run], found, strict=True):
                curvatures.append(curvature)
                gradients[piece.label] += gradient
                hessians[piece.label] += hessian.ravel()
        # The other folds are added up, since the total less a fold's own could lose every digit.
        others = 1 - np.eye(self.count, self.count + 1)
        pairs = zip(others @ gradients, (others @ hessians).reshape(-1, m, m), strict=True)
        return _Anchor(curvatures, [Sums(at, *pair) for pair in pairs])

    def _near_gaps(self, anchor: _Anchor, models: list[FoldModel]) -> tuple[Array, list[Array]]:
        """Bounds the brackets within reach, as (models, values), and lists each model's rows beyond it."""
        moves = np.array([model.moves for model in models])

        def part(number: int) -> tuple[Array, Array, Array]:
            piece, curvature = self.pieces[number], anchor.curvatures[number]
            block, training = self._block(piece), (self.labels != piece.label)[:, None, None, None]
            B = (moves * training).reshape(-1, 1, len(self.columns))
            sums, beyond, whose = packing.zeros(len(B), 1, np.float64), np.zeros(len(piece.rows), bool), []
            for tile in block.tiles(max(len(B), WIDTH)):
                d = packing.pack(block.dot(B, tile)[:, 0], np.float64)
                fourth_powers(d, curvature[tile], self.reach, beyond[tile], sums)
                # A margin, so that rounding cannot leave a move out of both parts.
                whose.append(
                    (np.abs(d.T[beyond[tile]]) > 0.999 * self.reach).reshape(-1, *moves.shape[:2]).any(2)
                )
            return sums[:, 0], piece.rows[beyond], np.concatenate(whose)

        sums, rows, whose = zip(*threads.each(part, range(len(self.pieces)), self.work), strict=True)
        bounds = (
            _REMAINDER * np.sum(sums, 0).reshape(len(models), -1) / self.shared.shares[self.labels + 1, None]
        )
        far = np.concatenate(rows)
        return bounds, [far[own] for own in np.concatenate(whose).T]

    def _row_gaps(self, anchor: _Anchor, models: list[FoldModel], allowed: Array) -> Array | None:
        """Each model's sum of brackets, with its far rows corrected. None if those are too many."""
        most_far = min(_MOST_FAR * len(self.shared.labels), _MOST_FAR_ENTRIES / len(models[0].lams))
        for passes_left in reversed(range(_MOST_BOUNDS)):
            near, far = self._near_gaps(anchor, models)
            if max(map(len, far)) > most_far:
                break
            if passes_left > 1 and (near.max(1) > _NEAR_SHARE * allowed).any():
                self.reach *= _SHORTER
                continue
            # After the last pass no θ may move, since its bound would no longer hold.
            goals = allowed * (_FAR_SHARE if passes_left else np.inf)
            jobs = list(zip(models, far, goals, strict=True))
            found = threads.each(
                lambda job: FoldModel.far_gaps(*job), jobs, self.solve_work + 1e3 * len(far[0])
            )
            if len(models[0].lams) > 1 and any(model.lost for model in models):
                return None
            if not any(moved for _, moved in found):
                return near + [gaps for gaps, _ in found]
        self.reach = _REACH
        return None

    @np.errstate(all="ignore")  # A fold whose solve runs away gets no finite gap.
    def _solve_folds(self, anchor: _Anchor, whole: Segment, goal: float) -> tuple[Array, Array]:
        """Each fold's θ and gaps for the values of `whole`."""
        start, labels, null_losses = whole.on(self.columns), self.labels, self.null_losses[self.labels]

        def model_of(label: int) -> FoldModel:
            return FoldModel(self.shared, label + 1, anchor.sums[label], whole.lams, start)

        models = threads.each(model_of, labels.tolist(), self.solve_work)
        theta, gaps = np.zeros((self.count, *start.shape)), np.full((self.count, len(start)), np.inf)
        if (of_rows := self._row_gaps(anchor, models, goal * null_losses)) is not None:
            own = [model.own_gaps(null_loss) for model, null_loss in zip(models, null_losses, strict=True)]
            theta[labels], gaps[labels] = (
                [model.theta for model in models],
                (of_rows + own) / null_losses[:, None],
            )
        return theta, np.where(gaps <= goal, gaps, np.inf)

    def _sharing(self, anchor: _Anchor, whole: Segment, tol: float) -> int:
        """How many of these solutions, from the first, are near enough to share its anchor."""
        at, _, H = anchor.sums[0]
        steps = whole.on(self.columns)[:, 0] @ self.shared.bases[0] - at
        remainders = np.vecdot(steps @ H, steps) ** 2 / H[-1, -1]
        near = np.append(remainders[1:] <= _SHARED * tol * self.null_losses[0], False)
        return 1 + int(near.argmin())

    def solve(self, lams: Array, tol: float) -> tuple[list[Segment], list[Segment]]:
        solver = self.shared.solvers[0]
        segments, penalty = list(solver.solve(lams, tol)), solver.scaling.penalty
        whole, goal = join(segments), target_gap(penalty, tol)
        theta, gaps = (
            np.zeros((self.count, len(lams), 1, len(self.columns))),
            np.full((self.count, len(lams)), np.inf),
        )
        penalised = sum(lam > 0 and np.array_equal(penalty.negligible(lam), penalty.free) for lam in lams)
        done, failures, most = 0, 0, WIDTH
        while done < penalised and failures < _MOST_FAILURES and len(self.labels):
            anchor = self._anchor(whole[done : done + 1].on(self.columns)[0, 0])
            run = slice(done, done + self._sharing(anchor, whole[done : min(done + most, penalised)], tol))
            theta[:, run], gaps[:, run] = self._solve_folds(anchor, whole[run], goal)
            if run.stop > done + 1 and not np.isfinite(gaps[self.labels, run]).all():
                most = 1  # From here on, each value gets an anchor of its own.
                continue
            done, failures = run.stop, 0 if np.isfinite(gaps[:, done]).mean() > 0.5 else failures + 1
        unproved = replace(whole, columns=self.columns)
        return segments, [
            replace(unproved, theta=own, gaps=gap) for own, gap in zip(theta, gaps, strict=True)
        ]
