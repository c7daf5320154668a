"""The branches that only CuPy takes, on a mock as strict as it is, against the same fit on the CPU."""

import sys

import mock_cupy
import numpy as np
import pytest
import streamed
from reference import FAMILIES, LOG_LINK, make

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

OWN = {"negative_binomial": {"dispersion": 0.7}, "tweedie": {"power": 1.3}}


@pytest.fixture(params=[8000], ids=["small GPU"])
def cupy(request, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", module := mock_cupy.module(request.param))
    monkeypatch.setattr("shrinkage.devices._STAGED_BYTES", 2000)
    return module


def on(cupy, given):
    return {name: cupy.asarray(values) for name, values in given.items()}


def test_the_mock_refuses_what_cupy_refuses(cupy):
    there, here = cupy.asarray(np.ones(3)), np.ones(3)
    for mixed in (
        lambda: there + here,
        lambda: here @ there,
        lambda: np.asarray(there),
        lambda: cupy.exp(here),
    ):
        with pytest.raises(TypeError):
            mixed()


@pytest.mark.parametrize("cupy", [8000, 10**9], ids=["copied in each pass", "kept"], indirect=True)
@pytest.mark.parametrize("family", FAMILIES + LOG_LINK)
def test_every_family_has_the_curve_of_the_cpu(family, cupy):
    X, y = make(family, 240, 5)
    given = {"X": X, "y": y, "groups": np.arange(240) % 2, "sample_weight": 1 + np.arange(240) % 3}
    given |= {} if family == "multinomial" else {"offset": X[:, 4] / 9}
    options = {"family": family, "lams": [0.02], "tol": 1e-8, "penalty_factor": [1, 0, 1, 2, 1]}
    options |= OWN.get(family, {})
    ours = sh.cv_path(**on(cupy, given), **options)
    theirs = streamed.cv_path(Observations(**given), ModelSpec(**options))
    np.testing.assert_allclose(ours.fold_errors, theirs.fold_errors, rtol=1e-7)


@pytest.mark.parametrize(
    ("estimator", "family", "options"),
    [
        (sh.Lasso, "gaussian", {}),
        (sh.Lasso, "gaussian", {"degree": 2, "splines": [0], "scoring": "mae"}),
        (sh.Lasso, "gaussian", {"relax": True}),
        (sh.GammaRegression, "gamma", {"lam": 0}),
        (sh.LogisticRegression, "binomial", {"lam": 0.01, "class_weight": "balanced"}),
    ],
)
def test_an_estimator_fits_predicts_and_scores_copied_rows(estimator, family, options, cupy):
    X, y = (np.concatenate([values] * 2) for values in make(family, 150, 5))
    given = {"X": X.astype(np.float32), "y": y}
    ours, theirs = estimator(**options).fit(**on(cupy, given)), estimator(**options).fit(**given)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.predict(cupy.asarray(X)), theirs.predict(X), atol=1e-3)
    assert ours.score(**on(cupy, given)) == pytest.approx(theirs.score(**given), abs=1e-4)


def test_the_command_fits_a_file(mixed, tmp_path, cupy):
    mixed.drop("sold").write_parquet(path := tmp_path / "houses.parquet")
    given = ["fit", str(path), "--target", "price", "--weight", "weight", "--folds", "fold", "--stream"]
    for device in ("cuda", "cpu"):
        assert main([*given, "--model", "linear", "--device", device, "--out", str(tmp_path / device)]) == 0
    ours, theirs = (sh.load(tmp_path / device / "model.json") for device in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_a_missing_value_is_named(cupy):
    X, y = make()
    X[17, 2] = np.nan
    with pytest.raises(sh.InputError, match="row 17"):
        sh.Lasso().fit(cupy.asarray(X), y)
