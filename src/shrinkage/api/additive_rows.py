"""What an additive model asks of an engine's rows, and the answer for rows in memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Protocol, TypeAlias

import numpy as np

from shrinkage import threads
from shrinkage.additive.fit import Fit, Job, fit_additive
from shrinkage.additive.population import Batch, Population, Summary, draw, most_searched
from shrinkage.api.additive_job import job_of
from shrinkage.api.engine import Engine
from shrinkage.api.memory_engine import InMemoryEngine, prepare
from shrinkage.api.training_record import with_rows
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.model.baseline import baselines
from shrinkage.model.model import Model
from shrinkage.model.training import quietly
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.data import Sample
from shrinkage.results import HeldOut
from shrinkage.selection.dealing import lottery
from shrinkage.selection.folds import Fold
from shrinkage.selection.predictions import linear_predictor
from shrinkage.selection.validator import held_out_rows
from shrinkage.solvers.policy import choose_route
from shrinkage.spec.model_spec import ModelSpec

# From rows of the job to their (outputs, rows) η, without any offset.
Predictor: TypeAlias = Callable[[Array], Array]

# Rows in a batch, whose places then stay in the cache.
_BATCH_ROWS = 1 << 14


class AdditiveRows(Protocol):
    """An engine's rows. The job holds those at hand, which are all of them or a weighted sample."""

    @property
    def engine(self) -> Engine: ...

    @property
    def job(self) -> Job: ...

    @property
    def units(self) -> Array | None:
        """For each row of the job, a number that it shares with those that must be scored with it."""

    @property
    def fits_at_once(self) -> int: ...

    def folds(self, spec: ModelSpec) -> list[Fold]: ...

    def fit(self, job: Job, fold: Fold | None, tol: float | None = None) -> Fit:
        """The additive fit on all the rows that the fold trains on, at hand or not."""

    def linear(self, lam: float, folds: list[Fold]) -> Callable[[Fold], Predictor]:
        """Likewise the linear model at this `lam`, for any of these folds."""

    def held_out(self, rows: Array, means: Array) -> HeldOut:
        """The public record of some rows of the job, and their (1, outputs, rows) predictions."""

    def completed(self, model: Model, fit: Fit) -> Model:
        """The model with what only these rows can add."""

    def columns(self, model: Model, positions: Array) -> Mapping[int, Array]:
        """The model's columns in the rows of a public record."""


def rows_of(engine: Engine) -> AdditiveRows:
    """A source whose rows would all be in the sample is simply read."""
    if isinstance(engine, InMemoryEngine):
        return RowsInMemory(engine)
    from shrinkage.api.additive_stream import StreamedRows
    from shrinkage.api.streamed_engine import StreamedEngine

    assert isinstance(engine, StreamedEngine)
    size = most_searched(engine.stream.width, engine.response.outputs)
    if (engine.stream.backend.rows or 0) > size:
        return StreamedRows(engine)
    given = replace(engine.given, groups=None) if engine.spec.fold_column else engine.given
    with quietly():  # The stream has given the warnings, and has put any column of folds in `groups`.
        return RowsInMemory(prepare(given, engine.spec))


@dataclass(frozen=True, eq=False)
class RowsInMemory:
    engine: InMemoryEngine

    @cached_property
    def job(self) -> Job:
        return job_of(self.engine)

    @cached_property
    def units(self) -> Array | None:
        return self.engine.splitter.group_codes

    @cached_property
    def _size(self) -> int:
        return most_searched(len(self.job.sources), self.job.data.outputs)

    @property
    def fits_at_once(self) -> int:
        return max(self._size // len(self.job.data.weights), 1)

    def folds(self, spec: ModelSpec) -> list[Fold]:
        return self.engine.folds(spec)

    def fit(self, job: Job, fold: Fold | None, tol: float | None = None) -> Fit:
        data = job.data
        sample = fold.training_sample(data) if fold else data.everything
        if len(sample.rows) <= self._size or not data.family.rowwise:
            return fit_additive(job, sample, tol)
        passes = _Passes(job, sample, self._keys)
        drawn = draw(passes, data.family, job.categories, len(sample.rows), self._size, columns=False)
        sample = Sample(drawn.rows.positions, drawn.weights / drawn.weights.sum())
        return fit_additive(job, sample, tol, Population(passes, drawn.chances))

    @cached_property
    def _keys(self) -> Array | None:
        """What draws a row, as in a stream: the hash that its copies share, or its position in the source."""
        engine = self.engine
        if engine.given.groups is None and (copies := engine.splitter.groups):
            return copies.units
        return None if engine.rows.present is None else np.flatnonzero(engine.rows.present)

    def linear(self, lam: float, folds: list[Fold]) -> Callable[[Fold], Predictor]:
        return lambda fold: _linear_on(self.engine, lam, fold.training_sample(self.engine.data))

    def held_out(self, rows: Array, means: Array) -> HeldOut:
        return self.engine.held_out_as_given(held_out_rows(self.job.data, rows, means))

    def completed(self, model: Model, fit: Fit) -> Model:
        engine, data = self.engine, self.job.data
        if data.survival:
            sample = data.everything
            eta = fit.eta(self.job.sources, sample.rows)[0]
            every_eta = np.bincount(sample.rows, eta, len(data.weights))
            every_eta += 0 if data.offset is None else data.offset[0]
            baseline = baselines(data, every_eta, engine.strata)
            model = replace(model, baseline=baseline, reference=float(eta @ sample.weights))
        return with_rows(engine.with_ranges(model), engine.given, engine.spec.decimal)

    def columns(self, model: Model, positions: Array) -> Mapping[int, Array]:
        return model.terms.read(arrays.rows_of(self.engine.given.X, positions))


def _linear_on(engine: InMemoryEngine, lam: float, sample: Sample) -> Predictor:
    """The linear model, fitted again on these rows alone."""
    data = engine.data
    solver = InMemorySolver(data, lambda: sample, choose_route(data, 1))
    found = next(solver.solve(np.array([lam]), engine.spec.tol))

    def predict(rows: Array) -> Array:
        eta = linear_predictor(solver, solver.matrix, rows, found.columns, found.theta)[0]
        return eta if data.offset is None else eta - data.offset[:, rows]

    return predict


@dataclass(frozen=True)
class _Passes:
    """Passes over a sample of the job's rows. `keys` give their tickets, unless their own numbers do."""

    job: Job
    sample: Sample
    keys: Array | None

    def run(
        self, function: Callable[[Batch], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        runs = threads.slices(len(self.sample.rows), _BATCH_ROWS)

        def piece(part: slice) -> Summary:
            return reduce(merge, (function(self._batch(run)) for run in runs[part]))

        return reduce(merge, threads.each(piece, threads.pieces(len(runs))))

    def _batch(self, run: slice) -> Batch:
        threads.checkpoint()
        data, rows = self.job.data, self.sample.rows[run]
        offset = None if data.offset is None else data.offset.take(rows, 1)
        columns = _Columns({source.column: source.values for source in self.job.sources}, rows)
        tickets = lottery(rows if self.keys is None else self.keys[rows])
        return Batch(columns, data.y.take(rows, 1), self.sample.weights[run], offset, rows, tickets)


@dataclass(frozen=True)
class _Columns(Mapping[int, Array]):
    """Some rows of each column, which are copied only if that column is read."""

    columns: dict[int, Array]
    rows: Array

    def __getitem__(self, column: int) -> Array:
        first, last = self.rows[[0, -1]]
        is_run = last - first + 1 == len(self.rows)
        return self.columns[column][slice(first, last + 1) if is_run else self.rows]

    def __iter__(self) -> Iterator[int]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)
