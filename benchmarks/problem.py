"""What a contestant is given and what it returns. NumPy and SciPy only: the peers import this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

N_LAMS = 100
N_FOLDS = 10


@dataclass(frozen=True)
class Problem:
    X: Any  # unit variance: centred and in C order if dense, else CSC
    y: np.ndarray  # unit variance, or class codes
    family: str
    l1_ratio: float
    lams: np.ndarray
    folds: np.ndarray  # each row's fold

    @property
    def sparse(self) -> bool:
        return sp.issparse(self.X)

    @property
    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The folds as (train, test) indices."""
        return [(np.flatnonzero(self.folds != k), np.flatnonzero(self.folds == k)) for k in range(N_FOLDS)]

    def save(self, file: Path) -> None:
        fields = dict(vars(self))
        if self.sparse:
            X = fields.pop("X")
            fields.update(data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape)
        np.savez(file, **fields)

    @classmethod
    def load(cls, file: Path) -> "Problem":
        with np.load(file) as f:
            X = f["X"] if "X" in f else sp.csc_matrix((f["data"], f["indices"], f["indptr"]), f["shape"])
            return cls(X, f["y"], str(f["family"]), float(f["l1_ratio"]), f["lams"], f["folds"])


class Fit(NamedTuple):
    coefs: Any  # (n_lams, p) or (n_lams, K·p), dense or sparse
    intercepts: np.ndarray  # (n_lams,) or (n_lams, K)
    held_out: Any = ()  # cross-validated MSE or log-loss at each lam


def to_dense(A) -> np.ndarray:
    return A.toarray() if sp.issparse(A) else np.asarray(A)


def one_hot(y: np.ndarray) -> np.ndarray:
    return np.eye(int(y.max()) + 1)[y.astype(int)]


def standardise(X):
    """Scale the columns to unit variance and drop the constant ones. Only dense ones are centred."""
    if not sp.issparse(X):
        X = X[:, np.ptp(X, axis=0) > 0]
        X -= X.mean(axis=0)
        X /= X.std(axis=0)
        return np.ascontiguousarray(X)
    X = sp.csc_matrix(X, dtype=float)
    variance = np.ravel(X.power(2).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2
    X = X[:, variance > 0]
    X.data /= np.repeat(np.sqrt(variance[variance > 0]), np.diff(X.indptr))
    X.sort_indices()
    return X


def pose(X, y, family: str, l1_ratio: float, rng: np.random.Generator) -> Problem:
    """Add the grid and the folds to a standardised X and its target."""
    n, p = X.shape
    y = np.asarray(y, dtype=float)
    if family == "gaussian":
        y = (y - y.mean()) / y.std()  # glmnet rescales y, so only then do all share one objective
    Y = one_hot(y) if family == "multinomial" else y
    largest = np.abs(X.T @ (Y - Y.mean(axis=0))).max() / (n * max(l1_ratio, 1e-3))
    depth = 1e-2 if sp.issparse(X) or n <= p else 1e-4
    lams = largest * np.geomspace(1, depth, N_LAMS)
    return Problem(X, y, family, l1_ratio, lams, rng.permutation(n) % N_FOLDS)
