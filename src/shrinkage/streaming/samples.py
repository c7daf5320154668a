"""The sets of training rows, all of them and each fold's, as their moments describe them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.moments import Moments, Quadratic
from shrinkage.problem.scaling import Scaling
from shrinkage.streaming.summary import merge_moments, weight_of


@dataclass(frozen=True, kw_only=True)
class Outline(Data):
    """`Data` with no rows and no matrix. `filled_with` is the value that stands for each of `fills`."""

    fill_values: Array = field(default_factory=lambda: np.zeros(0))

    @property
    def filled_with(self) -> Array:
        return self.fill_values


@dataclass
class Share:
    """One set of training rows. It stands for a `InMemorySolver` where a grid is made or a path collected.

    Attributes:
        held_out: The fold that it leaves out, or −1.
        basis: Sparse; B = θ·basis turns this sample's θ into coefficients of the blocks' columns,
            (x − centre, 1), whose missing values are filled alike for every sample.
        means: Each column's, over the rows that have a value in it.
        gradient: Minus the loss's gradient where only the free columns are fitted.
        quadratic: The least-squares problem; None for other families.
    """

    data: Outline
    held_out: int
    weight: float
    scaling: Scaling
    basis: Any
    means: Array
    y_mean: Array
    quadratic: Quadratic | None
    gradient: Array = field(default_factory=lambda: np.zeros(0))
    null_loss: float = 0.5
    _parts: dict[tuple[bytes, bytes], Array] = field(default_factory=dict)

    blends = (1.0,)

    def null_gradient(self) -> Array:
        return self.quadratic.null_gradient()[None] if self.quadratic else self.gradient

    @cached_property
    def _transposed(self) -> Any:
        return self.basis.T

    def to_blocks(self, theta: Array) -> Array:
        return _along_last(self._transposed, theta)

    def from_blocks(self, sums: Array) -> Array:
        """A sum of multiples of the blocks' columns, as a mean of multiples of this sample's."""
        return _along_last(self.basis, sums) / self.weight

    def part(self, ours: Array, blocks: Array) -> Array:
        """Of `basis`, from a mask of this sample's columns and a list of the blocks'."""
        key = ours.tobytes(), blocks.tobytes()
        if key not in self._parts:
            self._parts[key] = self.basis[np.flatnonzero(ours)][:, blocks].toarray()
        return self._parts[key]

    def hessian(self, sums: Array, basis: Any = None) -> Array:
        """The same for products of two columns, with the outputs side by side. `basis` is a `part`."""
        basis = self.basis if basis is None else basis
        (size, width), outputs = basis.shape, len(self.y_mean)
        for _ in range(2):
            sums = (
                _along_last(basis, sums.reshape(len(sums), outputs, width))
                .reshape(len(sums), outputs * size)
                .T
            )
        return np.ascontiguousarray(sums) / self.weight


def _along_last(matrix: Any, vectors: Array) -> Array:
    return (matrix @ vectors.reshape(-1, vectors.shape[-1]).T).T.reshape(*vectors.shape[:-1], -1)


def common_centre(moments: dict[int, Moments], p: int) -> Array:
    """The folds' median, so that an outlier in one fold costs the others no digits."""
    return np.median([own.mean_and_variance()[0][:p] for own in moments.values()], axis=0)


def needed_folds(data: Outline, moments: dict[int, Moments]) -> list[int]:
    """Those that hold every row of a class, or every count above 0."""
    if data.family.quadratic:
        return []
    folds = sorted(moments)
    means = np.array([_y_mean(data, moments[fold]) for fold in folds])
    present = np.hstack([means > 0, means < 1]) if data.family.name == "binomial" else means > 0
    return np.array(folds)[present[:, present.sum(0) == 1].any(1)].tolist()


def _y_mean(data: Outline, moments: Moments) -> Array:
    return np.delete(moments.mean_and_variance()[0][data.n_features :], -2)


def shares_of(data: Outline, moments: dict[int, Moments], centre: Array, folds: list[int]) -> list[Share]:
    """All rows first, and then the training rows of each of `folds`."""

    def share(held_out: int) -> Share:
        training = merge_moments(own for fold, own in moments.items() if fold != held_out)
        return _share(data, training, held_out, centre)

    return threads.each(share, [-1, *folds], 10 * (len(moments) * len(centre)) ** 2)


def _share(data: Outline, moments: Moments, held_out: int, centre: Array) -> Share:
    p, mean, y_mean = data.n_features, moments.mean_and_variance()[0], _y_mean(data, moments)
    if data.family.name == "binomial" and not 0 < y_mean[0] < 1:
        raise InputError("One class has so little weight that it is lost in rounding. Check the weights.")
    if not (data.family.quadratic or data.family.has_classes or y_mean[0] > 0):
        raise InputError("The target is zero in every row, so its log mean is not finite. Check the target.")
    used = np.r_[:p, -2, -1]
    quadratic = Quadratic.of(
        data, Moments(moments.products[np.ix_(used, used)], moments.origin[used]), _no_rows
    )
    assert quadratic is not None
    scaling, (filled, indicators) = quadratic.scaling, data.fills.T
    constants = np.append(centre - scaling.centre[:p], 0)
    constants[filled] += quadratic.moves * centre[indicators]
    columns = np.arange(p + 1)
    rows = np.concatenate([columns, columns, filled])
    entries = np.concatenate([np.ones(p + 1), constants, quadratic.moves]) * scaling.scale[rows]
    basis = sp.csr_array((entries, (rows, np.concatenate([columns, np.full(p + 1, p), indicators]))))
    basis.eliminate_zeros()
    mean[filled] += quadratic.moves * mean[indicators]
    return Share(
        data,
        held_out,
        weight_of(moments),
        scaling,
        basis,
        mean[:p],
        y_mean,
        quadratic if data.family.quadratic else None,
    )


def _no_rows() -> Sample:
    """Moments about their own mean have lost no digits, so `Quadratic.of` has no need of the rows."""
    raise InputError("X or y has values too small or too large to square. Multiply them by a constant.")
