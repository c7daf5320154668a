"""What the grid, the choice of `lam` and the builder of a model ask of either engine's solver."""

from collections.abc import Iterator
from typing import Protocol

from shrinkage.arrays import Array
from shrinkage.path.segment import Segment
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.scaling import Scaling


class PathSolver(Protocol):
    """Solves the path on one set of training rows. θ, gradients and losses are in `scaling`'s units."""

    # The shares of the penalised fit that `solve` gives for each value; more than one only with `relax`.
    blends: tuple[float, ...]

    @property
    def data(self) -> Formulation: ...

    @property
    def scaling(self) -> Scaling: ...

    @property
    def n_rows(self) -> int:
        """The training rows with a positive weight."""

    @property
    def total_weight(self) -> float:
        """The sum of all rows' weights, as the user gave them."""

    @property
    def null_loss(self) -> float:
        """The intercept-only model's mean loss."""

    def null_gradient(self) -> Array:
        """Minus the loss's gradient, (outputs, columns), where only the free columns are fitted."""

    def solve(self, lams: Array, tol: float) -> Iterator[Segment]:
        """Certified solutions for decreasing `lams`. A `tol` of 0 asks for exact ones."""

    def polish(self, rough: Segment) -> Segment:
        """The exact solution at one `lam`, from a certified one."""

    def rewind(self) -> None:
        """Forgets how far down the path it has gone, so that the next solve starts at the top."""

    def gradient(self, solution: Segment) -> Array:
        """Minus the mean loss's gradient at one solution, as (outputs, all columns)."""

    def hessian(self, columns: Array, theta: Array, active: Array, expected: bool = False) -> Array:
        """The mean loss's Hessian at θ, (outputs, `columns`), in the coefficients of `np.nonzero(active)`.

        `active` is (outputs, all columns), the intercept's last. The `expected` one has y at its mean.
        """

    def pearson(self, columns: Array, theta: Array) -> Array:
        """Each output's weighted mean of (y − μ)²/V(μ) at θ, for the family's variance function V."""
