"""Additive controls: the curves and surfaces that predict y, and those that predict the column itself.

Each becomes one more feature beside the straight ones, and the effect is then estimated as usual. A curve
that is somewhat wrong for y does no harm where the column's own is right, and the reverse.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from shrinkage.additive.fit import Fit, Job, fit_additive
from shrinkage.additive.tables import Table
from shrinkage.analysis.inference.controls import Controls
from shrinkage.analysis.inference.estimates import Estimates, after_selection
from shrinkage.analysis.inference.subjects import Subject
from shrinkage.api.additive_job import job_of
from shrinkage.api.memory_engine import InMemoryEngine
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.families import FAMILIES
from shrinkage.problem.data import Data
from shrinkage.terms.lookup import Lookup


@dataclass(frozen=True, eq=False)
class Curves:
    """The additive fits of one table. That of y serves every column that is asked about."""

    engine: InMemoryEngine

    @cached_property
    def _job(self) -> Job:
        return replace(job_of(self.engine), may_multiply=False, groups=None)

    @cached_property
    def _columns(self) -> dict[int, Array]:
        return {source.column: source.values for source in self._job.sources}

    @cached_property
    def _of_y(self) -> Fit:
        return fit_additive(self._job, self._job.data.everything)

    def effects(self, controls: Controls, subject: Subject) -> Estimates:
        """The subject's effects, with the other columns' terms among the candidates for its controls."""
        data, fits = controls.data, self._fits(controls.data, subject)
        values = [[table.lookup.effect(self._columns, table.values) for table in own] for own in fits if own]
        sums, parts = [sum(own[1:], own[0]) for own in values], [part for own in values for part in own]
        # Smoothing biases both fits alike, and the product does not vanish. Where there is room for it,
        # each point of each curve is left free.
        curves = {own.lookup.axes: own.lookup for tables in fits for own in tables if _is_curve(own.lookup)}
        width = sum(map(len, sums + parts)) + sum(lookup.width for lookup in curves.values())
        are_free = controls.keeps_all(subject.columns, width)
        parts += [own.effect(self._columns, np.eye(own.width)) for own in curves.values() if are_free]
        if parts:
            controls = Controls(self._widened(data, np.vstack(sums), np.vstack(parts)), controls.clusters)
        found = after_selection(controls, [subject.columns])[0]
        if are_free and all(len(table.lookup.axes) == 1 for table in fits[0]):
            return found
        # y's residuals understate its noise, since its curves were fitted to them.
        rows = len(data.everything.rows)
        return found.inflated(rows / max(rows - self._of_y.freedom / data.outputs, rows / 4))

    def _fits(self, data: Data, subject: Subject) -> list[list[Table]]:
        """The terms of the other columns: first for y, and then for each of the subject's features."""
        job, first, kept = self._job, subject.columns[0], self.engine.data.kept
        position = int(self.engine.terms.origins[first if kept is None else kept[first]])
        fits = [
            [own for own in self._of_y.tables if all(axis.column != position for axis in own.lookup.axes)]
        ]
        others = [replace(own, direction=0) for own in job.sources if own.column != position]
        pairs = job.pairs if isinstance(job.pairs, int) else None
        for column in subject.columns if others else ():
            values = np.asarray(data.matrix.column(column), np.float64)[None]
            linear = replace(job.data, family=FAMILIES["gaussian"], y=values, offset=None, survival=None)
            fits.append(fit_additive(Job(linear, others, pairs), linear.everything).tables)
        return fits

    def _widened(self, data: Data, kept: Array, candidates: Array) -> Data:
        """The data with more features, each given as a row."""
        X, used = self.engine.expander.X, self.engine.data.kept
        blocks = [X if used is None else X[:, used], kept.T, candidates.T]
        X = (
            sparse.hstack(list(map(sparse.csc_array, blocks)), "csc")
            if arrays.is_sparse(X)
            else np.hstack(blocks)
        )
        factors = np.concatenate([data.factors, np.zeros(len(kept)), np.ones(len(candidates))])
        return replace(data, matrix=arrays.as_matrix(X), factors=factors, n_features=len(factors))


def _is_curve(lookup: Lookup) -> bool:
    return len(lookup.axes) == 1 and lookup.axes[0].kind != "levels"
