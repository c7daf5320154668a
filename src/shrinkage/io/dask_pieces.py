"""From a Dask array or dataframe, and what goes with its rows, to pieces that one computation fills.

Dask optimises each collection on its own, so X and y that are computed apart each get their own shuffle,
and their own order of rows. Here they are always one graph.
"""

import re
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from shrinkage.columns.target import check_same_index
from shrinkage.errors import InputError
from shrinkage.io.backends import Cluster
from shrinkage.io.large import library_of
from shrinkage.io.pieces import MemoryPiece

# Dask's other shuffles give rows in the order in which they happen to arrive.
_ORDERED_SHUFFLE = {"dataframe.shuffle.method": "tasks"}
# The tasks that send rows away, in a shuffle on disk, by tasks or between workers.
_SHUFFLE = re.compile(r"shuffle-(?:partition|transfer)|(?:split|group)-\w*shuffle|hash-join-transfer")


def open_dask(X: Any, values: Mapping[str, Any]) -> Cluster:
    """A back end whose pieces are the partitions of X, each with its share of the values."""
    lengths = None
    if isinstance(X, da.Array):
        X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
        lengths = None if np.isnan(X.shape[0]) else list(X.chunks[0])
    with dask.config.set(_ORDERED_SHUFFLE):
        _refuse_separate_shuffles(X, values)
        if lengths is None and not all(map(_has_own_partitions, values.values())):
            lengths = list(dask.compute(*map(dask.delayed(len), _partitions([X])[0])))
        aligned = [_aligned(given, role, lengths, X) for role, given in values.items()]
        partitions = _partitions([X, *aligned])
    for role, own in zip(values, partitions[1:], strict=True):
        if len(own) != len(partitions[0]):
            raise _misaligned(role)
    pieces = [
        dask.delayed(_piece)(part, dict(zip(values, beside, strict=True)), number)
        for number, (part, *beside) in enumerate(zip(*partitions, strict=True))
    ]
    return Cluster(pieces, lengths=lengths)


def compute_dask(X: Any, values: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """X and the values in memory, with the rows that streaming gives."""
    pieces = dask.compute(*open_dask(X, values).pieces)
    pieces = [piece for piece in pieces if piece.rows] or pieces[:1]
    beside = [piece.values_beside() for piece in pieces]
    return _stacked([piece.X for piece in pieces]), {
        role: _stacked([own[role] for own in beside]) for role in values
    }


def _piece(X: Any, beside: dict[str, Any], number: int) -> MemoryPiece:
    if hasattr(X, "iloc"):
        for role, values in beside.items():
            check_same_index(X, values, role)
    return MemoryPiece(X, beside, f"partition {number} of X", may_change=True)


def _stacked(parts: list[Any]) -> Any:
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    # Unlike pandas' own, it keeps a category whose levels differ between partitions.
    return concat(parts)


def _is_frame(values: Any) -> bool:
    return library_of(values) == "dask" and not isinstance(values, da.Array)


def _has_own_partitions(values: Any) -> bool:
    """Whether it is a Dask collection that cannot be cut anew, because its lengths are unknown."""
    return _is_frame(values) or (isinstance(values, da.Array) and bool(np.isnan(values.shape[0])))


def _aligned(values: Any, role: str, lengths: list[int] | None, X: Any) -> Any:
    """The values as a Dask collection that is cut where X is, or as a list of parts."""
    if _has_own_partitions(values):
        if _is_frame(values) and _is_frame(X) and values.npartitions != X.npartitions:
            raise _misaligned(role)
        return values
    assert lengths is not None
    if not (isinstance(values, da.Array) or hasattr(values, "iloc")):
        values = np.asarray(values)
    if values.shape[:1] != (sum(lengths),):
        count = values.shape[0] if values.shape else 1
        raise InputError(
            f"X has {sum(lengths):,} rows but {role} has {count:,}. They must be the same length."
        )
    if isinstance(values, da.Array):
        return values.rechunk((tuple(lengths), *values.shape[1:]))
    rows = getattr(values, "iloc", values)
    return [
        dask.delayed(rows[start:stop], traverse=False)
        for start, stop in pairwise(accumulate(lengths, initial=0))
    ]


def _partitions(collections: list[Any]) -> list[list[Any]]:
    """The delayed partitions of each collection, from a graph in which they share their common steps."""
    parts = {at: own for at, own in enumerate(collections) if isinstance(own, list)}
    arrays = {at: own for at, own in enumerate(collections) if isinstance(own, da.Array)}
    steps = [step for array in arrays.values() for step in array.dask.layers]
    # Optimising fuses a shared step into each array that uses it, and a random step would then run twice.
    are_apart = len(set(steps)) == len(steps)
    for at, array in arrays.items():
        parts[at] = array.to_delayed(optimize_graph=are_apart).ravel().tolist()
    if frames := {at: own for at, own in enumerate(collections) if _is_frame(own)}:
        first, *others = frames.values()
        together = first.map_partitions(
            _gathered, *others, meta=first._meta, align_dataframes=False, enforce_metadata=False
        ).to_delayed()
        for position, at in enumerate(frames):
            parts[at] = [partition[position] for partition in together]
    return [parts[at] for at in range(len(collections))]


def _gathered(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _refuse_separate_shuffles(X: Any, values: Mapping[str, Any]) -> None:
    """Refuse values that cannot be paired with X by position, because one of them has been shuffled.

    Frames are joined into one query, but an array made from a frame already has a shuffle of its own.
    """
    for role, given in values.items():
        if not (_is_frame(X) and _is_frame(given)) and _shuffles(X) != _shuffles(given):
            raise InputError(
                f"{role} cannot be paired with the rows of X, whose order is not fixed after a merge or a "
                "shuffle. Pass a Dask dataframe and the name of a column, or call persist() on the "
                "dataframe before taking arrays from it."
            )


def _shuffles(values: Any) -> set[Any]:
    """The keys of the tasks in its graph that shuffle rows."""
    if library_of(values) != "dask":
        return set()
    return {key for key in values.__dask_graph__() if _SHUFFLE.search(str(key))}


def _misaligned(role: str) -> InputError:
    return InputError(
        f"{role} must be partitioned as X is. Pass the name of a column, or a Dask series from "
        "the same dataframe."
    )
