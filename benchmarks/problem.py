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
    y: np.ndarray  # unit variance, class codes, counts, (n, targets), or (time, event) with no ties
    family: str
    l1_ratio: float
    lams: np.ndarray
    folds: np.ndarray  # each row's fold
    group_size: int = 1  # runs of this many columns enter together
    relaxed: bool = False  # each solution's features are refitted with no penalty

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
            scalars = {name: f[name].item() for name in ("family", "l1_ratio", "group_size", "relaxed")}
            return cls(X, f["y"], lams=f["lams"], folds=f["folds"], **scalars)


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


def penalty_norms(values: np.ndarray, family: str, group_size: int) -> np.ndarray:
    """For (..., K, p) values, the size of each part that the penalty keeps or drops as a whole."""
    squares = (values**2).sum(axis=-2, keepdims=True) if family == "multigaussian" else values**2
    return np.sqrt(squares.reshape(*values.shape[:-2], -1, group_size).sum(axis=-1))


def null_residual(y: np.ndarray, family: str) -> np.ndarray:
    if family == "cox":
        rank = y[:, 0].argsort().argsort()
        return y[:, 1] - np.cumsum(y[rank.argsort(), 1] / np.arange(len(y), 0, -1))[rank]
    Y = one_hot(y) if family == "multinomial" else y
    return Y - Y.mean(axis=0)


def pose(X, y, family: str, l1_ratio: float, rng, group_size: int = 1, relaxed: bool = False) -> Problem:
    """Add the grid and the folds to a standardised X and its target."""
    n, p = X.shape
    y = np.asarray(y, dtype=float)
    if family == "gaussian":
        y = (y - y.mean()) / y.std()  # glmnet rescales y, so only then do all share one objective
    pull = penalty_norms(np.atleast_2d((X.T @ null_residual(y, family)).T), family, group_size)
    largest = pull.max() / (n * np.sqrt(group_size) * max(l1_ratio, 1e-3))
    depth = 1e-2 if sp.issparse(X) or n <= p else 1e-4
    if (relaxed or family == "cox") and n <= p:
        depth = 0.05  # further down the fit nears saturation, and glmnet returns a short path
    lams = largest * np.geomspace(1, depth, N_LAMS)
    return Problem(X, y, family, l1_ratio, lams, rng.permutation(n) % N_FOLDS, group_size, relaxed)
