"""Learning an encoding from a table in memory: plain numbers in blocks, and other columns one by one."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.columns.codes import (
    column_ends,
    may_hold_codes,
    without_codes,
)
from shrinkage.columns.frames import Frame, open_frame
from shrinkage.columns.missing import MissingValues, as_codes
from shrinkage.columns.names import (
    find_position,
    list_names,
    may_be_index,
)
from shrinkage.columns.numbers import check_decimal
from shrinkage.errors import DataWarning, InputError
from shrinkage.terms.encoders import (
    CategoryColumn,
    Column,
    NumberColumn,
)
from shrinkage.terms.encoding import Encoded, Encoding, column_blocks, is_plain, with_own_markers
from shrinkage.terms.learner import Learner, Learnt

# A tile is under 1 MB, so that it stays in the cache between its sum and its ends. It has at least this many
# rows, so that merging the tiles' results costs little beside finding them.
_TILE_CELLS, _TILE_ROWS = 100_000, 100
# Operations to learn a cell. Short columns are mostly Python, which threads cannot share.
_WORK_PER_ROW = 200


def learn_encoding(
    table: Any,
    *,
    weights: Array | None = None,
    categorical: Sequence[str] = (),
    drop_reference: bool = False,
    rows: Array | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: MissingValues | None = None,
    few_passes: bool = False,
) -> Encoded:
    """Learn how to encode a pandas, Polars or Arrow table, and encode it.

    Args:
        weights: A positive weight for each training row, for the means.
        categorical: Columns to treat as categories, whatever they hold.
        drop_reference: Give the first level of each category no indicator, as an unpenalised fit needs.
        rows: A mask or indices of the training rows. Errors still count rows in the whole table.
        decimal: The decimal mark, for text columns whose own cells do not settle it.
        day_first: The order of day and month, likewise.
        missing: Values that mean "missing", beside the usual markers and the codes that are found.
        few_passes: The features will be read too seldom to be worth writing many indicators out.
    """
    check_decimal(decimal)
    frame = open_frame(table, rows)
    if not frame.n_rows or not frame.names:
        raise InputError(f"The table has {frame.n_rows} rows and {len(frame.names)} columns. It needs both.")
    categorical = [categorical] if isinstance(categorical, str) else categorical
    marked = {find_position(frame.names, str(name)) for name in categorical}
    plain = frame.numeric.copy()
    plain[list(marked)] = False
    plain[[j for j, name in enumerate(frame.names) if may_be_index(name)]] = False

    learner = Learner(weights, drop_reference, decimal, day_first, missing or MissingValues())
    plain[with_own_markers(learner.missing, frame.names)] = False

    means, ends = np.full(len(frame.names), np.nan), np.zeros((2, len(frame.names)))
    everything = np.arange(len(frame.names))
    for block in [everything] if plain.all() else column_blocks(everything[plain], frame.n_rows):
        numbers = frame.numbers(block)
        known = without_codes(numbers, as_codes(learner.missing.everywhere))
        means[block], ends[:, block] = _means_if_plain(known, weights)
    others = np.flatnonzero(~np.isfinite(means)).tolist()
    if not others:
        return Encoded(learnt_encoding(frame.names, means, {}, learner, ends), numbers)
    numbers = known = np.empty(0)  # Frees the copy of an all-numeric table before the matrix is made.

    learnt = _learn_each(learner, frame, others, marked)
    means[others], special = np.nan, {}
    for position, (column, values) in learnt.items():
        ends[:, position] = 0
        if values is not None and not isinstance(column, CategoryColumn):
            ends[:, position] = np.nanmin(values), np.nanmax(values)
        if plain[position] and is_plain(column):  # It was only suspected of having codes.
            means[position] = column.mean
        else:
            special[position] = column
    encoding = learnt_encoding(frame.names, means, special, learner, ends)
    read = {position: values for position, (_, values) in learnt.items() if values is not None}
    return Encoded(encoding, encoding.assemble(frame, everything, read, few_passes))


def _learn_each(learner: Learner, frame: Frame, positions: list[int], marked: set[int]) -> dict[int, Learnt]:
    """Learns long columns on several threads. Of several faults, the first column's is raised."""

    def learn(position: int) -> Learnt | InputError:
        try:
            return learner.learn(frame.cells(position), position in marked)
        except InputError as fault:
            return fault

    learnt = {}
    for position, found in zip(
        positions, threads.each(learn, positions, _WORK_PER_ROW * frame.n_rows), strict=True
    ):
        if isinstance(found, InputError):
            raise found
        learnt[position] = found
    return learnt


def learnt_encoding(
    names: tuple[str, ...], means: Array, special: dict[int, Column], learner: Learner, ends: Array
) -> Encoding:
    """The encoding of columns that have just been learnt, with a warning of any codes for "missing"."""
    marks = {column.decimal for column in special.values() if isinstance(column, NumberColumn)} - {None}
    decimal = learner.decimal or (marks.pop() if len(marks) == 1 else None)
    marked = with_own_markers(learner.missing, names)
    ends[:, [j for j in marked if not learner.missing.detects_codes(names[j])]] = 0
    encoding = Encoding(names, means, special, decimal=decimal, missing=learner.missing, ends=ends)
    if not np.diff(encoding.starts).any():
        first = encoding.column(0)
        raise InputError(
            f"No column can be a feature. Add one that varies. {first.name!r}: {first.describe()}"
        )
    columns_of = defaultdict(list)
    for name, codes in encoding.missing_codes.items():
        columns_of[codes].append(name)
    if columns_of:
        places = "; ".join(f"{codes} in {list_names(columns)}" for codes, columns in columns_of.items())
        warnings.warn(
            f"Read as missing, being repeated and far outside the other values: {places}.",
            DataWarning,
            stacklevel=3,
        )
    return encoding


def _means_if_plain(block: Array, weights: Array | None) -> tuple[Array, Array]:
    """Each column's mean and its ends. The mean is not finite if it has a gap or may have a code for one."""
    n, width = block.shape
    shares = None if weights is None else weights / weights.sum()
    height = min(n, _TILE_CELLS) if block.flags.f_contiguous else max(_TILE_CELLS // width, _TILE_ROWS)
    tiles = list(product(threads.slices(n, height), threads.slices(width, max(_TILE_CELLS // height, 1))))

    def summarise(at: tuple[slice, slice]) -> tuple[Array, Array, Array]:
        tile = block[at]
        with np.errstate(over="ignore", invalid="ignore"):
            if shares is None:
                part = tile.sum(axis=0, dtype=np.float64) / n
            else:
                part = np.einsum("i,ij->j", shares[at[0]], tile, dtype=np.float64)
        return part, *column_ends(tile)

    means, lowest, highest = np.zeros(width), np.full(width, np.inf), np.full(width, -np.inf)
    parts = threads.each(summarise, tiles, 10 * block.size)
    with np.errstate(over="ignore", invalid="ignore"):
        for (_, columns), (part, low, high) in zip(tiles, parts, strict=True):
            means[columns] += part
            lowest[columns], highest[columns] = np.fmin(lowest[columns], low), np.fmax(highest[columns], high)
    means[may_hold_codes(lowest, highest, block)] = np.nan
    return means, np.array([lowest, highest])


def warn_of_look_alikes(encoding: Encoding) -> None:
    for column in encoding.special.values():
        if isinstance(column, CategoryColumn) and (twins := column.look_alikes()):
            warnings.warn(
                f"Column {column.name!r} has levels that look alike, such as {twins[0]!r} and {twins[1]!r}. "
                "They are kept apart; if they mean the same, spell them one way.",
                DataWarning,
                stacklevel=2,
            )
