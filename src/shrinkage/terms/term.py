"""A term: the columns that it reads, its basis, the features that it gives and their penalty."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from shrinkage.arrays import Array
from shrinkage.terms.lookup import Lookup
from shrinkage.terms.products import Products
from shrinkage.terms.splines import Spline

if TYPE_CHECKING:
    from shrinkage.terms.encoders import Column

Basis: TypeAlias = "Column | Products | Spline | Lookup"


@dataclass(frozen=True, eq=False)
class Penalty:
    """How some features are penalised. Each array has one entry for each feature.

    Attributes:
        factors: The multipliers of the penalty, from 0 (free) to inf (excluded). None if all are 1.
        bounds: (2, features), the lower and upper bounds of the coefficients. None if there are none.
        groups: The code of the group that each feature is penalised with. None without `feature_groups`.
    """

    factors: Array | None = None
    bounds: Array | None = None
    groups: Array | None = None

    def select(self, features: Array) -> "Penalty":
        """The penalty of some of the features."""
        parts = self.factors, self.bounds, self.groups
        return Penalty(*(None if part is None else part[..., features] for part in parts))


@dataclass(frozen=True, eq=False)
class Term:
    """One part of the linear predictor: `X[:, features] @ coef[features]`.

    Attributes:
        name: Such as "area", "area^2*town" or "age spline".
        columns: The names of the input columns that it reads.
        basis: How they become features. Its `kind` is "number", "date", "category", "product", "spline" or
            "lookup".
        features: The positions of its features in the matrix, rising. A product's need not be adjacent.
        is_indicator: For each, whether the penalty's scale is that of an indicator, not the feature's sd.
        penalty: Their factors, bounds and groups.
    """

    name: str
    columns: tuple[str, ...]
    basis: Basis
    features: Array
    is_indicator: Array
    penalty: Penalty
