"""The tables, and their splits into training and test rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split

from benchmarks import packaged

MOST_ROWS = 30_000
TEST_SHARE = 0.25
# Claims are rare, so a table of them is used whole, in one split with this share held out.
CLAIMS_TEST_SHARE = 0.2


class Split(NamedTuple):
    """Text columns are pandas categories, and classes are whole numbers from 0.

    With an exposure, y is a count's rate, and the exposure is its weight.
    """

    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    classes: bool
    exposure: np.ndarray | None = None
    exposure_test: np.ndarray | None = None

    def error(self, predictions: np.ndarray) -> float:
        """The mean squared error, the log-loss of (rows, classes) probabilities, or the mean deviance."""
        if (exposure := self.exposure_test) is not None:
            return float(mean_poisson_deviance(self.y_test * exposure, predictions * exposure))
        if not self.classes:
            return float(np.mean((predictions - self.y_test) ** 2))
        chances = predictions[np.arange(len(predictions)), self.y_test]
        return float(-np.log(np.maximum(chances, 1e-15)).mean())


@dataclass(frozen=True)
class Task:
    """`source` is a file of the data folder, or a packaged table."""

    source: str
    target: str
    drop: tuple[str, ...] = ()
    classes: bool = False
    log_target: bool = False
    separator: str = ","
    categories: tuple[str, ...] = ()
    without_repeats: bool = False
    exposure: str | None = None

    def _table(self, folder: Path) -> pd.DataFrame:
        if self.source.endswith(".parquet"):
            return pd.read_parquet(folder / self.source)
        if ".csv" in self.source:
            return pd.read_csv(folder / self.source, sep=self.separator, na_values=["?"])
        return packaged.table(self.source)

    def split(self, folder: Path, seed: int) -> Split:
        table = self._table(folder).drop(columns=list(self.drop)).dropna(subset=self.target)
        table = table.drop_duplicates() if self.without_repeats else table
        if self.exposure:
            exposure = table.pop(self.exposure).to_numpy()
        else:
            table = table.sample(min(len(table), MOST_ROWS), random_state=seed).reset_index(drop=True)
        y = table.pop(self.target).to_numpy()
        y = pd.factorize(y, sort=True)[0] if self.classes else np.log(y) if self.log_target else 1.0 * y
        text = [name for name in table if table[name].dtype.kind not in "iuf" or name in self.categories]
        X = table.astype(dict.fromkeys(text, "category"))
        # LightGBM refuses some characters in a name.
        X.columns = [f"{at}_{''.join(filter(str.isalnum, name))}" for at, name in enumerate(X)]
        if self.exposure:
            X, X_test, y, y_test, *exposures = train_test_split(
                X, y / exposure, exposure, test_size=CLAIMS_TEST_SHARE, random_state=seed
            )
            return Split(X, y, X_test, y_test, False, *exposures)
        cut = round(len(X) * (1 - TEST_SHARE))
        return Split(X[:cut], y[:cut], X[cut:], y[cut:], self.classes)


# The additive model's constants were chosen on these.
TUNED_ON = {
    "hitters": Task("hitters.csv", "Salary", log_target=True),
    "saheart": Task("saheart.csv", "chd", classes=True),
    "auto": Task("ISLR/Auto", "mpg", ("name",)),
    "boston": Task("MASS/Boston", "medv"),
    "juice": Task("ISLR/OJ", "Purchase", classes=True),
    "attrition": Task("modeldata/attrition", "Attrition", classes=True),
    "concrete": Task("concrete.csv", "compressive_strength"),
    "titanic": Task("titanic.csv", "survived", ("boat", "body", "ticket", "cabin", "home.dest"), True),
    "ames": Task("ames.csv.gz", "SalePrice", ("Order", "PID"), log_target=True),
    "white wine": Task("winequality_white.csv", "quality", separator=";", without_repeats=True),
    "spambase": Task("spambase.csv.gz", "spam", classes=True),
    "churn": Task("modeldata/mlc_churn", "churn", classes=True),
    "bikeshare": Task("bikeshare.csv.gz", "bikers", ("casual", "registered")),
    "california": Task("california_housing.csv.gz", "median_house_value"),
    "adult": Task("adult.csv.gz", "income", classes=True),
    "diamonds": Task("diamonds.csv.gz", "price", log_target=True),
    "college": Task("ISLR/College", "Outstate"),
    "red wine": Task("winequality_red.csv", "quality", separator=";", without_repeats=True),
    "cells": Task("modeldata/cells", "class", ("case",), classes=True),
    "credit": Task("modeldata/credit_data", "Status", classes=True),
    "computers": Task("Ecdat/Computers", "price"),
    "deliveries": Task("modeldata/deliveries", "time_to_delivery"),
    "wages": Task("AER/CPS1988", "wage", log_target=True),
    "lectures": Task("lecture_ratings.csv.gz", "y", categories=("s", "d", "dept")),
    "satellite": Task("mlbench/Satellite", "classes", classes=True),
    "motor claims": Task("freMTPL2freq.parquet", "ClaimNb", ("IDpol",), exposure="Exposure"),
}
# These were first run when those constants were fixed.
UNSEEN = {
    "sacramento": Task("modeldata/Sacramento", "price", log_target=True),
    "windsor": Task("AER/HousePrices", "price"),
    "atlantic wages": Task("ISLR/Wage", "wage", ("logwage", "region")),
    "loans": Task("modeldata/lending_club", "Class", classes=True),
    "telecom": Task("modeldata/wa_churn", "churn", classes=True),
    "developers": Task("modeldata/stackoverflow", "Salary"),
    "email": Task("openintro/email", "spam", ("time",), classes=True),
    "computing": Task("modeldata/hpc_data", "class", classes=True),
    "default": Task("ISLR/Default", "default", classes=True),
    "visits": Task("AER/NMES1988", "visits"),
}
TASKS = TUNED_ON | UNSEEN
