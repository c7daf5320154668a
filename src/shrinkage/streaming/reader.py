"""From a chunk of the user's data to blocks of numbers, each row with its fold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.columns.codes import column_ends, may_hold_codes
from shrinkage.columns.frames import open_frame, take_rows
from shrinkage.columns.names import match_names
from shrinkage.design.coded_table import CodedTable, dense_pays, whole
from shrinkage.devices import Device, on_device, to_host
from shrinkage.errors import InputError
from shrinkage.io.pieces import Chunk, blaming, rows_in_a_chunk
from shrinkage.selection.copies import TOP_ROWS, CopySample, RowHasher, target_key
from shrinkage.selection.dealing import Census, FoldRule, group_units, strata_of
from shrinkage.streaming.block import RowBlock
from shrinkage.streaming.first_pass import FirstPass
from shrinkage.streaming.schema import ChunkOpener, OpenedChunk
from shrinkage.targets.beside import read_labels
from shrinkage.targets.response import Response, TargetSummary, UnknownClass
from shrinkage.terms.summary import FeatureSummary, dense_column
from shrinkage.terms.terms import Terms

_KEEP_UNCHANGED = "Keep the data unchanged during the fit."


class SchemaMismatch(Exception):
    """A chunk holds what the first did not: text, a missing value, a code for one, or a new class."""


class CopiesSeen(Exception):
    """The rows read so far have copies, so a pass that deals them by position is likely to be wasted."""


@dataclass(frozen=True)
class Dealing:
    """How rows get their folds.

    Attributes:
        wanted: The number of folds asked for; 1 for none.
        hasher: Finds copied rows, unless the user gave groups.
        by_copies: Whether copies were found, so that a row's unit is its hash.
        stops_at_copies: Whether the first pass ends as soon as it sees some.
    """

    rule: FoldRule
    wanted: int = 1
    hasher: RowHasher | None = None
    by_copies: bool = False
    stops_at_copies: bool = False

    def watch(self, found: FirstPass) -> None:
        if self.stops_at_copies and found.copies and found.copies.has_copies():
            raise CopiesSeen


@dataclass(frozen=True)
class BlockReader:
    """Turns a chunk into blocks.

    Attributes:
        terms: Their encoding reads the chunk, and any products and splines are added.
        device: None leaves a block where it is.
        trusting: Whether the encoding and the classes were learnt from the first chunk alone.
        splines: None unless products or splines are still to be learnt; then the features with a spline.
        sparse: Whether the categories have so many levels that sums of products are kept sparse.
        with_gaps: Whether NaN in an array is a missing value. `by_column` keeps it, and all else reads 0.
    """

    opener: ChunkOpener
    response: Response
    terms: Terms
    dealing: Dealing
    device: Device | None = None
    trusting: bool = False
    splines: tuple[int, ...] | None = None
    sparse: bool = False
    with_gaps: bool = False

    def __call__(self, chunk: Chunk, start: int) -> Iterator[RowBlock]:
        if len(chunk):
            with blaming(chunk.source, chunk.first_row):
                yield from (block for block, _ in self._blocks(self.opener.open(chunk), start, check=False))

    def by_column(self, chunk: Chunk, start: int) -> Iterator[RowBlock]:
        """Blocks whose X is each column in use by its position, as `Encoding.read` gives them."""
        if len(chunk):
            with blaming(chunk.source, chunk.first_row):
                blocks = self._blocks(self.opener.open(chunk), start, check=False, by_column=True)
                yield from (block for block, _ in blocks)

    def first_pass(self, chunk: Chunk, start: int = 0) -> FirstPass | None:
        """The chunk's summary. It also checks what later passes take for granted."""
        if not len(chunk):
            return None
        with blaming(chunk.source, chunk.first_row):
            opened = self.opener.open(chunk)
            found = FirstPass(target=TargetSummary.of(opened.rows))
            for block, labels in self._blocks(opened, start, check=True):
                if self.dealing.wanted > 1 and not self.terms.is_expanded:
                    found += FirstPass(census=self._census(block, labels), copies=self._copies(block))
                    self.dealing.watch(found)
                found += replace(FirstPass.of(block, self.sparse), features=self._feature_summaries(block))
        if self.trusting and not found.finite:
            raise SchemaMismatch
        return found

    def census(self, chunk: Chunk) -> Census | None:
        """The census of the chunk's first block."""
        with blaming(chunk.source, chunk.first_row):
            blocks = self._blocks(self.opener.open(chunk), 0, check=False)
            return next((self._census(block, labels) for block, labels in blocks), None)

    def top_inputs(self, chunk: Chunk) -> Array:
        """The input features of the first rows that have a target."""
        with blaming(chunk.source, chunk.first_row):
            given, rows = self.opener.open(chunk)
            top = rows.original(np.arange(min(TOP_ROWS, len(rows.weights))))
            X = self._inputs(given.X, top, check=False) if len(top) else np.zeros((0, self.terms.inputs))
            return X.toarray() if isinstance(X, CodedTable) else to_host(X)

    @property
    def _may_code(self) -> bool:
        """Whether categories may stay codes. A GPU, products, splines and coupled classes need floats."""
        plain = self.device is None and self.splines is None and not self.terms.is_expanded
        return self.sparse or (plain and self.terms.encoding is not None and not self.response.family.coupled)

    @property
    def _rows_in_a_block(self) -> int:
        width = self.terms.width
        # A number with gaps stores two columns: its values, and their indicator.
        stored = len(self.terms.column_names) + len(self.terms.fills) if self._may_code else width
        if not dense_pays(rows_in_a_chunk(stored), width, stored):
            return max(rows_in_a_chunk(stored), 2 * width)
        return max(
            rows_in_a_chunk(width), 2 * width, self.device.rows_in_a_block(width) if self.device else 0
        )

    def _blocks(
        self, opened: OpenedChunk, start: int, check: bool, by_column: bool = False
    ) -> Iterator[tuple[RowBlock, dict[int, str] | None]]:
        """Each block, and the labels of its units if they are groups."""
        given, rows = opened
        if not len(rows.weights):
            return
        y, weights, offset = self._target(opened)
        at, labels = rows.original(np.arange(len(weights))), None
        units = positions = start + at
        if self.dealing.rule.grouped and not self.dealing.by_copies:
            groups, codes = read_labels(given, "groups", rows.mask)
            units, labels = group_units(groups.tolist())
            units = units[codes]
        for run in threads.slices(len(at), len(at) if by_column else self._rows_in_a_block):
            own, own_units = None if run.stop - run.start == given.n_rows else at[run], units[run]
            # Blocks by column need their features only to find copies.
            X: Any = y if by_column and not self.dealing.by_copies else self._inputs(given.X, own, check)
            ends = _checked_ends(X) if check and self.trusting and self.terms.encoding else None
            coded = isinstance(X, CodedTable)
            device = self.device or Device.of(X.numbers if coded else X)
            if self.dealing.by_copies:
                assert self.dealing.hasher
                own_units = self.dealing.hasher.units(X if coded else to_host(X), self._target_key(y[:, run]))
                labels = {}
            if by_column:
                X = self._columns(given.X, own)
            elif not coded:
                X = device.put(self.terms.expand(to_host(X)) if self.terms.is_expanded else X)
            block = RowBlock(
                X=X,
                y=y[:, run],
                weights=weights[run],
                offset=None if offset is None else offset[run],
                removed_offset=None if offset is not None or rows.offset is None else rows.offset[run],
                units=own_units,
                folds=self.dealing.rule.folds_of(own_units),
                positions=positions[run],
                device=device,
                ends=ends,
            )
            yield block, labels

    def _target(self, opened: OpenedChunk) -> tuple[Array, Array, Array | None]:
        try:
            return self.response.encode(opened.rows)
        except UnknownClass:
            if self.trusting:
                raise SchemaMismatch from None
            raise InputError(
                f"The target has a class that an earlier pass lacked. {_KEEP_UNCHANGED}"
            ) from None

    def _target_key(self, y: Array) -> Array:
        return target_key(self.response.family, y)

    def _columns(self, X: Any, rows: Array | None) -> dict[int, Array]:
        if self.terms.encoding:
            return self.terms.encoding.read(X, rows)
        X = _checked_array(X, rows, False, None)
        return {j: dense_column(X, j) for j in range(X.shape[1])}

    def _inputs(self, X: Any, rows: Array | None, check: bool) -> Any:
        """The input features of some rows, as a dense array or a `CodedTable`."""
        if (encoding := self.terms.encoding) is None:
            if self.with_gaps:
                X = np.where(np.isnan(X := arrays.as_features(X)), 0, X)
            return _checked_array(X, rows, check, self.device)
        if not self.trusting:
            X = encoding.stored(X if rows is None else take_rows(X, rows))
            if self.sparse and not isinstance(X, CodedTable):
                raise InputError(f"A column has a level that an earlier pass lacked. {_KEEP_UNCHANGED}")
            is_ready = isinstance(X, np.ndarray) or (isinstance(X, CodedTable) and self._may_code)
            return X if is_ready else X.toarray()
        frame = open_frame(X, rows)
        positions = np.array(match_names(encoding.names, frame.names))
        if not frame.numeric[positions].all():
            raise SchemaMismatch
        return frame.numbers(positions)

    def _census(self, block: RowBlock, labels: dict[int, str] | None) -> Census:
        return Census.of(strata_of(self.response.family, block.y), block.units, self.dealing.wanted, labels)

    def _copies(self, block: RowBlock) -> CopySample | None:
        if (hasher := self.dealing.hasher) is None:
            return None
        X, device = block.X, block.device
        if isinstance(X, CodedTable):
            X = X if hasher.key_columns is None else X.columns(hasher.key_columns)
        elif hasher.key_columns is not None:
            X = device.xp.stack([X[:, column] for column in hasher.key_columns.tolist()]).T
        keys = hasher.keys(X if isinstance(X, CodedTable) else to_host(X))
        rows = CopySample.draw(keys, block.positions)
        X = whole(block.X.on(rows)) if isinstance(block.X, CodedTable) else to_host(block.take(rows)).T
        return CopySample.of(hasher, keys[rows], block.positions[rows], X, self._target_key(block.y[:, rows]))

    def _feature_summaries(self, block: RowBlock) -> dict[int, FeatureSummary]:
        if self.splines is None:
            return {}
        return {
            fold: FeatureSummary.of(
                to_host(block.take(rows)).T, block.weights[rows], self.terms, self.splines
            )
            for fold, rows in block.by_fold()
        }


def _checked_ends(numbers: Array) -> Array:
    """The ends of columns that were trusted to have no code for "missing"."""
    lowest, highest = column_ends(numbers)
    if may_hold_codes(lowest, highest, numbers).any():
        raise SchemaMismatch
    return np.array([lowest, highest], np.float64)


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
