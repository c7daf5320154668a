"""What a fitted model can still learn from its training rows, when it is first read or saved.

A fit does none of this work. The model keeps a reference to the rows, which no file or pickle carries.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.errors import DataWarning
from shrinkage.results import HeldOut
from shrinkage.targets.observations import Observations

if TYPE_CHECKING:
    from shrinkage.model.known import Known
    from shrinkage.model.model import Model

# The rows and columns of an array that are compared, to see whether it was changed after the fit.
_WATCHED_ROWS, _WATCHED_COLUMNS = 8, 256


@dataclass(frozen=True, eq=False)
class Training:
    """The rows in memory, or else a sample of their input features.

    Attributes:
        given: With values in place of names. None for rows that were streamed.
        sample: The input features of a sample of streamed rows.
        held_out: Gives every row's held-out prediction at a `lam`.
    """

    given: Observations | None
    decimal: str | None = None
    sample: Any = None
    held_out: Callable[[float], HeldOut] | None = None
    fingerprint: bytes = b""

    @classmethod
    def of(cls, given: Observations, decimal: str | None, held_out: Any = None) -> "Training":
        given = replace(given, X=_detached(given.X), y=_detached(given.y), table=None)
        return cls(given, decimal, None, held_out, _fingerprint(given))

    @property
    def is_at_hand(self) -> bool:
        """Whether all the rows are in memory, as they were fitted."""
        return self.given is not None and _fingerprint(self.given) == self.fingerprint

    def targets(self, model: "Model") -> "Known":
        """The rows that count, with no predictions."""
        from shrinkage.model.known import row_reader, targets_of

        assert self.given
        with quietly():
            return targets_of(model, self.given, row_reader(model, self.decimal))[0]

    def rows(self, model: "Model", most: int | None = None) -> "tuple[Any, Known, float]":
        """X and the known rows with their η, for at most so many; and the share of all rows that they are."""
        assert self.given
        known, X = self.targets(model), self.given.X
        total = len(known.weights)
        if most is not None and total > most:
            known = known.take(np.sort(np.random.default_rng(0).choice(total, most, replace=False)))
        if len(known.positions) < self.given.n_rows:
            X = arrays.rows_of(X, known.positions)
        with quietly():
            eta = model.base_predictor(X).T + known.offset
        return X, replace(known, eta=eta), len(known.weights) / total

    def array_means(self, model: "Model") -> Array | None:
        """The mean of each column in use, and 0 for the others. None for a sparse matrix, whose base is 0."""
        if not (self.given and isinstance(X := self.given.X, np.ndarray) and self.is_at_hand):
            return None
        means, used = np.zeros(X.shape[1]), model.used_columns
        if self.given.sample_weight is None:
            means[used] = (np.ones(len(X)) @ X / len(X) if X.dtype == float else X.mean(0, np.float64))[used]
        else:
            known = self.targets(model)
            weights = np.bincount(known.positions, known.weights / known.weights.sum(), len(X))
            means[used] = np.einsum("i,ij->j", weights, X)[used]
        return means


@contextmanager
def quietly() -> Iterator[None]:
    """Reading the rows again must not repeat the warnings of the first time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        yield


def _detached(values: Any) -> Any:
    """A table on the same memory, which keeps its columns when the user's own loses or replaces some."""
    if hasattr(values, "iloc"):
        return values.copy(deep=False)
    return values.clone() if type(values).__module__.startswith("polars") else values


def _fingerprint(given: Observations) -> bytes:
    watched = (own for own in (given.X, given.y) if isinstance(own, np.ndarray) and own.ndim)
    most = _WATCHED_ROWS, _WATCHED_COLUMNS
    return b"".join(
        own[
            tuple(slice(None, None, size // limit + 1) for size, limit in zip(own.shape, most, strict=False))
        ].tobytes()
        for own in watched
    )
