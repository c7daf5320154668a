"""The `Engine` for data in memory, which is the case of one block."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from shrinkage.api.degrees import choose_degree
from shrinkage.api.engine import formulation_of
from shrinkage.api.scorers import built_in_scoring, is_built_in
from shrinkage.api.splits import Splitter
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.families import Target
from shrinkage.metrics.scoring import Scoring
from shrinkage.model.baseline import baselines
from shrinkage.model.model import Model
from shrinkage.model.saved_names import value_ranges
from shrinkage.path import classic
from shrinkage.path.classic import Solved
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.data import Data
from shrinkage.results import HeldOut
from shrinkage.selection import shape
from shrinkage.selection.adaptive import adaptive_factors
from shrinkage.selection.cross_validation import Validated, cross_validate
from shrinkage.selection.folds import Fold
from shrinkage.selection.validator import Plan
from shrinkage.selection.validator_choice import validator_for
from shrinkage.solvers.policy import best_stored
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.classes import target_name
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.learning import missing_values, read_training_rows
from shrinkage.targets.observations import Observations, name_of
from shrinkage.targets.response import Response, TargetSummary
from shrinkage.targets.rows import Rows
from shrinkage.targets.sources import read_into_memory
from shrinkage.targets.survival import read_strata, survival_of
from shrinkage.terms.expander import Expander
from shrinkage.terms.penalties import with_penalty
from shrinkage.terms.terms import Terms

if TYPE_CHECKING:
    from shrinkage.design.interfaces import Matrix
    from shrinkage.terms.encoding import Encoded

# Approximate leave-one-out holds the features in use fixed. Past this many for each row, its error was seen
# to fall below the noise itself, so each row is left out in earnest.
_CROWDED = 1 / 3


@dataclass(frozen=True, eq=False)
class InMemoryEngine:
    """`data`, and what ties it back to the user's rows, columns and labels.

    Attributes:
        given: With values in place of names, and with only the features in X.
        encoded: A table's input features, before any product or spline.
        strata: The labels of a Cox model's strata.
    """

    spec: ModelSpec
    given: Observations
    coding: TargetCoding
    rows: Rows
    target: TargetSummary
    response: Response
    data: Data
    terms: Terms
    encoded: "Encoded | None"
    expander: Expander
    splitter: Splitter
    strata: tuple[str, ...]
    degree: int

    @property
    def named(self) -> Mapping[str, tuple[str, ...]]:
        return self.given.named

    @property
    def codes(self) -> Array | None:
        """Each row's position among the classes, if the target is classes."""
        return self.response.codes(self.rows) if self.response.classes else None

    def at_degree(self, degree: int, spec: ModelSpec | None = None) -> Self:
        """The same rows with the terms of another degree, and the penalty of `spec` if one is given."""
        if degree == self.degree:
            return self
        return replace(self, spec=spec or self.spec)._with_terms(
            degree, arrays.as_matrix(self.expander.given)
        )

    def _with_terms(self, degree: int, matrix: "Matrix") -> Self:
        """Adds the terms to the input features' `matrix`, each with its penalty factor, bounds and group."""
        expander, terms = self.expander, self.expander.terms(degree)
        if self.spec.varies_penalty:
            terms = with_penalty(terms, self.spec)
        if terms.is_expanded:
            matrix = arrays.as_matrix(expander.matrix(terms))
        if not self.data.weights.all():
            matrix.check_finite()  # The solvers would not read the rows of zero weight.
        if terms is self.terms and matrix is self.data.matrix and (self.encoded or matrix.dense):
            return self
        own, rules, kept = formulation_of(terms, self.response, self.spec), expander.rules(terms), None
        factors, bounds, groups = own["factors"], own["bounds"], own["groups"]
        # An empty column still counts towards its group's size.
        may_drop = not self.encoded and not rules.rebuild and terms.penalty.groups is None
        if may_drop and (used := matrix.used_columns()) is not None and 0 < len(used) < terms.width / 2:
            matrix.check_finite()
            matrix, factors, kept = matrix.columns(used), factors[used], used
            bounds = None if bounds is None else bounds[:, used]
            groups = None if groups is None else np.arange(len(used))
        changes = {"factors": factors, "bounds": bounds, "groups": groups, "kept": kept, "rules": rules}
        data = replace(self.data, matrix=matrix, n_features=terms.width, **changes)
        return replace(self, data=data, terms=terms, degree=degree)

    def count_terms(self, degree: int) -> int:
        return self.expander.count(degree)

    def has_room_for(self, count: int) -> bool:
        return self.expander.has_room_for(count)

    def with_penalty(self, l1_ratio: float, blends: tuple[float, ...]) -> Self:
        if (l1_ratio, blends) == (self.data.l1_ratio, self.data.blends):
            return self
        return replace(self, data=replace(self.data, l1_ratio=l1_ratio, blends=blends))

    def solver(self, n_lams: int) -> InMemorySolver:
        return InMemorySolver.on_all_rows(self.data, n_lams)

    def solve_at(self, lam: float) -> Solved:
        spec = self.spec
        if spec.solver == "normal":
            return classic.by_normal_equation(self.data, lam)
        if spec.solver != "auto":
            return classic.by_iteration(self.data, lam, spec.solver, spec.learning_rate, spec.max_iter)
        solver = self.solver(1)
        return Solved.directly(solver, solver.exact(lam))

    def scoring(self) -> Scoring | None:
        family = self.data.family
        if is_built_in(self.spec.scoring) or not family.rowwise or self.given.trials is not None:
            return built_in_scoring(self.spec, family)
        from shrinkage.api.foreign_scorers import adapted

        return adapted(self.spec.scoring, self.response, self.rows)

    def folds(self, spec: ModelSpec | None = None) -> list[Fold]:
        """The folds of `spec`, by default this engine's own, with one for each row under leave-one-out."""
        return self.splitter.folds(self.data, spec or self.spec)

    def cross_validate(self, plan: Plan) -> Validated:
        if self.spec.is_leave_one_out and (data := self.splitter.for_leave_one_out(self.data)):
            validated = cross_validate(validator_for(data, None, plan), plan)
            used = validated.result.path.coef(validated.result.index_min).any(0).sum()
            if not (data.l1_ratio and used > _CROWDED * len(data.everything.rows)):
                return self._as_given(validated)
        return self._as_given(cross_validate(validator_for(self.data, self.folds(), plan), plan))

    def _as_given(self, validated: Validated) -> Validated:
        held_out = self.held_out_as_given(validated.result.held_out)
        return replace(validated, result=replace(validated.result, held_out=held_out))

    def held_out_as_given(self, held_out: HeldOut) -> HeldOut:
        """With the held-out rows where the user has them, and with an offset that was taken off y."""
        if self.rows.offset is not None and self.data.family.standardizes_y:
            offset = self.rows.offset[held_out.rows].reshape(-1, *[1] * (held_out.y.ndim - 1))
            held_out = replace(held_out, y=held_out.y + offset, predictions=held_out.predictions + offset)
        return replace(
            held_out,
            rows=self.rows.original(held_out.rows),
            offset=None if self.data.offset is None else self.data.offset[0, held_out.rows],
            class_weights=self.response.class_weights,
        )

    def sample(self) -> "tuple[Encoded, Array] | None":
        return (self.encoded, self.data.y) if self.encoded else None

    def with_ranges(self, model: Model) -> Model:
        """Any model of these rows, with its `ranges` and the name of its exposure."""
        ranges = value_ranges(self.given, self.rows, self.spec.decimal)
        exposure_column = model.exposure_column or name_of(self.given.exposure)
        return replace(model, ranges=ranges, exposure_column=exposure_column) if ranges else model

    def completed(self, model: Model) -> Model:
        model = self.with_ranges(model)
        if not self.data.survival:
            return model
        X, sample = self.expander.matrix(model.terms), self.data.everything
        eta = X @ model.coef[0]
        means = np.bincount(sample.rows, sample.weights, len(eta)) @ X
        baseline = baselines(
            self.data, eta if self.data.offset is None else eta + self.data.offset[0], self.strata
        )
        return replace(model, baseline=baseline, reference=float(means @ model.coef[0]), feature_means=means)


