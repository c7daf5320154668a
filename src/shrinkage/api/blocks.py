"""From chunks of the user's data to blocks of numbers: what must be known first, and the conversion."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any
from zlib import crc32

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.columns.cells import Cells
from shrinkage.columns.frames import Frame, open_column, open_frame, take_rows
from shrinkage.columns.levels import level_text
from shrinkage.columns.target import read_target
from shrinkage.devices import Device, on_device, to_host
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES
from shrinkage.io.pieces import Chunk, blaming, rows_in_a_chunk
from shrinkage.streaming.block import Block
from shrinkage.streaming.positions import random_folds, scramble
from shrinkage.streaming.strata import Deal, Scarce
from shrinkage.streaming.summary import Summary
from shrinkage.targets.rows import column_numbers, refuse
from shrinkage.terms.encoding import Encoding
from shrinkage.terms.tallies import Tally

ABSENT = -1


class Surprise(Exception):
    """A chunk holds what the first did not: text, a missing value or a new label."""


@dataclass(frozen=True)
class Layout:
    """Which columns are what.

    Attributes:
        columns: All of a table's, as the first chunk has them; None for an array.
        roles: The column that is y, sample_weight, offset or groups, where one is.
        marked: The features that are categories whatever they hold.
        labelled: Whether y is classes.
    """

    columns: tuple[str, ...] | None
    features: tuple[str, ...]
    roles: Mapping[str, str]
    marked: frozenset[str]
    labelled: bool
    log_target: bool
    decimal: str | None
    family: str

    def open(self, chunk: Chunk) -> "Opened":
        beside = dict(chunk.beside)
        if self.columns is not None:
            self._check_columns(open_frame(chunk.X).names)
            beside |= {role: _column(chunk.X, name) for role, name in self.roles.items()}
        n, table = len(chunk), self.columns is not None
        if table or self.labelled:
            target = read_target(
                beside["y"], self.name("y"), "labels" if self.labelled else "numbers", self.decimal
            )
            y, present = target.values, ~target.missing
            refuse(beside["y"], "y", "missing", target.missing & (not table), "Fix or drop those rows.")
        else:
            y, present = arrays.finite_numbers(beside["y"], "y", n), np.ones(n, bool)
        without_target, weights, offset = int(n - present.sum()), np.ones(n), None
        if "sample_weight" in beside:
            weights = column_numbers(None, beside["sample_weight"], "sample_weight", present, self.decimal)
            remedy = "A weight counts copies of its row; use 0 to leave a row out."
            refuse(beside["sample_weight"], "sample_weight", "negative", present & (weights < 0), remedy)
            present &= weights > 0
        if "offset" in beside:
            offset = column_numbers(None, beside["offset"], "offset", present, self.decimal)
        family = FAMILIES.get(self.family)
        if family and family.non_negative:
            remedy = f"The {self.family} family cannot fit that: use another, or leave those rows out."
            problem, wrong = ("not positive", y <= 0) if family.positive else ("negative", y < 0)
            refuse(beside["y"], "y", problem, present & wrong, remedy)
        if self.log_target:
            remedy = "It has no logarithm there: fit it as it is, or leave those rows out."
            refuse(beside["y"], "y", "not positive", present & (y <= 0), remedy)
            y = np.log(np.where(y > 0, y, 1))
        rows = None if present.all() else np.flatnonzero(present)
        return Opened(chunk, beside, rows, y, weights, offset, without_target)

    def name(self, role: str) -> str:
        return self.roles.get(role, role)

    def _check_columns(self, names: Sequence[str]) -> None:
        assert self.columns is not None
        for problem, odd in (
            ("lacks", {*self.features, *self.roles.values()}.difference(names)),
            ("has a new", set(names).difference(self.columns)),
        ):
            if odd:
                raise InputError(
                    f"The table {problem} column {min(odd)!r}. Give every part the same columns."
                )

    def tally(self, chunk: Chunk, _: int = 0) -> "Survey | None":
        if not len(chunk):
            return None
        with blaming(chunk.source, chunk.first_row):
            opened = self.open(chunk)
            if not opened.count:
                return None
            labels = [
                role for role in ("y", "groups") if role in opened.beside and (self.labelled or role != "y")
            ]
            roles = {role: Tally.of(opened.cells(role), chunk.source, True) for role in labels}
            if self.columns is None:
                return Survey({}, roles)
            frame = open_frame(chunk.X, opened.rows)
            columns = zip(self.features, _positions(frame, self.features).tolist(), strict=True)
            return Survey(
                {name: Tally.of(frame.cells(j), chunk.source, name in self.marked) for name, j in columns},
                roles,
            )


def _column(table: Any, name: str) -> Any:
    position = open_frame(table).names.index(name)
    return table.iloc[:, position] if hasattr(table, "iloc") else table[name]


def _positions(frame: Frame, names: Sequence[str]) -> Array:
    at = {name: position for position, name in enumerate(frame.names)}
    return np.array([at[name] for name in names])


@dataclass(frozen=True)
class Opened:
    """A chunk's target, weights and offset. `rows` are those with a target and a weight; None for all."""

    chunk: Chunk
    beside: Mapping[str, Any]
    rows: Array | None
    y: Array
    weights: Array
    offset: Array | None
    without_target: int

    @property
    def count(self) -> int:
        return len(self.chunk if self.rows is None else self.rows)

    def kept(self, values: Array) -> Array:
        return values if self.rows is None else values[self.rows]

    def cells(self, role: str) -> Cells:
        values = self.beside[role]
        cells = open_column(values if self.rows is None else take_rows(values, self.rows), role)
        return replace(cells, rows=self.rows)


