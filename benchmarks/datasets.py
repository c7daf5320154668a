"""Public data sets, encoded as numbers. They are not part of the repository."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.install import Unavailable
from benchmarks.problem import Problem, pose, standardise
from benchmarks.workloads import MODELS

TECHNICAL_GROUPS = [1, 2, 3, 4, 5, 11, 12, 13, 14]


@dataclass(frozen=True)
class Dataset:
    file: str
    models: tuple[str, ...]
    target: str = ""
    drop: tuple[str, ...] = ()
    log_target: bool = False
    separator: str = ","
    all_categories: bool = False

    def load(self, folder: Path, model: str) -> Problem:
        X, y = self.read(folder)
        return pose(standardise(X), y, *MODELS[model], np.random.default_rng(0))

    def read(self, folder: Path):
        """X as numbers in their own units, and y."""
        file = folder / self.file
        if not file.exists():
            raise Unavailable(f"{file} is absent; give its folder with --data")
        if file.suffix == ".npz":
            with np.load(file) as arrays:
                return arrays["X"].astype(float), arrays[self.target]
        return self._table(file) if self.target else word_counts(file)

    def _table(self, file: Path):
        """Text becomes indicators, and a missing number its column's median."""
        import pandas as pd
        from sklearn.preprocessing import OneHotEncoder

        table = pd.read_csv(file, sep=self.separator).dropna(subset=self.target)
        y = table.pop(self.target)
        if not pd.api.types.is_numeric_dtype(y):
            y = pd.factorize(y, sort=True)[0]
        if self.all_categories:
            return OneHotEncoder().fit_transform(table), y
        X = pd.get_dummies(table.drop(columns=list(self.drop)), drop_first=True).astype(float)
        return X.fillna(X.median()).to_numpy(), np.log(y) if self.log_target else y


def word_counts(file: Path):
    """A CSR matrix, and two classes: for the 20 newsgroups, computers and science against the rest."""
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(str(file))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, np.isin(y, TECHNICAL_GROUPS) if y.max() > 1 else y == 1


DATASETS = {
    "hitters": Dataset("hitters.csv", ("lasso",), "Salary", log_target=True),
    "wine": Dataset("winequality_white.csv", ("enet",), "quality", separator=";"),
    "ames": Dataset("ames.csv.gz", ("lasso", "ridge"), "SalePrice", ("Order", "PID"), log_target=True),
    "diamonds": Dataset("diamonds.csv.gz", ("lasso",), "price", log_target=True),
    "bikeshare": Dataset("bikeshare.csv.gz", ("lasso",), "bikers", ("casual", "registered")),
    "saheart": Dataset("saheart.csv", ("logit",), "chd"),
    "spambase": Dataset("spambase.csv.gz", ("logit", "l2logit"), "spam"),
    "adult": Dataset("adult.csv.gz", ("logit",), "income", ("education-num",)),
    "golub": Dataset("golub.csv.gz", ("logit", "l2logit"), "cancer", ("split",)),
    "sms": Dataset("sms_spam.svm.gz", ("logit", "l2logit")),
    "newsgroups": Dataset("newsgroups.svm.gz", ("logit",)),
    "movies": Dataset("held_back/movie_reviews.svm.gz", ("lasso", "logit")),
    "lectures": Dataset("lecture_ratings.csv.gz", ("lasso",), "y", all_categories=True),
    "mice": Dataset("mice.npz", ("lasso",), "bmi"),
}
