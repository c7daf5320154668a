"""A model's linear predictor on data that is read a block at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.columns.arrays import is_table
from shrinkage.columns.frames import open_frame
from shrinkage.columns.names import find_column
from shrinkage.devices import to_host
from shrinkage.errors import InputError
from shrinkage.io.pieces import Chunk, blaming
from shrinkage.io.sources import open_source


@dataclass(frozen=True)
class _Predictor:
    predict: Callable[[Any, Any], Array]
    offset_column: str | None

    def __call__(self, chunk: Chunk, _: int) -> list[Array]:
        X, offset = chunk.X if is_table(chunk.X) else to_host(chunk.X), chunk.beside.get("offset")
        with blaming(chunk.source, chunk.first_row):
            if self.offset_column is not None:
                offset = X[find_column(open_frame(X).names, self.offset_column)]
            return [self.predict(X, offset)] if len(chunk) else []


def by_chunks(predict: Callable[[Any, Any], Array], X: Any, offset: Any, categories: Sequence[str]) -> Array:
    """`predict` of each chunk and its offset, in order, as one NumPy array."""
    backend = open_source(X, {} if offset is None else {"offset": offset}, categories)
    with threads.budget(None):
        parts = backend.run(_Predictor(predict, offset if isinstance(offset, str) else None), add)
    if not parts:
        raise InputError("X has no rows. Check the step that selected them.")
    return np.concatenate(parts)
