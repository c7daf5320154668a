"""The public interface on a real GPU, against the fit in memory and an independent objective."""

from dataclasses import replace

import numpy as np
import pytest
from reference import FAMILIES, LOG_LINK, Objective, fixed_folds, make

import shrinkage as sh
from shrinkage.cli import main
from shrinkage.devices import gpu

cupy = pytest.importorskip("cupy", reason="needs CuPy and an NVIDIA GPU")
pytestmark = pytest.mark.skipif(not cupy.cuda.is_available(), reason="needs an NVIDIA GPU")

N, LAMS = 3000, [0.1, 0.01, 0.001]
OWN = {"negative_binomial": {"dispersion": 0.7}, "tweedie": {"power": 1.3}}


def ill_scaled(family):
    """Spreads from 1e-6 to 1e6, a column near a Unix time, and weights from 0 to 3."""
    X, y = make(family, N, 7)
    X = X * np.logspace(-6, 6, 7)
    X[:, 5] += 1.7e9
    rng = np.random.default_rng(1)
    rows = {"sample_weight": rng.integers(0, 4, N) * rng.random(N)}
    return X, y, rows | ({} if family == "multinomial" else {"offset": rng.normal(size=N) / 4})


@pytest.mark.parametrize("held", ["on the GPU", "on the host", "too large to keep"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("family", FAMILIES + LOG_LINK)
def test_curve_and_path_equal_those_in_memory(family, l1_ratio, held, monkeypatch):
    X, y, rows = ill_scaled(family)
    settings = {"tol": 1e-9, "penalty_factor": [1, 0, 1, 2, 1, 1, 1]} | OWN.get(family, {})
    theirs = sh.cv_path(X, y, family, l1_ratio, LAMS, fixed_folds(N), **rows, **settings)
    given = {"X": X, "y": y, "groups": np.arange(N) % 4} | rows
    if held == "on the GPU":
        given = {name: cupy.asarray(values) for name, values in given.items()}
    else:
        given["device"] = "cuda"
    if held == "too large to keep":
        monkeypatch.setattr("shrinkage.devices.gpu", lambda: replace(gpu(), room=1000))
        monkeypatch.setattr("shrinkage.io.pieces.CHUNK_CELLS", 8000)
    ours = sh.cv_path(family=family, l1_ratio=l1_ratio, lams=LAMS, **given, **settings)
    assert max(ours.fold_gaps.max(), ours.path.gaps.max()) <= 1e-9
    np.testing.assert_allclose(ours.fold_errors, theirs.fold_errors, rtol=1e-5)
    for i in range(len(LAMS)):
        apart = (ours.path.coef(i) - theirs.path.coef(i)) * X.std(0)
        # Adding the same to every class changes no prediction.
        np.testing.assert_allclose(apart - apart.mean(0) * (family == "multinomial"), 0, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("tol", [1e-2, 1e-10])
@pytest.mark.parametrize("family", FAMILIES + LOG_LINK)
def test_gap_bounds_the_distance_to_the_optimum_in_float64(family, tol, dtype):
    """A gap of 1e-10 is beyond float32, also for data that is stored in it."""
    X, y = make(family, N, 7)
    X, settings = (X * np.logspace(-6, 6, 7)).astype(dtype), OWN.get(family, {})
    settings = settings | {"sample_weight": np.arange(N) % 4}
    ours = sh.fit_path(cupy.asarray(X), y, family, lams=LAMS, tol=tol, **settings)
    best = sh.fit_path(X.astype(float), y, family, lams=LAMS, tol=1e-11, **settings)
    objective = Objective(X, y, family, **settings)
    for i, lam in enumerate(LAMS):
        found, least = (objective.value(path.coef(i), path.intercepts[i], lam) for path in (ours, best))
        assert (found - least) / objective.null - 1e-13 <= ours.gaps[i] <= tol


@pytest.mark.parametrize(
    ("estimator", "family"),
    [(sh.Lasso, "gaussian"), (sh.LogisticRegression, "multinomial"), (sh.PoissonRegression, "poisson")],
)
def test_an_estimator_chooses_lam_and_predicts(estimator, family):
    X, y = make(family, N, 7)
    ours = estimator().fit(cupy.asfortranarray(cupy.asarray(X)), cupy.asarray(y))
    theirs = estimator(lam=ours.lam_).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    np.testing.assert_allclose(ours.predict(cupy.asarray(X)), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16])
def test_narrow_types_and_strided_views_are_read_as_their_values(dtype):
    X, y = make("binomial", N, 8)
    X = X.round().astype(dtype)
    ours = sh.LogisticRegression(0.01).fit(cupy.asarray(X)[::2, ::2], y[::2])
    theirs = sh.LogisticRegression(0.01).fit(X[::2, ::2].astype(float), y[::2])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_a_fit_follows_the_callers_stream():
    X, y = make("binomial", N, 7)
    with cupy.cuda.Stream(non_blocking=True):
        ours = sh.LogisticRegression(0.01).fit(cupy.asarray(X), y)
    np.testing.assert_allclose(ours.coef_, sh.LogisticRegression(0.01).fit(X, y).coef_, atol=1e-6)


def test_the_command_fits_a_file(mixed, tmp_path):
    mixed.drop("price").write_parquet(path := tmp_path / "houses.parquet")
    given = ["fit", str(path), "--target", "sold", "--weight", "weight", "--folds", "fold", "--stream"]
    for device in ("cuda", "cpu"):
        assert main([*given, "--device", device, "--out", str(tmp_path / device)]) == 0
    ours, theirs = (sh.load(tmp_path / device / "model.json") for device in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_bad_values_are_named():
    X, y = make()
    with pytest.raises(sh.InputError, match="Complex"):
        sh.Lasso().fit(cupy.asarray(X + 1j), y)
    X[17, 2] = np.nan
    with pytest.raises(sh.InputError, match="row 17"):
        sh.Lasso().fit(cupy.asarray(X), y)
