"""Public data sets, encoded as numbers. They are not part of the repository."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import packaged
from benchmarks.install import Unavailable
from benchmarks.problem import Problem, pose, standardise
from benchmarks.workloads import MODELS

TECHNICAL_GROUPS = [1, 2, 3, 4, 5, 11, 12, 13, 14]


@dataclass(frozen=True)
class Dataset:
    """`source` is a file of the data folder, or a packaged table. `text` is a column whose words are X."""

    source: str
    models: tuple[str, ...] = ()
    target: str = ""
    drop: tuple[str, ...] = ()
    log_target: bool = False
    separator: str = ","
    all_categories: bool = False
    text: str = ""
    drop_first: bool = True

    def load(self, folder: Path, model: str) -> Problem:
        X, y = self.read(folder)
        return pose(standardise(X), y, *MODELS[model], np.random.default_rng(0))

    def read(self, folder: Path):
        """X as numbers in their own units, and y."""
        import pandas as pd

        if "/" in self.source:
            return self._encode(packaged.table(self.source))
        file = folder / self.source
        if not file.exists():
            raise Unavailable(f"{file} is absent; give its folder with --data")
        if file.suffix == ".npz":
            with np.load(file) as arrays:
                return arrays["X"].astype(float), arrays[self.target]
        return self._encode(pd.read_csv(file, sep=self.separator)) if self.target else _word_counts(file)

    def _encode(self, table):
        """Text becomes indicators or counts of words, and a missing number its column's median."""
        import pandas as pd
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import OneHotEncoder

        table = table.dropna(subset=self.target).drop(columns=list(self.drop))
        y = table.pop(self.target)
        y = y.to_numpy() if pd.api.types.is_numeric_dtype(y) else pd.factorize(y, sort=True)[0]
        if self.text:
            return CountVectorizer(min_df=2, dtype=float).fit_transform(table[self.text]).sorted_indices(), y
        if self.all_categories:
            return OneHotEncoder().fit_transform(table), y
        X = pd.get_dummies(table, drop_first=self.drop_first).astype(float)
        return X.fillna(X.median()).to_numpy(), np.log(y) if self.log_target else y


def _word_counts(file: Path):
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
    "movies": Dataset("text2vec/movie_review", ("lasso", "logit"), "sentiment", text="review"),
    "lectures": Dataset("lecture_ratings.csv.gz", ("lasso",), "y", all_categories=True),
    "mice": Dataset("mice.npz", ("lasso",), "bmi"),
    "foods": Dataset("modeldata/training_data", ("lasso", "logit"), "score", text="review"),
    "loans": Dataset("modeldata/lending_club", ("logit", "l2logit"), "Class"),
    "email": Dataset("openintro/email", ("logit",), "spam", ("time",)),
    "wage": Dataset("ISLR/Wage", ("lasso",), "logwage", ("wage", "region")),
    "sacramento": Dataset("modeldata/Sacramento", ("enet",), "price", log_target=True),
}
