"""`AdditiveRows` for a source that is read a block at a time. Only a sample of its rows is kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from shrinkage.additive.fit import Fit, Job, fit_additive
from shrinkage.additive.population import Batch, Drawn, Population, Summary, draw, most_searched
from shrinkage.api.additive_job import declared_orders, job_from, sources_from
from shrinkage.api.additive_rows import Predictor
from shrinkage.api.streamed_engine import StreamedEngine
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.io.backends import Backend
from shrinkage.io.pieces import Chunk
from shrinkage.model.frames import library_of
from shrinkage.model.model import Model
from shrinkage.model.training import Training
from shrinkage.problem.data import Data
from shrinkage.problem.formulation import Formulation
from shrinkage.results import HeldOut
from shrinkage.selection.dealing import lottery
from shrinkage.selection.folds import Fold
from shrinkage.selection.validator import held_out_record
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.streaming.fold_statistics import ALL_ROWS
from shrinkage.streaming.reader import BlockReader
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.encoding import Encoding


@dataclass(frozen=True)
class _Batch(Batch):
    """With the rest of what a `RowBlock` knows of its rows."""

    units: Array
    folds: Array
    removed_offset: Array | None


@dataclass(frozen=True)
class _Passes:
    """Passes over the rows outside one fold."""

    backend: Backend
    reader: BlockReader
    held_out: int = ALL_ROWS

    def run(
        self, function: Callable[[_Batch], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        summary = self.backend.run(partial(_of_chunk, self.reader, self.held_out, function, merge), merge)
        assert summary is not None
        return summary


def _of_chunk(
    reader: BlockReader, held_out: int, function: Callable, merge: Callable, chunk: Chunk, start: int
) -> Any:
    summaries = []
    for block in reader.by_column(chunk, start):
        tickets = lottery(block.units if reader.dealing.by_copies else block.positions)
        offset = None if block.offset is None else block.offset[None]
        rest = block.positions, tickets, block.units, block.folds, block.removed_offset
        batch, rows = _Batch(block.X, block.y, block.weights, offset, *rest), block.folds != held_out
        if rows.any():
            summaries.append(function(batch if rows.all() else batch.only(np.flatnonzero(rows))))
    return reduce(merge, summaries) if summaries else None


@dataclass(frozen=True)
class _Fold(Fold):
    """The sample's part of the stream's fold with this number."""

    number: int = ALL_ROWS


@dataclass(frozen=True, eq=False)
class StreamedRows:
    engine: StreamedEngine
    # A back end makes one pass at a time.
    fits_at_once: int = 1

    @property
    def _passes(self) -> _Passes:
        return _Passes(self.engine.stream.backend, self.engine.stream.reader)

    @cached_property
    def _drawn(self) -> Drawn[_Batch]:
        engine, terms = self.engine, self.engine.terms
        special = terms.encoding.special if terms.encoding else {}
        categories = {j for j, column in special.items() if isinstance(column, CategoryColumn)}
        used = int(np.count_nonzero(np.diff(terms.starts)))
        size = most_searched(used, engine.response.outputs)
        return draw(self._passes, engine.response.family, categories, engine.target.rows, size, columns=True)

    @cached_property
    def job(self) -> Job:
        engine, rows, encoding = self.engine, self._drawn.rows, self.engine.terms.encoding
        formulation = {own.name: getattr(engine.data, own.name) for own in fields(Formulation)}
        no_features = arrays.as_matrix(np.zeros((len(rows.weights), 0)))
        data = Data(
            **formulation, matrix=no_features, y=rows.y, weights=self._drawn.weights, offset=rows.offset
        )
        orders = engine.stream.backend.first(partial(_orders, encoding)) if encoding else {}
        has_offset = rows.offset is not None or rows.removed_offset is not None
        units = None if engine.spec.fold_column else self.units
        return job_from(engine, data, sources_from(rows.columns, encoding, orders), units, has_offset)

    @cached_property
    def units(self) -> Array | None:
        if not self.engine.stream.reader.dealing.rule.grouped:
            return None
        return np.unique(self._drawn.rows.units, return_inverse=True)[1]

    def folds(self, spec: ModelSpec) -> list[Fold]:
        """The stream's own. A row that is in the sample only to cover a value is never scored."""
        dealt, is_scored = self._drawn.rows.folds, self._drawn.by_lottery
        folds = [
            _Fold(np.flatnonzero((dealt == number) & is_scored), np.flatnonzero(dealt != number), number)
            for number in self.engine.held_out_folds()
        ]
        return [fold for fold in folds if len(fold.test)]

    def fit(self, job: Job, fold: Fold | None, tol: float | None = None) -> Fit:
        sample = fold.training_sample(job.data) if fold else job.data.everything
        passes = replace(self._passes, held_out=_number(fold))
        return fit_additive(job, sample, tol, Population(passes, self._drawn.chances[sample.rows]))

    def linear(self, lam: float, folds: list[Fold]) -> Callable[[Fold], Predictor]:
        models = self.engine.fold_models(lam, [_number(fold) for fold in folds])
        encoding, rows = self.engine.stream.reader.terms.encoding, self._drawn.rows
        return lambda fold: lambda at: _linear_eta(models[_number(fold)], encoding, rows.only(at))

    def held_out(self, rows: Array, means: Array) -> HeldOut:
        """Those that an even lottery would have drawn, so that they keep the user's weights."""
        drawn, response = self._drawn, self.engine.response
        is_even = drawn.rows.tickets[rows] < drawn.chances.min()
        own = replace(drawn.rows, columns={}).only(rows[is_even])
        removed = 0.0 if own.removed_offset is None else own.removed_offset
        y, means = own.y + removed, means[..., is_even] + removed
        record = held_out_record(response.family, own.positions, y, own.weights, means)
        offset = None if own.offset is None else own.offset[0]
        return replace(record, offset=offset, class_weights=response.class_weights)

    def completed(self, model: Model, fit: Fit) -> Model:
        training = None
        if (sample := self.engine.sample()) and model.encoding:
            # The model's encoding lacks the features of the columns that it does not use.
            widths, is_used = np.diff(sample[0].encoding.starts), np.diff(model.encoding.starts) > 0
            training = Training(None, sample=sample[0].matrix[:, np.flatnonzero(np.repeat(is_used, widths))])
        return replace(model, training=training, library=library_of(self.engine.given.X))

    def columns(self, model: Model, positions: Array) -> Mapping[int, Array]:
        return self._drawn.rows.only(np.searchsorted(self._drawn.rows.positions, positions)).columns


def _number(fold: Fold | None) -> int:
    return fold.number if isinstance(fold, _Fold) else ALL_ROWS


def _orders(encoding: Encoding, chunk: Chunk) -> dict[int, tuple[int, ...]]:
    return declared_orders(chunk.X, encoding)


def _linear_eta(coef: Array, encoding: Encoding | None, rows: Batch) -> Array:
    """(outputs, rows), from (outputs, features and then the intercept)."""
    eta = np.repeat(coef[:, -1:], len(rows.weights), 1)
    for j, values in rows.columns.items():
        own = coef[:, encoding.starts[j] : encoding.starts[j + 1]] if encoding else coef[:, j : j + 1]
        column: Any = encoding.column(j) if encoding else None
        if isinstance(column, CategoryColumn):
            eta += np.pad(own, ((0, 0), (int(column.has_reference), 0)))[:, values]
        else:
            at_gaps = own[:, :1] * column.mean + own[:, 1:].sum(1, keepdims=True) if column else 0.0
            eta += np.where(np.isnan(values), at_gaps, own[:, :1] * values)
    return eta
