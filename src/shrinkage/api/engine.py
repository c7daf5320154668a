"""What the pipeline asks of an engine: the data in memory, or read a block at a time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.metrics.scoring import Scoring
from shrinkage.model.model import Model
from shrinkage.path.classic import Solved
from shrinkage.path.path_solver import PathSolver
from shrinkage.problem.formulation import Formulation
from shrinkage.selection.cross_validation import Validated
from shrinkage.selection.validator import Plan
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import Response, TargetSummary
from shrinkage.terms.terms import Terms

if TYPE_CHECKING:
    from shrinkage.terms.encoding import Encoded


class Engine(Protocol):
    """One data set under one spec, at one degree and one mix of the penalty."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def given(self) -> Observations: ...

    @property
    def named(self) -> Mapping[str, tuple[str, ...]]:
        """For each role that was given by name, its columns."""

    @property
    def coding(self) -> TargetCoding: ...

    @property
    def target(self) -> TargetSummary: ...

    @property
    def response(self) -> Response: ...

    @property
    def terms(self) -> Terms: ...

    @property
    def degree(self) -> int: ...

    @property
    def data(self) -> Formulation: ...

    def at_degree(self, degree: int) -> Self: ...

    def count_terms(self, degree: int) -> int:
        """The number of features and their products up to this degree."""

    def has_room_for(self, count: int) -> bool:
        """Whether that many features can be fitted."""

    def with_penalty(self, l1_ratio: float, blends: tuple[float, ...]) -> Self: ...

    def solver(self, n_lams: int) -> PathSolver:
        """A solver on all the rows, for about this many values of `lam`."""

    def solve_at(self, lam: float) -> Solved:
        """The exact solution at one value, by the spec's `solver`."""

    def scoring(self) -> Scoring | None:
        """The spec's measure of held-out predictions; None for the family's own loss."""

    def cross_validate(self, plan: Plan) -> Validated:
        """The path and its held-out error on the spec's folds, with held-out rows as the user gave them."""

    def sample(self) -> "tuple[Encoded, Array] | None":
        """A table's input features and its (outputs, rows) target, in all the rows or a sample of them."""

    def completed(self, model: Model) -> Model:
        """The model with what only this engine's rows can add."""


def formulation_of(terms: Terms, response: Response, spec: ModelSpec) -> dict[str, Any]:
    """The fields of `Formulation`, which each engine extends."""
    family, bounds, groups = response.family, terms.penalty.bounds, terms.penalty.groups
    if groups is None and response.outputs > 1 and (spec.grouped or not family.coupled):
        groups = np.arange(terms.width)  # A feature enters for all the outputs at once.
    if spec.within_groups and groups is None and spec.feature_groups is None:
        raise InputError(
            "within_groups is a share of a group penalty. Give feature_groups too, or leave it out."
        )
    return {
        "family": family,
        "factors": terms.factors,
        "n_features": terms.width,
        "outputs": response.outputs,
        "l1_ratio": float(spec.l1_ratios[0]),
        "standardize": bool(spec.standardize),
        "fit_intercept": bool(spec.fit_intercept),
        "rules": terms.rules(),
        "max_rounds": spec.max_iter if spec.solver == "auto" else None,
        "bounds": bounds,
        "groups": groups,
        "within_groups": float(spec.within_groups),
        "blends": (spec.blend,),
        "rates": response.rates,
        "mean_copies": response.mean_copies,
        "force": spec.force,
    }
