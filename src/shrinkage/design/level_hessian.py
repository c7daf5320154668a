"""Σ w·zzᵀ of a coded block as a sparse matrix, for categories with too many levels for a dense one.

It is of the plain indicators, neither centred nor scaled, followed by the numbers and a column of ones.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array
from shrinkage.design.coded import CodedBlock
from shrinkage.design.codes import Codes
from shrinkage.kernels.histograms import sparse_pairs
from shrinkage.kernels.level_sweep import SparseHessian, explained_squares

# A column is a parent of a category whose levels explain this share of its sum of squares.
_EXPLAINED = 0.5


def most_entries(starts: Array, rows: int, numbers: int) -> int:
    """A limit on the entries of the sparse Hessian of categories whose slots have these `starts`."""
    sizes = np.diff(starts)
    pairs = np.minimum(np.outer(sizes, sizes), rows)
    return int(pairs.sum() - pairs.trace() + 2 * (numbers + 1) * (starts[-1] + numbers + 1))


def as_sparse_array(H: SparseHessian) -> Any:
    starts = np.append(H.offsets[:, 0], len(H.values)).astype(np.int32)
    return sp.csr_array((H.values, H.columns.view(np.int32), starts), shape=(len(H.offsets),) * 2)


@dataclass(frozen=True)
class LevelHessian:
    """The Hessian, and how its columns stand to the block's.

    Attributes:
        parents: Sorted rows of (category, a column that its levels nearly add up to).
        positions: Of its columns in the block, whose own are (these·scale − shift), but for the last.
    """

    H: SparseHessian
    diagonal: Array
    parents: Array
    positions: Array
    scale: Array
    shift: Array
    width: int
    has_intercept: bool
    # So that NumPy leaves `array @ hessian` to this class.
    __array_ufunc__ = None

    def __len__(self) -> int:
        return self.width

    @cached_property
    def _off_diagonal(self) -> Any:
        return as_sparse_array(self.H)

    def own(self, theta: Array) -> Array:
        """From coefficients of the block's columns, (problems, columns), to those of the Hessian's."""
        chosen = theta.take(self.positions, 1)
        own = chosen * self.scale
        own[:, -1] = own[:, -1] * self.has_intercept - chosen @ self.shift
        return own

    def __rmatmul__(self, theta: Array) -> Array:
        """θ times the Hessian of the block's own columns."""
        own, out = self.own(theta), np.zeros(theta.shape)
        product = (self._off_diagonal @ own.T).T + own * self.diagonal
        out[:, self.positions] = product * self.scale - product[:, -1:] * self.shift
        out[:, -1] *= self.has_intercept
        return out

    def __getitem__(self, at: Any) -> Array:
        """Some of its rows, or the part that `np.ix_` chooses, in the block's columns and written out."""
        rows, columns = map(np.ravel, at) if isinstance(at, tuple) else (at, np.arange(self.width))
        place, (scale, shift) = np.zeros(self.width, np.intp), np.zeros((2, self.width))
        place[self.positions], scale[self.positions] = np.arange(len(self.positions)), self.scale
        scale[-1], shift[self.positions] = self.has_intercept, self.shift
        own = self._off_diagonal + sp.diags_array(self.diagonal)
        sums = own[[len(self.positions) - 1]].toarray()[0]
        cross = sums[place] * scale - sums[-1] / 2 * shift
        part = own[place[rows]][:, place[columns]].toarray() * scale[rows, None] * scale[columns]
        return part - np.outer(cross[rows], shift[columns]) - np.outer(shift[rows], cross[columns])

    @classmethod
    def of_sums(cls, sums: Any, categories: Array, basis: Any, centre: Array, scale: Array) -> "LevelHessian":
        """From sparse products of some shared columns, of which the indicators are plain and the last is 1.

        Args:
            categories: The number of each feature's category, rising, or −1 for a number.
            basis: Sparse; each column of the result as a sum of the shared ones.
            centre: Of the result's columns, ending with the intercept's. So is `scale`.
        """
        levels, numbers = np.flatnonzero((categories >= 0) & (scale[:-1] > 0)), np.flatnonzero(categories < 0)
        plain = sp.eye_array(len(scale), format="csr")
        to_own = sp.vstack([plain[levels], basis[numbers], plain[[len(scale) - 1]]], format="csr")
        own = to_own @ sums @ to_own.T.tocsr()
        diagonal, size = own.diagonal(), own.shape[0]
        own = (own - sp.diags_array(diagonal)).tocsc()  # Sorts the entries, and equals its transpose.
        starts = np.append(np.searchsorted(categories[levels], np.arange(categories.max() + 2)), size)
        firsts = np.arange(size) * size
        entries = np.repeat(firsts, np.diff(own.indptr)) + own.indices
        offsets = np.searchsorted(entries, firsts[:, None] + starts)
        H = SparseHessian(starts, offsets, own.indices.astype(np.uint32), own.data)
        return cls._of_parts(
            H, diagonal, levels, np.append(numbers, -1), scale, scale * centre, bool(scale[-1])
        )

    @classmethod
    def of(cls, block: CodedBlock, weights: Array) -> "LevelHessian":
        weights, varies = weights.astype(np.float64), block.scale[block.indicators] != 0
        slots, levels = block.slots[varies], block.indicators[varies]
        border = _border(block, weights, slots)
        H = among_levels(block.codes, slots, weights, len(border))
        # The levels' own weights are their products with the column of ones.
        diagonal = np.append(border[-1, : len(slots)], border[:, len(slots) :].diagonal())
        np.fill_diagonal(border[:, len(slots) :], 0)
        _add_border(H, border)
        return cls._of_parts(H, diagonal, levels, block.others, block.scale, block.shift, bool(block.one))

    @classmethod
    def _of_parts(
        cls,
        H: SparseHessian,
        diagonal: Array,
        levels: Array,
        others: Array,
        scale: Array,
        shift: Array,
        has_intercept: bool,
    ) -> "LevelHessian":
        """`levels` and `others` are positions in the block, and `scale` and `shift` span all its columns."""
        # A level whose rows have no curvature would otherwise leap without limit.
        diagonal = np.maximum(diagonal, 1e-15 * diagonal.max())
        return cls(
            H,
            diagonal,
            _parents(H, diagonal),
            np.append(levels, others),
            np.append(scale[levels], np.ones(len(others))),
            np.append(shift[levels], np.zeros(len(others))),
            len(scale),
            has_intercept,
        )


