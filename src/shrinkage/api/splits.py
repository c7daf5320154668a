"""From the `cv` option to folds, for rows in memory."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.checks import is_whole
from shrinkage.columns import arrays
from shrinkage.design.coded_table import CodedTable, whole
from shrinkage.errors import InputError
from shrinkage.problem.data import Data
from shrinkage.selection import folds
from shrinkage.selection.approximate_loo import can_approximate
from shrinkage.selection.copies import TOP_ROWS, CopySample, RowHasher, equal_pairs, target_key
from shrinkage.selection.dealing import Census, FoldRule, group_units, strata_of
from shrinkage.selection.folds import Fold
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.beside import read_labels
from shrinkage.targets.observations import Observations
from shrinkage.targets.rows import Rows
from shrinkage.terms.expander import Expander

_PERIODS = 10
# A first fit that only supplies penalty factors or a family's parameter needs few folds.
_INNER_FOLDS = 5
# Leave-one-out does not depend on the order of rows; past this many columns and rows, folds are cheaper.
_MOST_FOR_LOO = 500


class Groups(NamedTuple):
    """The unit of each row, and the labels of the units that the user named."""

    units: Array
    labels: dict[int, str]


@dataclass(frozen=True, eq=False)
class Splitter:
    """Makes folds for `data`, or for the same rows with other features or with some weights set to zero."""

    given: Observations
    spec: ModelSpec
    rows: Rows
    data: Data
    expander: Expander

    @cached_property
    def groups(self) -> Groups | None:
        """The rows that must share a fold: the user's groups, or else copies of a row."""
        if self.given.groups is not None:
            labels, codes = read_labels(self.given, "groups", self.rows.mask)
            units, names = group_units(labels.tolist())
            return Groups(units[codes], names)
        data = self.data
        y = self.rows.y if data.survival else target_key(data.family, data.y)
        if not data.family.has_classes and not equal_pairs(y[0]):
            return None
        return Groups(self._hasher.units(self.expander.given, y), {}) if self._has_copies(y) else None

    @cached_property
    def _hasher(self) -> RowHasher:
        columns = self.expander.columns
        if arrays.is_sparse(self.given.X):
            return RowHasher(len(columns.is_indicator), (), None)
        top = self._inputs_of(np.arange(min(TOP_ROWS, len(self.data.weights))))
        return RowHasher.of(columns.fills, ~columns.is_indicator, top)

    def _inputs_of(self, rows: Array) -> DenseOrSparse:
        X = self.expander.given
        if isinstance(X, CodedTable):
            return whole(X.on(rows))
        return arrays.rows_of(X, rows)

    def _has_copies(self, y: Array) -> bool:
        hasher, counted = self._hasher, self.data.everything.rows
        if hasher.key_columns is None:
            keys = hasher.keys(self.expander.given)
        else:
            keys = hasher.keys(np.array([self.data.matrix.column(j) for j in hasher.key_columns]).T)
        positions = self.rows.original(counted)
        drawn = CopySample.draw(keys[counted], positions)
        rows = counted[drawn]
        if not equal_pairs(keys[rows]):
            return False
        return CopySample.of(
            hasher, keys[rows], positions[drawn], self._inputs_of(rows), y[:, rows]
        ).has_copies()

    @property
    def group_codes(self) -> Array | None:
        """For each row, the position of its group among them all."""
        return np.unique(self.groups.units, return_inverse=True)[1] if self.groups else None

    def folds(self, data: Data, spec: ModelSpec) -> list[Fold]:
        cv, rows = spec.cv, data.everything.rows
        if spec.folds_in_time:
            return self._in_time(rows, spec)
        if spec.fold_column:
            return self._dealt(data, None, spec)
        if spec.is_leave_one_out or is_whole(cv):
            return self._dealt(data, max(len(rows), 2) if spec.is_leave_one_out else int(cv), spec)
        given = self.given
        if hasattr(cv, "split"):
            cv = cv.split(given.X, given.y, **({} if given.groups is None else {"groups": given.groups}))
        if not isinstance(cv, Iterable):
            raise InputError(
                f"cv is {cv!r}. Give a count, a splitter, a list of (train, test) indices, or 'loo'."
            )
        present = self.rows.present
        return folds.given_folds(
            cv, data.weights, None if present is None else np.cumsum(present) * present - 1
        )

    def _dealt(self, data: Data, count: int | None, spec: ModelSpec) -> list[Fold]:
        if count is not None and count < 2:
            raise InputError(
                f"cv is {count}, but cross-validation needs at least 2 folds. Or give lam a number."
            )
        rows, groups = data.everything.rows, self.groups
        units = groups.units[rows] if groups else self.rows.original(rows)
        strata = strata_of(data.family, data.y)[rows]
        census = Census.of(strata, units, count or len(rows), groups.labels if groups else None)
        rule = FoldRule.of(census, data.family, count, spec.generator(), grouped=groups is not None)
        return folds.from_labels(rows, rule.folds_of(units), rule.count)

    def _in_time(self, rows: Array, spec: ModelSpec) -> list[Fold]:
        if self.given.groups is not None:
            raise InputError("cv='time' cannot keep groups together. Pass (train, test) pairs that do both.")
        times = self._times
        return folds.time_ordered_folds(
            rows, min(_PERIODS, max(len(rows) - 1, 1)), None if times is None else times[rows]
        )

    @cached_property
    def _times(self) -> Array | None:
        table, column = (
            self.given.X if self.given.table is None else self.given.table,
            self.spec.cv.partition(":")[2],
        )
        if not arrays.is_table(table):
            if column not in ("", "rows"):
                raise InputError(f"cv={self.spec.cv!r} names a column, but X is an array. Pass a table.")
            return None
        from shrinkage.api.time_order import times_of

        return times_of(table, self.rows.present, column, self.spec.day_first)

    def for_leave_one_out(self, data: Data) -> Data | None:
        """The data for leave-one-out from one fit, or None if it takes a fit for each row.

        Copies become one row with their total weight, so that they are left out together.
        """
        if not can_approximate(data) or self.given.groups is not None or len(data.everything.rows) < 2:
            return None
        if not self.groups:
            return data
        if data.offset is not None or self._hasher.ids:  # Copies that differ in these cannot be merged.
            return None
        rows = data.everything.rows
        _, first, at = np.unique(self.groups.units[rows], return_index=True, return_inverse=True)
        return replace(data, weights=np.bincount(rows[first][at], data.weights[rows], len(data.weights)))

    def inner_folds(self, data: Data) -> list[Fold]:
        """Folds of the user's kind, for a first fit on the rows that have weight in `data`."""
        spec = self.spec
        if not (is_whole(spec.cv) or spec.is_leave_one_out):
            with suppress(InputError):  # The user's own folds may hold out none of these rows.
                return self.folds(data, spec)[-_INNER_FOLDS:]
        return self._dealt(data, _INNER_FOLDS, spec)

    def inner_folds_or_none(self, data: Data) -> list[Fold] | None:
        """The same, or None where leave-one-out from one fit is both quicker and as honest."""
        exchangeable = (is_whole(self.spec.cv) or self.spec.is_leave_one_out) and self.groups is None
        small = min(len(data.everything.rows), data.matrix.shape[1]) <= _MOST_FOR_LOO
        return None if exchangeable and small and can_approximate(data) else self.inner_folds(data)
