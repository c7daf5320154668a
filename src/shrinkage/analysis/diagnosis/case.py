"""What is being diagnosed."""

from collections.abc import Callable
from dataclasses import dataclass

from shrinkage.analysis.diagnosis.refit import Draws
from shrinkage.arrays import Array
from shrinkage.problem.data import Data
from shrinkage.selection.folds import Fold


@dataclass(frozen=True)
class Case:
    """A model and its data.

    Attributes:
        lam: The model's; None if it is whichever has the least held-out error.
        tuned: Whether cross-validation chose `lam`.
        at_degree: The same data with the terms of another degree.
        name_of: The name of a product of the columns at degree 1.
        origins: For each of those columns, the table's column that it was made from; −1 for a term.
        groups: A code for each row, if rows come in groups.
        exchangeable: Whether any row may test a fit on any others, which groups and time rule out.
    """

    data: Data
    folds: list[Fold]
    lam: float | None
    tuned: bool
    degree: int
    at_degree: Callable[[int], Data]
    name_of: Callable[[tuple[int, ...]], str]
    origins: Array
    groups: Array | None
    exchangeable: bool
    draws: Draws