def prepare(given: Observations, spec: ModelSpec) -> InMemoryEngine:
    """Reads and checks the data. With `degree="cv"` it is at degree 1, and of several mixes at the first."""
    given = read_into_memory(given.with_fold_column(spec.fold_column), spec.categorical_names)
    table = arrays.is_table(given.X)
    spec.check_has_names(table)
    given = given.with_target_names().by_name()
    if not table and (features := arrays.as_features(given.X)) is not given.X:
        given = replace(given, X=features)
    if given.n_rows == 0:
        raise InputError("The table has no rows. Check the step that selected them.")
    coding, rows, target = read_training_rows(given, spec)
    response = Response.learn(target, spec, target_name(given))
    y, weights, offset = response.encode(rows)

    encoded = _encode(given, rows, weights, spec) if table else None
    X, terms = (encoded.stored, Terms.of(encoded.encoding)) if encoded else (given.X, Terms(given.X.shape[1]))
    strata: tuple[str, ...] = ()
    survival = None
    if response.family.target is Target.SURVIVAL:
        strata, codes = read_strata(given, rows.mask)
        survival = survival_of(rows.y, codes, spec.ties)
    data = Data(
        **formulation_of(terms, response, spec),
        matrix=best_stored(arrays.as_matrix(X, find_codes=True)),
        y=y,
        weights=weights,
        offset=None if offset is None else offset[None],
        survival=survival,
    )
    expander = Expander(X, terms, weights, spec)
    splitter = Splitter(given, spec, rows, data, expander)
    if spec.adaptive:
        data = replace(data, adapt=partial(adaptive_factors, folds_of=splitter.inner_folds_or_none))
    engine = InMemoryEngine(
        spec, given, coding, rows, target, response, data, terms, encoded, expander, splitter, strata, 1
    )
    engine = engine._with_terms(1 if isinstance(spec.degree, str) else int(spec.degree), data.matrix)
    return _with_estimated_shape(engine) if spec.estimates_shape else engine


