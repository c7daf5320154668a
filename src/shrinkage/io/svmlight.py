"""The svmlight format: a label, then index:value for each feature that is not zero."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.errors import InputError

_NUMBER = r"[-+]?[0-9.]++(?:[eE][-+]?[0-9]+)?"
_ROW = re.compile(rf"{_NUMBER}(?:[ \t]+qid:\d+)?[ \t]+\d+:{_NUMBER}(?:\s|$)")
_SUFFIX = re.compile(r"\.(?:svm|svmlight|libsvm)(?:\.\w+)?$", re.IGNORECASE)
_LARGEST_INDEX = 2**31 - 2
# A fit keeps several arrays with an entry for each index, used or not. So a file may reach an index
# beyond this one only if it has as many values.
ALWAYS_INDEXED = 2**24


@dataclass(frozen=True, eq=False)
class SparseTable:
    """The rows of an svmlight file.

    Attributes:
        matrix: CSR. Column j is the file's index `first_index + j`.
        labels: Integers if all are whole numbers.
        first_index: 0 if the file uses that index, else 1.
        groups: Each row's qid, if every row has one.
    """

    matrix: DenseOrSparse
    labels: Array
    first_index: int
    groups: Array | None = None

    def features(self, count: int, first_index: int) -> DenseOrSparse:
        """The matrix with the columns of a model's training file. Other indices contribute nothing.

        A file to predict on may lack index 0 by chance, so its own `first_index` cannot be trusted.
        """
        entries = self.matrix.tocoo()
        columns = entries.col + (self.first_index - first_index)
        known = (columns >= 0) & (columns < count)
        shape = (self.matrix.shape[0], count)
        return _csr((entries.data[known], (entries.row[known], columns[known])), shape)


def is_svmlight(file_name: str, top: str) -> bool:
    """Whether a file is svmlight, by its name or by its first row that has more than a label."""
    if _SUFFIX.search(file_name):
        return True
    for line in top.splitlines():
        row = line.partition("#")[0].strip()
        if row and not re.fullmatch(_NUMBER, row):
            return _ROW.match(row) is not None
    return False


def read_svmlight(data: bytes, source: str) -> SparseTable:
    words = pl.col("text").str.replace("#.*", "").str.extract_all(r"\S+")
    lines = pl.DataFrame({"text": data.decode().splitlines()}, schema={"text": pl.String})
    lines = lines.with_row_index("line", 1).select("line", word=words).filter(pl.col("word").list.len() > 0)
    if not lines.height:
        raise InputError(f"{source} is empty. It needs a line such as '1 3:0.5 7:2' for each row.")
    word = pl.col("word")
    labels = lines.select("line", word.list.first()).with_columns(value=word.cast(pl.Float64, strict=False))
    _refuse(labels.filter(~pl.col("value").is_finite().fill_null(False)), source, "one number as its label")

    halves = word.str.splitn(":", 2).struct
    pairs = lines.with_row_index("row").with_columns(word.list.slice(1)).filter(word.list.len() > 0)
    pairs = pairs.explode("word").with_columns(
        index=halves[0].cast(pl.Int64, strict=False), value=halves[1].cast(pl.Float64, strict=False)
    )
    queries = pairs.filter(word.str.starts_with("qid:"))
    pairs = pairs.filter(~word.str.starts_with("qid:"))
    valid = pl.col("index").is_between(0, _LARGEST_INDEX) & pl.col("value").is_finite()
    _refuse(pairs.filter(~valid.fill_null(False)), source, "index:value, with a finite value")

    most = max(ALWAYS_INDEXED, pairs.height)
    if (beyond := pairs.filter(pl.col("index") > most)).height:
        raise InputError(
            f"{source} has the index {beyond['index'][0]:,} in line {beyond['line'][0]:,}, and the limit for "
            f"a file of {pairs.height:,} values is {most:,}. Number the features consecutively."
        )
    rows, indices, values = (pairs.get_column(name).to_numpy() for name in ("row", "index", "value"))
    first_index = int(indices.min(initial=1))
    shape = (lines.height, int(indices.max(initial=first_index)) + 1 - first_index)
    matrix = _csr((values, (rows.astype(np.int32), (indices - first_index).astype(np.int32))), shape)
    if matrix.nnz < pairs.height:
        _refuse(pairs.filter(~pl.struct("row", "index").is_first_distinct()), source, "each index once")
    y = labels.get_column("value").to_numpy()
    whole = (y == np.round(y)).all() and np.abs(y).max() < 2**53
    groups = queries.get_column("word").to_numpy() if queries.height == lines.height else None
    return SparseTable(matrix, y.astype(np.int64) if whole else y, first_index, groups)


def _refuse(wrong: pl.DataFrame, source: str, expected: str) -> None:
    if wrong.height:
        line, word = wrong.select("line", "word").row(0)
        raise InputError(
            f"{source} has {word[:40]!r} in line {line:,}, where svmlight needs {expected}. Fix that line."
        )


def _csr(entries: tuple, shape: tuple[int, int]) -> Any:
    from scipy import sparse  # Late, since it adds a tenth to a command that reads any other format.

    return sparse.csr_array(entries, shape)
