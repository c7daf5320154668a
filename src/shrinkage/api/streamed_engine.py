"""The `Engine` for data that is read a block at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np

from shrinkage.api.engine import formulation_of
from shrinkage.api.scorers import built_in_scoring
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.metrics.scoring import Scoring
from shrinkage.model.model import Model
from shrinkage.path.classic import Solved
from shrinkage.resources import free_memory
from shrinkage.selection.cross_validation import Validated, cross_validate
from shrinkage.selection.folds import needed_fold_error
from shrinkage.selection.validator import Plan
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.streaming.block_moments import merge_moments
from shrinkage.streaming.fold_statistics import (
    ALL_ROWS,
    StreamedFormulation,
    needed_folds,
)
from shrinkage.streaming.opening import Stream, check_memory
from shrinkage.streaming.solver import Blocks, StreamedSolver, bytes_needed
from shrinkage.streaming.streamed_folds import FoldModels, StreamedFolds
from shrinkage.targets.coding import TargetCoding
from shrinkage.targets.observations import Observations
from shrinkage.targets.response import Response, TargetSummary
from shrinkage.terms import expansion
from shrinkage.terms.encoding import Encoded
from shrinkage.terms.penalties import with_penalty
from shrinkage.terms.summary import FeatureSummary
from shrinkage.terms.tallies import with_means
from shrinkage.terms.terms import Terms


@dataclass(frozen=True, eq=False)
class StreamedEngine:
    """`inputs` are the blocks of the input features, before any product or spline.

    Attributes:
        columns: The columns' terms, with each one's mean over all the rows.
        expanded: The blocks that have been summed so far, by degree and by the fold whose terms they have.
        validated: The folds' models from the last cross-validation at each degree and mix.
    """

    spec: ModelSpec
    given: Observations
    stream: Stream
    inputs: Blocks
    columns: Terms
    degree: int
    l1_ratio: float
    expanded: dict[tuple[int, int], Blocks] = field(default_factory=dict)
    validated: dict[tuple[int, float], FoldModels] = field(default_factory=dict)

    @classmethod
    def open(cls, given: Observations, spec: ModelSpec, with_folds: bool) -> "StreamedEngine":
        stream = Stream(given, spec, with_folds)
        inputs, columns = (
            Blocks.of(stream.backend, stream.reader, stream.device, stream.found),
            stream.reader.terms,
        )
        if columns.encoding:  # Its means were guesses from a few values.
            data = _formulation(columns, columns, stream.reader.response, ModelSpec(lam=0))
            whole = merge_moments(inputs.moments.values())
            _, means, _ = whole.filled(data, *whole.mean_and_variance())
            columns = Terms.of(with_means(columns.encoding, means[: columns.width]))
        degree = 1 if isinstance(spec.degree, str) else int(spec.degree)
        engine = cls(spec, given, stream, inputs, columns, degree, float(spec.l1_ratios[0]))
        if not stream.reader.sparse:
            check_memory(engine.terms.width, engine.response.outputs, len(inputs.moments))
        return engine

    @property
    def named(self) -> Mapping[str, tuple[str, ...]]:
        return self.stream.named

    @property
    def coding(self) -> TargetCoding:
        return self.stream.reader.opener.row_reader.coding

    @property
    def target(self) -> TargetSummary:
        assert self.stream.found.target
        return self.stream.found.target

    @property
    def response(self) -> Response:
        return self.stream.reader.response

    @cached_property
    def terms(self) -> Terms:
        terms = self.columns
        if expansion.adds_terms(self.spec, self.degree):
            terms = expansion.learn_terms(terms, self._summary(ALL_ROWS), self.spec, self.degree)
        return with_penalty(terms, self.spec)

    @cached_property
    def data(self) -> StreamedFormulation:
        filled = self.terms if self.terms.is_expanded else self.stream.reader.terms
        return replace(_formulation(self.terms, filled, self.response, self.spec), l1_ratio=self.l1_ratio)

    def at_degree(self, degree: int) -> Self:
        return self if degree == self.degree else replace(self, degree=degree)

    def count_terms(self, degree: int) -> int:
        return expansion.count_features(self.columns, self._summary(ALL_ROWS), degree)

    def has_room_for(self, count: int) -> bool:
        return bytes_needed(count, self.response.outputs, len(self.inputs.moments)) <= free_memory()

    def with_penalty(self, l1_ratio: float, blends: tuple[float, ...]) -> Self:
        return replace(self, l1_ratio=l1_ratio)

    def solver(self, n_lams: int) -> StreamedSolver:
        return StreamedSolver(self.data, self._blocks(ALL_ROWS), [ALL_ROWS])

    def solve_at(self, lam: float) -> Solved:
        solver = self.solver(1)
        return Solved.directly(solver, next(solver.solve(np.array([lam]), 0.0)))

    def scoring(self) -> Scoring | None:
        return built_in_scoring(self.spec, self.data.family)

    def cross_validate(self, plan: Plan) -> Validated:
        held_out = [ALL_ROWS, *self.held_out_folds()]
        if self.terms.depends_on_rows:
            solvers = [StreamedSolver(self.data, self._blocks(fold), [fold]) for fold in held_out]
        else:
            solvers = [StreamedSolver(self.data, self._blocks(ALL_ROWS), held_out)]
        validated = cross_validate(folds := StreamedFolds(solvers, plan), plan)
        self.validated[self.degree, self.l1_ratio] = folds.models
        record = replace(validated.result.held_out, class_weights=self.response.class_weights)
        return replace(validated, result=replace(validated.result, held_out=record))

    def fold_models(self, lam: float, folds: list[int]) -> dict[int, Array]:
        """The model without each fold, as (outputs, the reader's features and then the intercept)."""
        if lam not in self.validated.get(key := (self.degree, self.l1_ratio), {}):
            self.cross_validate(Plan(np.array([lam]), self.spec.tol))
        return {fold: self.validated[key][lam][fold] for fold in folds}

    def sample(self) -> tuple[Encoded, Array] | None:
        encoding, kept = self.terms.encoding, self.inputs.kept
        return (Encoded(encoding, kept.X), kept.y.T) if encoding else None

    def completed(self, model: Model) -> Model:
        return model

    def _summary(self, held_out: int) -> FeatureSummary:
        return reduce(add, (own for fold, own in self.stream.found.features.items() if fold != held_out))

    def _blocks(self, held_out: int) -> Blocks:
        """The blocks of all the features, with the knots and fills of the rows outside that fold."""
        if not self.terms.is_expanded:
            return self.inputs
        if (key := (self.degree, held_out)) not in self.expanded:
            stream, terms = self.stream, self.terms
            terms = terms if held_out == ALL_ROWS else terms.relearnt(self._summary(held_out).observed)
            reader = replace(stream.reader, terms=terms, splines=None)
            found = stream.backend.run(reader.first_pass, add)
            assert found is not None
            self.expanded[key] = Blocks.of(stream.backend, reader, stream.device, found)
        return self.expanded[key]

    def held_out_folds(self) -> list[int]:
        rule, moments, family = self.stream.reader.dealing.rule, self.inputs.moments, self.data.family
        folds = [fold for fold in sorted(moments) if fold < rule.count]
        if len(moments) < 2:
            raise InputError("All rows are in one fold, so none can be held out. Use other folds.")
        # Of several classes one may be absent from training; with no second class or no count, nothing fits.
        needed = (
            [] if family.coupled else [fold for fold in needed_folds(self.data, moments) if fold in folds]
        )
        if needed:
            raise needed_fold_error(family, rule.names[needed[0]] if rule.names else None)
        return folds


def _formulation(terms: Terms, filled: Terms, response: Response, spec: ModelSpec) -> StreamedFormulation:
    """`filled` are the terms whose fills the blocks hold."""
    fill_values = np.array([filled.fills[column] for column, _ in terms.rules().fills])
    return StreamedFormulation(**formulation_of(terms, response, spec), fill_values=fill_values)