def _encode(given: Observations, rows: Rows, weights: Array, spec: ModelSpec) -> "Encoded":
    from shrinkage.terms.table_learner import learn_encoding, warn_of_look_alikes

    encoded = learn_encoding(
        given.X,
        weights=None if (weights == 1).all() else weights,
        categorical=spec.categorical_names,
        drop_reference=spec.fit_intercept and spec.is_unpenalised,
        rows=rows.present,
        decimal=spec.decimal,
        day_first=spec.day_first,
        missing=missing_values(given, spec),
        few_passes=not isinstance(spec.lam, str) and spec.lams is None and spec.budget is None,
    )
    warn_of_look_alikes(encoded.encoding)
    return encoded


def _with_estimated_shape(engine: InMemoryEngine) -> InMemoryEngine:
    data = basis = engine.data
    splitter = engine.splitter
    if engine.spec.degree == "cv":  # Curvature that the means miss would pass for noise.
        pilot = replace(engine, data=shape.pilot_data(data, data.everything))
        folds, plan = splitter.inner_folds(pilot.data), Plan(stride=shape.STRIDE)
        best, _ = choose_degree(pilot, lambda at: cross_validate(validator_for(at.data, folds, plan), plan))
        basis = engine.at_degree(best.degree).data
    independent = splitter.groups is None
    return replace(engine, data=shape.with_estimated_shape(data, basis, splitter.inner_folds, independent))
