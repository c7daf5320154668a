"""The rows that a model is applied to, whole or a chunk at a time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import add
from typing import TYPE_CHECKING, Generic, TypeVar

from shrinkage import threads
from shrinkage.columns import arrays
from shrinkage.devices import to_host
from shrinkage.errors import InputError
from shrinkage.targets.chunk_roles import ChunkRoles
from shrinkage.targets.observations import Observations
from shrinkage.targets.sources import is_file, open_chunks, read_into_memory, should_stream

if TYPE_CHECKING:
    from shrinkage.io.pieces import Chunk
    from shrinkage.model.model import Model

Result = TypeVar("Result")


@dataclass(frozen=True)
class _OnChunk(Generic[Result]):
    """Applies a function to a chunk's observations. It can be sent to a worker."""

    function: Callable[[Observations], Result]
    roles: ChunkRoles
    by_name: bool

    def __call__(self, chunk: "Chunk", _: int = 0) -> list[Result]:
        from shrinkage.io.pieces import blaming

        X = chunk.X if arrays.is_table(chunk.X) else to_host(chunk.X)
        with blaming(chunk.source, chunk.first_row):
            given = self.roles.join(X, chunk.beside).by_name(keep_columns=self.by_name)
            return [self.function(given)] if len(chunk) else []


def map_chunks(
    model: "Model", given: Observations, function: Callable[[Observations], Result]
) -> list[Result]:
    """`function` of the rows in memory, or of each chunk in order, on several threads or on a cluster."""
    given = _expecting(model, given)
    if not should_stream(given):
        return [function(in_memory(model, given))]
    backend, roles = open_chunks(given, _text_columns(model, given))
    with threads.budget(None), warnings_merged():
        results = backend.run(_OnChunk(function, roles, model.encoding is not None), add)
    if not results:
        raise InputError("X has no rows. Check the step that selected them.")
    return results


def each_chunk(
    model: "Model", given: Observations, function: Callable[[Observations], Result]
) -> Iterator[Result]:
    """The same for files, one at a time, so that the results need not all be held."""
    given = _expecting(model, given)
    if not should_stream(given):
        yield function(in_memory(model, given))
        return
    backend, roles = open_chunks(given, _text_columns(model, given))
    on_chunk = _OnChunk(function, roles, model.encoding is not None)
    for piece in backend.pieces:
        for chunk in piece.chunks():
            yield from on_chunk(chunk)


def _expecting(model: "Model", given: Observations) -> Observations:
    """Tells a file's reader the model's columns, which it then keeps even if they look like an index."""
    if not is_file(given.X):
        return given
    from shrinkage.io.sources import Files

    files = given.X if isinstance(given.X, Files) else Files(given.X)
    options = replace(files.options, expected=[*files.options.expected, *model.needed_columns])
    return replace(given, X=replace(files, options=options))


def _text_columns(model: "Model", given: Observations) -> tuple[str, ...]:
    options = getattr(given.X, "options", None) if is_file(given.X) else None
    return model.text_columns(options and options.decimal)


def in_memory(model: "Model", given: Observations) -> Observations:
    # A model of a table finds its columns by name. One of an array takes all that have no other role.
    given = (
        read_into_memory(given, _text_columns(model, given))
        .with_target_names()
        .by_name(model.encoding is not None)
    )
    if given.first_index is None:
        return given if arrays.is_table(given.X) else replace(given, X=arrays.as_features(given.X))
    if model.encoding:
        raise InputError("This model needs named columns, which an svmlight file lacks. Give it a table.")
    from shrinkage.io.svmlight import SparseTable

    first_index = given.first_index if model.first_index is None else model.first_index
    table = SparseTable(given.X, given.y, given.first_index)
    return replace(given, X=table.features(model.n_inputs, first_index))


@contextmanager
def warnings_merged() -> Iterator[None]:
    """Gives each kind of warning once, not once for each chunk."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    kinds: dict[str, list[warnings.WarningMessage]] = {}
    for warning in caught:
        kinds.setdefault(str(warning.message).partition(":")[0], []).append(warning)
    for first, *others in kinds.values():
        more = f" The same holds in {len(others):,} more parts of the data." if others else ""
        warnings.warn(f"{first.message}{more}", first.category, stacklevel=3)