def _border(block: CodedBlock, weights: Array, slots: Array) -> Array:
    """The Hessian's last rows, those of the numbers and the ones."""
    by_slot, among_numbers = block.with_numbers(block.codes, weights, np.arange(len(weights)))
    by_slot = np.vstack([by_slot, block.codes.histograms(weights[None])])
    corner = np.pad(among_numbers, (0, 1))
    corner[-1] = corner[:, -1] = by_slot[:, : block.codes.starts[1]].sum(1)
    return np.hstack([by_slot.take(slots, 1), corner])


def among_levels(codes: Codes, slots: Array, weights: Array, border: int) -> SparseHessian:
    """The Hessian of these slots' levels, with room for so many more rows and columns."""
    levels, size, n = len(slots), len(slots) + border, len(weights)
    place_of = np.full(codes.slots, levels, np.uint32)
    place_of[slots] = np.arange(levels)
    places = np.array([place_of[codes.starts[c] :].take(own) for c, own in enumerate(codes.codes)])
    starts, most = np.searchsorted(slots, codes.starts), most_entries(codes.starts, n, border - 1)
    offsets = np.empty((size, len(starts) + 1), np.intp)
    columns, values = np.empty(most, np.uint32), np.empty(most)
    scratch = np.empty(levels + 2, np.intp), np.empty(n, np.uint32), np.zeros(levels + 1)
    used = sparse_pairs(places, weights, starts, border, scratch, offsets, columns, values)
    starts, end = np.append(starts, size), used + border * size
    offsets[levels:] = np.arange(used, end, size)[:, None] + starts
    return SparseHessian(starts, offsets, columns[:end], values[:end])


def _add_border(H: SparseHessian, border: Array) -> None:
    count, size = border.shape
    levels = size - count
    gaps = H.offsets[:levels, -2] + np.arange(count)[:, None]
    H.columns[gaps], H.values[gaps] = np.arange(levels, size)[:, None], border[:, :levels]
    H.columns[-border.size :], H.values[-border.size :] = np.tile(np.arange(size), count), border.ravel()


def _parents(H: SparseHessian, diagonal: Array) -> Array:
    explained = np.empty((len(diagonal), len(H.starts) - 2))
    explained_squares(H, diagonal, explained)
    is_parent = explained > _EXPLAINED * diagonal[:, None]
    # Of two categories that determine each other, the one with fewer levels has the parents.
    sizes = np.diff(H.starts)
    is_parent &= np.repeat(np.append(sizes[:-1], 0), sizes)[:, None] <= sizes[:-1]
    return np.ascontiguousarray(np.argwhere(is_parent.T))
