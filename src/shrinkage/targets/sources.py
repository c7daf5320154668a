"""Observations whose X is a source: a file, a lazy table, a Dask collection or an array on a device.

It imports the readers late, since a plain array needs none of them.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.columns import arrays
from shrinkage.columns.codes import CodeCounts
from shrinkage.errors import InputError
from shrinkage.io import large
from shrinkage.spec.model_spec import LOGISTIC
from shrinkage.targets.chunk_roles import ChunkRoles
from shrinkage.targets.classes import looks_like_classes
from shrinkage.targets.observations import Observations, name_of

if TYPE_CHECKING:
    from shrinkage.devices import Device
    from shrinkage.io.backends import Backend
    from shrinkage.io.pieces import Chunk


# Two classes and some codes for missing are fewer distinct values than this.
_ENOUGH_VALUES = 6


def is_file(X: object) -> bool:
    return isinstance(X, str | os.PathLike) or type(X).__module__ == "shrinkage.io.sources"


def is_source(X: object) -> bool:
    """Whether X must be read before its rows are at hand."""
    return type(X) is not np.ndarray and (is_file(X) or large.is_streamed(X))


def should_stream(given: Observations) -> bool:
    """Whether to read X a block at a time: a file if it is large, and any other source."""
    if given.stream is False or not is_source(given.X):
        return False
    if not is_file(given.X):
        return True
    from shrinkage.io.sources import can_stream

    return can_stream(given.X, only_if_large=not given.stream)


def open_chunks(
    given: Observations, as_text: Sequence[str] = (), device: "Device | None" = None
) -> tuple["Backend", ChunkRoles]:
    """The back end that reads X in chunks, and how to find the rest in each."""
    from shrinkage.io.sources import open_source

    roles, beside = _split(given)
    return open_source(given.X, beside, [*as_text, *_label_columns(given)], device), roles


def read_into_memory(given: Observations, as_text: Sequence[str] = ()) -> Observations:
    """The same observations with X as a table or an array. Names of columns are still names."""
    if not is_source(given.X):
        return given
    from shrinkage.io.sources import read_whole
    from shrinkage.io.svmlight import SparseTable

    roles, beside = _split(given)
    X, beside = read_whole(given.X, beside, [*as_text, *_label_columns(given)])
    read = replace(roles.join(X, beside), stream=given.stream)
    if not isinstance(X, SparseTable):
        return read
    y, groups = (X.labels if read.y is None else read.y), (X.groups if read.groups is None else read.groups)
    return replace(read, X=X.matrix, y=y, groups=groups, first_index=X.first_index)


def _split(given: Observations) -> tuple[ChunkRoles, dict[str, Any]]:
    given = replace(given.with_target_names(), from_file=given.from_file or is_file(given.X))
    return ChunkRoles.split(given)


def _label_columns(given: Observations) -> list[str]:
    """The columns whose cells must stay as written: the group 1.10 is not 1.1."""
    return [name for name in (given.groups, given.strata) if isinstance(name, str)]


def columns_of(given: Observations) -> list[str] | None:
    """The names of X's columns; None for an array."""
    names = _glance(open_chunks(given)[0], chunk_shape)[0] if is_source(given.X) else _names(given.X)
    return None if names is None else list(names)


def _glance(backend: "Backend", function: Callable[["Chunk"], Any]) -> Any:
    """`function` of a source's first rows."""
    from shrinkage.io.pieces import shortened

    return replace(backend, pieces=list(map(shortened, backend.pieces))).first(function)


def chunk_shape(chunk: "Chunk") -> tuple[tuple[str, ...] | None, int]:
    """The names of a chunk's columns, if it has them, and their number."""
    return _names(chunk.X), chunk.X.shape[1]


def _names(X: Any) -> tuple[str, ...] | None:
    if not arrays.is_table(X):
        return None
    from shrinkage.columns.frames import open_frame

    return open_frame(X).names


def likely_family(given: Observations, decimal: str | None = None, missing: Any = None) -> str:
    """Logistic for a target of text, true and false or two numbers, and else Gaussian."""
    if not is_source(given.X):
        values = _some_targets(given.by_name(keep_columns=True), decimal, missing)
    else:
        from shrinkage.io.pieces import blaming

        backend, roles = open_chunks(given)

        def of_chunk(chunk: "Chunk", _: int = 0) -> list[Any]:
            with blaming(chunk.source, chunk.first_row):
                return _some_targets(
                    roles.join(chunk.X, chunk.beside).by_name(keep_columns=True), decimal, missing
                )

        values = _glance(backend, of_chunk)
        if len(values) < _ENOUGH_VALUES and not any(isinstance(value, str | bool) for value in values):
            values = backend.run(of_chunk, add) or []
    known = np.array(values)
    if known.dtype.kind in "if" and len(distinct := np.unique(known)) < _ENOUGH_VALUES:
        codes = CodeCounts.of(distinct, np.full(len(distinct), 2)).codes()
        known = distinct[~np.isin(distinct, [code for code in codes if code < 0])]
    return LOGISTIC if looks_like_classes(known) else "gaussian"


def _some_targets(given: Observations, decimal: str | None, missing: Any) -> list[Any]:
    """A few distinct values of the target, which tell classes from numbers."""
    y = given.y
    if y is None:
        raise InputError("This fit requires y to be passed, but the target y is None. Give one for each row.")
    if not (isinstance(y, np.ndarray) and y.dtype.kind in "iuf"):
        from shrinkage.columns.target import read_target

        name = name_of(y) or "y"
        markers = missing.get(name, ()) if isinstance(missing, Mapping) else missing or ()
        target = read_target(y, name, "auto", decimal, markers)
        y = target.values[~target.missing]
    return (arrays.distinct(y)[0] if y.dtype == object else np.unique(y))[:_ENOUGH_VALUES].tolist()
