from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris

import shrinkage as sh


@pytest.fixture(scope="session")
def diabetes():
    return load_diabetes(return_X_y=True, as_frame=True, scaled=False)


@pytest.fixture(scope="session")
def lasso(diabetes):
    return sh.Lasso(cv=4).fit(*diabetes).model_


@pytest.fixture(scope="session")
def loaded(lasso):
    return replace(lasso.without_rows(), path=None, cv=None)


@pytest.fixture(scope="session")
def fixed(diabetes):
    return sh.Lasso(lam=10).fit(*diabetes).model_


@pytest.fixture(scope="session")
def multinomial():
    iris = load_iris(as_frame=True)
    return sh.LogisticRegression(cv=3).fit(iris.data.iloc[:, :2], iris.target_names[iris.target]).model_


@pytest.fixture(scope="session")
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(24, 50_000))).add_prefix("gene ")
    return sh.Ridge(cv=3).fit(X, X["gene 0"] + rng.normal(size=24)).model_


@pytest.fixture(scope="session")
def odd_names():
    """A binomial model whose names look like markup, formulas and terminal codes."""
    rng = np.random.default_rng(0)
    names = ["<script>", "</script><b id=leak>", "\x1b[2Jred\n\u202e", "{{ 7 * 7 }}", "w" * 5000]
    X = pd.DataFrame(rng.normal(size=(120, 5)), columns=names)
    y = np.where(X.sum(axis=1) + rng.normal(size=120) > 0, "=1+1", "<i id=leak>")
    X["<u id=leak>\x07"] = [f"row {i}" for i in range(120)]
    model = sh.LogisticRegression(cv=3).fit(X, y).model_
    return replace(model, target="</title><s id=leak>\x9b", giveaways=("<em id=leak>\x1b gives it away.",))
