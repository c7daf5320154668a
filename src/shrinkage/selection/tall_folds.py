"""The solutions on tall data, for all rows and for each fold, from one quadratic model with a proof.

At an anchor near the solution on all rows, one pass sums each fold's gradient and Hessian. A fold minimises
the model of its own training rows, which moves each η by some d. With residual r and curvature v at the
anchor, u = r − v·d is a dual point whose product with the columns is the model's gradient, so

    gap = the model's gap + Σ w·[loss(η + d) + u·(η + d) − dual(u)].

Where |loss‴| ≤ loss″ and |d| ≤ 1/4, a row's bracket is at most v·d⁴/5. `FoldModel` takes exactly the few
rows that move further, such as those of a rare level. What is not proved is left to the fold's own path.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.dense import DenseDesign
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.kernels import packing
from shrinkage.kernels.lanes import WIDTH
from shrinkage.kernels.remainder import fourth_powers
from shrinkage.path.segment import Segment
from shrinkage.problem.loss import Loss, total
from shrinkage.selection.fold_model import FoldModel, Sums
from shrinkage.selection.shared_rows import SharedRows
from shrinkage.solvers.gap_estimate import target_gap

# The largest |d| for the bound, and its factor: (e^d − 1 − d)²/(2·(1 − d)·d⁴) is 0.198 there.
_REACH, _REMAINDER = 0.25, 0.2
# Where the bound takes over this share of the gap allowed, the reach is shortened by this factor.
_NEAR_SHARE, _SHORTER = 0.7, 0.5
# The far rows are corrected until they take this share of it.
_FAR_SHARE = 0.2
# The lasso's path on all rows is reported, and so should be within tol/100: this share of that again.
_PATH_SHARE = 0.05
# Past this share of rows taken exactly a fold's own path costs less, and past this many entries less memory.
_MOST_FAR, _MOST_FAR_ENTRIES = 0.2, 1 << 18
# Passes that bound the remainder, at one anchor.
_MOST_BOUNDS = 5
# Values share an anchor while that should add no more than this share of `tol` to their gaps.
_SHARED = 2e-3
# Values that fail together are tried one at a time. Once a lone one fails, anchors come this much nearer.
_NEARER = 1e-3
# Newton steps that may be taken to bring an anchor that near to the solution on all rows.
_MOST_STEPS = 5
# After this many anchors in a row at which most folds fail, the deeper values are left to the folds' paths.
_MOST_FAILURES = 2
# A piece of a fold's rows is long beside the cost of its calls, and short enough to give every core one.
_PIECE_ROWS, _PIECE_ENTRIES = 1 << 17, 1 << 21
# Entries of the pieces' Hessians that are held at once.
_HESSIAN_ENTRIES = 1 << 22
# Bytes that a piece's copy takes for each entry, if dense; and if sparse, by rows and by columns.
_DENSE_BYTES, _SPARSE_BYTES = 8, 24


@dataclass
class _Piece:
    """Some rows that one fold holds out, as positions in the shared design. `block` is their kept copy."""

    label: int
    rows: Array
    loss: Loss
    block: ColumnBlock | None = None


@dataclass(frozen=True)
class _Anchor:
    """Each piece's w·curvature at the anchor, and the sums over each solver's training rows."""

    curvatures: list[Array]
    sums: list[Sums]


class TallFolds:
    """The `Shortcut` for one output and many rows for each column."""

    def __init__(self, shared: SharedRows, null_losses: Array) -> None:
        self.shared, self.null_losses, self.count = shared, null_losses, len(shared.solvers) - 1
        data, design = shared.solvers[0].data, shared.design
        sample, self.columns = data.everything, np.arange(design.shape[1])
        if isinstance(design, DenseDesign):
            design = design.matrix.compressed().design(design.rows, design.centre, design.scale)
        self.design, entries = design, design.matrix.entries + design.shape[0]
        size = min(_PIECE_ROWS, _PIECE_ENTRIES * design.matrix.shape[0] // entries)
        copy = entries * (_DENSE_BYTES if design.dense or design.matrix.coded else _SPARSE_BYTES)
        self.keeps_blocks, self.work = copy <= data.memory_budget / 2, 50.0 * entries
        # The solvers that get a model. The first, on all rows, always does.
        self.numbers = np.flatnonzero([shared.keeps_digits(number) for number in range(self.count + 1)])
        self.models = [FoldModel(shared, number) for number in self.numbers.tolist()]
        self.solve_work = self.count * len(self.columns) ** 3
        self.reach = _REACH

        def pieces(label: int) -> list[_Piece]:
            held_out = np.flatnonzero(shared.labels == label)
            runs = [held_out[run] for run in threads.slices(len(held_out), size) if len(held_out)]
            return [_Piece(label, at, data.loss(sample.rows[at], sample.weights[at])) for at in runs]

        self.pieces = [
            piece for own in threads.each(pieces, range(self.count + 1), self.work) for piece in own
        ]
        whole = shared.solvers[0]
        whole.null_gradient()  # Raises if the free columns separate the rows.
        self.solved = {np.inf: whole.intercept_only().on(self.columns)[0, 0]}
        self.anchor = self._anchor(self.solved[np.inf])

    def _block(self, piece: _Piece) -> ColumnBlock:
        block = piece.block or self.design.on(piece.rows).take(self.columns, np.float64)
        piece.block = block if self.keeps_blocks else None
        return block

    def _anchor(self, theta: Array) -> _Anchor:
        at, m = theta @ self.shared.bases[0], len(self.columns)
        gradients, hessians = np.zeros((self.count + 1, m)), np.zeros((self.count + 1, m, m))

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
        for run in threads.slices(len(self.pieces), max(WIDTH, _HESSIAN_ENTRIES // m**2)):
            found = threads.each(sums, self.pieces[run], self.work)
            for piece, (curvature, gradient, hessian) in zip(self.pieces[run], found, strict=True):
                curvatures.append(curvature)
                gradients[piece.label] += gradient
                hessians[piece.label] += hessian
        # The other folds are added up, since the total less a fold's own could lose every digit.
        others = 1 - np.eye(self.count + 1, k=-1)
        pairs = zip(others @ gradients, np.tensordot(others, hessians, 1), strict=True)
        return _Anchor(curvatures, [Sums(at, *pair) for pair in pairs])

    def _near_gaps(self) -> tuple[Array, list[Array]]:
        """Bounds the brackets within reach, as (models, values), and lists each model's rows beyond it."""
        moves = np.array([np.where(model.lost, 0, model.moves) for model in self.models])

        def part(number: int) -> tuple[Array, Array, Array]:
            piece, curvature = self.pieces[number], self.anchor.curvatures[number]
            block, training = self._block(piece), (self.numbers != piece.label + 1)[:, None, None, None]
            B = (moves * training).reshape(-1, 1, len(self.columns))
            sums, beyond, whose = packing.zeros(len(B), 1, np.float64), np.zeros(len(piece.rows), bool), []
            moves_of = block.product_with(B)
            for tile in block.tiles(max(len(B), WIDTH)):
                d = packing.pack(moves_of(tile)[:, 0], np.float64)
                fourth_powers()(d, curvature[tile], self.reach, beyond[tile], sums)
                # A margin, so that rounding cannot leave a move out of both parts.
                far = np.abs(d.T[beyond[tile]]) > 0.999 * self.reach
                whose.append(far.reshape(-1, *moves.shape[:2]).any(2))
            return sums[:, 0], piece.rows[beyond], np.concatenate(whose)

        sums, rows, whose = zip(*threads.each(part, range(len(self.pieces)), self.work), strict=True)
        bounds = _REMAINDER * np.sum(sums, 0).reshape(len(moves), -1) / self.shared.shares[self.numbers, None]
        far = np.concatenate(rows)
        return bounds, [far[own] for own in np.concatenate(whose).T]

    def _far_gaps(self, far: list[Array], goals: Array) -> tuple[Array, bool]:
        """Each model's brackets of its far rows, corrected to within its goal; and whether any θ moved."""
        jobs = list(zip(self.models, far, goals, strict=True))
        gaps, moved = zip(
            *threads.each(lambda job: FoldModel.far_gaps(*job), jobs, self.solve_work), strict=True
        )
        return np.array(gaps), any(moved)

    def _row_gaps(self, allowed: Array) -> Array | None:
        """Each model's sum of brackets, with its far rows corrected. None if those are too many."""
        models, values = self.models, len(self.models[0].lams)
        most_far = min(_MOST_FAR * len(self.shared.labels), _MOST_FAR_ENTRIES / values)
        goals = allowed * _FAR_SHARE
        if models[0].penalty.l1_ratio == 1:
            goals[0] *= _PATH_SHARE
        # The last anchor's far rows come first, so that the first bound is likely to be the last.
        self._far_gaps([np.zeros(0, np.intp)] * len(models), goals / 2)
        for passes_left in reversed(range(_MOST_BOUNDS)):
            if values > 1 and any(model.lost for model in models):
                return None
            near, far = self._near_gaps()
            if max(map(len, far)) > most_far:
                break
            if passes_left > 1 and (near.max(1) > _NEAR_SHARE * allowed).any():
                self.reach *= _SHORTER
                continue
            # After the last pass no θ may move, since its bound would no longer hold.
            gaps, moved = self._far_gaps(far, goals if passes_left else goals * np.inf)
            if not moved:
                return near + gaps
        self.reach = _REACH
        return None

    def _approach(self, lams: Array, tol: float, nearness: float) -> Array:
        """Moves the anchor near the first value's solution. Returns θ for those that can share it."""
        nearest = min(self.solved, key=lambda known: abs(np.log(known / lams[0])))
        theta = np.tile(self.solved[nearest], (len(lams), 1, 1))
        if nearest != next(reversed(self.solved)):
            self.anchor = self._anchor(theta[0, 0])
        for _ in range(_MOST_STEPS):
            model, H = self.models[0], self.anchor.sums[0].hessian
            model.start(self.anchor.sums[0], lams, theta)
            theta, steps = model.theta, model.moves[:, 0]
            remainders = np.vecdot(steps @ H, steps) ** 2 / H[-1, -1]
            near = np.append(remainders <= nearness * tol * self.null_losses[0], False)
            if near[0]:
                return theta[: near.argmin()]
            if not remainders[0] < self.null_losses[0]:
                break
            self.anchor = self._anchor(theta[0, 0])
        # Newton's method needs a shorter step here, which the path's own solver finds.
        theta = next(self.shared.solvers[0].solve(lams[:1], tol)).on(self.columns)
        self.anchor = self._anchor(theta[0, 0])
        return theta

    def _solve_all(self, lams: Array, start: Array, goal: float) -> tuple[Array, Array]:
        """θ and the gaps at this anchor, for each of `numbers`."""
        models, null_losses = self.models, self.null_losses[self.numbers]
        jobs = [
            (model, self.anchor.sums[at], lams, start) for model, at in zip(models, self.numbers, strict=True)
        ]
        threads.each(lambda job: FoldModel.start(*job), jobs, self.solve_work)
        of_rows = self._row_gaps(goal * null_losses)
        own = np.array(
            [model.own_gaps(null_loss) for model, null_loss in zip(models, null_losses, strict=True)]
        )
        gaps = (own + (np.inf if of_rows is None else of_rows)) / null_losses[:, None]
        return np.array([model.theta for model in models]), np.where(gaps <= goal, gaps, np.inf)

    def _losses(self, theta: Array) -> Array:
        """The loss on all rows, over the null loss."""
        B = (theta[:, 0] @ self.shared.bases[0])[:, None]

        def part(piece: _Piece) -> Array:
            block = self._block(piece)
            tiles, eta_of = block.tiles(max(len(B), WIDTH)), block.product_with(B)
            return total([piece.loss.on(tile).evaluate(eta_of(tile), False).value for tile in tiles])

        saturated = self.shared.solvers[0].problem.loss.saturated
        return (total(threads.each(part, self.pieces, self.work)) - saturated) / self.null_losses[0]

    @np.errstate(all="ignore")  # A model whose solve runs away gets no finite gap.
    def solve(self, lams: Array, tol: float) -> list[Segment]:
        penalty, numbers = self.models[0].penalty, self.numbers
        goal, shape = target_gap(penalty, tol), (self.count + 1, len(lams))
        theta, gaps = np.zeros((*shape, 1, len(self.columns))), np.full(shape, np.inf)
        penalised = sum(np.array_equal(penalty.negligible(lam), penalty.free) for lam in lams)
        done, failures, most, nearness = 0, 0, WIDTH, _SHARED
        while done < penalised and failures < _MOST_FAILURES:
            if any(model.corrected for model in self.models):
                most = 1
            start = self._approach(lams[done : min(done + most, penalised)], tol, nearness)
            run = slice(done, done + len(start))
            theta[numbers, run], gaps[numbers, run] = self._solve_all(lams[run], start, goal)
            if not np.isfinite(gaps[numbers, run]).all() and (len(start) > 1 or nearness == _SHARED):
                most, gaps[:, run] = 1, np.inf  # The first is tried again: alone, or else at a nearer anchor.
                if len(start) == 1:
                    nearness *= _NEARER
                continue
            self.solved |= dict(zip(lams[run], start[:, 0], strict=True))
            most_are_proved = np.isfinite(gaps[:, run.start]).mean() > 0.5
            done, failures = run.stop, 0 if most_are_proved else failures + 1
        losses = np.full(shape, np.nan)  # No one asks for a fold's training loss.
        losses[0] = self._losses(theta[0])
        for piece in self.pieces:  # What comes between the stages may copy X too.
            piece.block = None
        return [
            Segment(lams, self.columns, *parts, solvers=("anchors",))
            for parts in zip(theta, gaps, losses, strict=True)
        ]