@dataclass(frozen=True)
class Survey:
    """The tallies of the features by name, and of the labels by role."""

    features: Mapping[str, Tally]
    roles: Mapping[str, Tally]

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            {name: tally + other.features[name] for name, tally in self.features.items()},
            {role: tally + other.roles[role] for role, tally in self.roles.items()},
        )


def hashed(labels: Sequence[Any], seed: int) -> Array:
    return scramble(np.array([crc32(level_text(label).encode()) for label in labels]), seed)


@dataclass(frozen=True)
class BlockReader:
    """Turns a chunk into blocks.

    Attributes:
        classes: For each label of y as written, its class.
        outputs: The rows of a block's y.
        group_units: For each group, its place in the order of dealing; None if there are too many to
            list, so that a hash decides.
        trusting: Whether all this was learnt from the first chunk alone.
        device: None leaves a block where it is.
        stratified: Whether the first pass lists the scarce classes; counts above zero are one.
        deal: The folds of the rows or groups that have a scarce class.
    """

    layout: Layout
    encoding: Encoding | None
    width: int
    folds: int
    seed: int
    classes: Mapping[Any, int] = field(default_factory=dict)
    outputs: int = 1
    quadratic: bool = False
    group_units: Mapping[Any, int] | None = None
    trusting: bool = False
    device: Device | None = None
    stratified: bool = False
    deal: Deal | None = None

    def __call__(self, chunk: Chunk, start: int) -> Iterator[Block]:
        if len(chunk):
            with blaming(chunk.source, chunk.first_row):
                if (opened := self.layout.open(chunk)).count:
                    yield from self._blocks(opened, start, *self._labels(opened, start), check=False)

    def summarise(self, chunk: Chunk, start: int) -> Summary | None:
        """The first pass, which also checks what the later ones take for granted."""
        if not len(chunk):
            return None
        with blaming(chunk.source, chunk.first_row):
            opened = self.layout.open(chunk)
            summary = Summary({}, (), 0, opened.without_target)
            if not opened.count:
                return summary
            y, units = self._labels(opened, start)
            if self.stratified:
                classes = y if self.layout.labelled else (y > 0) - 1
                summary = replace(summary, scarce=Scarce.of(classes, units, "groups" not in opened.beside))
            summary = reduce(add, map(Summary.of, self._blocks(opened, start, y, units, check=True)), summary)
        if self.trusting and not summary.finite:
            raise Surprise
        return summary

    def _labels(self, opened: Opened, start: int) -> tuple[Array, Array]:
        """Each row's class or number, and what decides its fold: its group, or else its position."""
        y = (
            self._looked_up(opened.cells("y"), self.classes)
            if self.layout.labelled
            else opened.kept(opened.y)
        )
        if "groups" not in opened.beside:
            return y, start + opened.kept(np.arange(len(opened.chunk)))
        cells = opened.cells("groups").distinct()
        name, missing = self.layout.name("groups"), read_target(cells.values, "groups", "labels").missing
        replace(cells, name=name).refuse(
            missing, "no label", "Give those rows a group or a fold, or drop them."
        )
        if self.group_units is not None:
            return y, self._looked_up(cells, self.group_units)
        return y, cells.spread(hashed(cells.values.to_list(), self.seed))

    def _blocks(self, opened: Opened, start: int, y: Array, units: Array, check: bool) -> Iterator[Block]:
        rows, weights = opened.kept(np.arange(len(opened.chunk))), opened.kept(opened.weights)
        if "groups" in opened.beside:
            folds = (units % self.folds).astype(np.intp)
        else:
            folds = random_folds(units, self.folds, self.seed)
        folds = self.deal.applied(units, folds) if self.deal else folds
        offset = None if opened.offset is None else opened.kept(opened.offset)
        y = (y[None] if self.outputs == 1 else y == np.arange(self.outputs)[:, None]).astype(
            float, copy=False
        )
        if self.quadratic and offset is not None:
            y = y - offset
        on_gpu = self.device.rows_in_a_block(self.width) if self.device else 0
        for run in threads.slices(len(rows), max(rows_in_a_chunk(self.width), 2 * self.width, on_gpu)):
            whole = run.stop - run.start == len(opened.chunk)
            X = self._features(opened.chunk, None if whole else rows[run], check)
            device = self.device or Device.of(X)
            own = None if offset is None else offset[run]
            yield Block(device.put(X), y[:, run], weights[run], own, folds[run], start + rows[run], device)

    def _looked_up(self, cells: Cells, numbers: Mapping[Any, int]) -> Array:
        cells = cells.distinct()
        found = np.array([numbers.get(label, ABSENT) for label in cells.values.to_list()])
        if self.trusting and (found == ABSENT).any():
            raise Surprise
        cells.refuse(
            found == ABSENT,
            "a label that an earlier pass lacked",
            "Keep the data unchanged until the fit ends.",
        )
        return cells.spread(found)

    def _features(self, chunk: Chunk, rows: Array | None, check: bool) -> Any:
        if self.encoding is None:
            return _checked_array(chunk.X, rows, check, self.device)
        if not self.trusting:
            X = self.encoding.transform(chunk.X if rows is None else take_rows(chunk.X, rows))
            return X.toarray() if arrays.is_sparse(X) else X
        frame = open_frame(chunk.X, rows)
        positions = _positions(frame, self.encoding.names)
        if not frame.numeric[positions].all():
            raise Surprise
        return frame.numbers(positions)


def _checked_array(X: Any, rows: Array | None, check: bool, device: Device | None) -> Any:
    if on_device(X):
        arrays.as_numbers(to_host(X[:1, :1]), "X")  # Refuses a complex type.
    else:
        X = arrays.as_features(X)
    device = device or Device.of(X)
    X = device.put(X)
    xp = device.xp
    if check and not bool(xp.all(xp.isfinite(X))):
        arrays.as_matrix(arrays.as_features(to_host(X))).check_finite()
    return X if rows is None else xp.take(X, device.put(rows), axis=0)
