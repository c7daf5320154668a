"""The GPU's code, on a strict array-API library whose arrays cannot be mixed with NumPy's."""

import sys
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pytest
import streamed
from reference import FAMILIES, fixed_folds, make

import shrinkage as sh
from shrinkage.api import fitting
from shrinkage.devices import Device
from shrinkage.io import pieces
from shrinkage.io.pieces import MemoryPiece
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


def elsewhere(array):
    return strict.asarray(array, device=strict.Device("device1"))


@pytest.mark.parametrize("family", FAMILIES)
def test_another_array_library_gives_the_same_model(family, monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 600)
    X, y = make(family, 200, 5)
    X, weights, offset = (
        X.astype(np.float32),
        np.arange(200) % 3,
        None if family == "multinomial" else X[:, 4] / 9,
    )
    options = ModelSpec(family, 0.5, lams=[0.1, 0.01], cv=2, penalty_factor=[0, 1, 1, 1, 1])
    ours = streamed.fit_model(Observations(elsewhere(X), elsewhere(y), elsewhere(weights), offset), options)
    theirs = fitting.fit_model(
        Observations(X, y, weights, offset), ModelSpec(family, 0.5, ours.lam, penalty_factor=[0, 1, 1, 1, 1])
    )
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    np.testing.assert_allclose(
        ours.cv.mean, streamed.cv_path(Observations(X, y, weights, offset), options).mean, rtol=1e-8
    )
    np.testing.assert_allclose(
        ours.linear_predictor(elsewhere(X), offset), theirs.linear_predictor(X, offset), atol=1e-5
    )


@pytest.mark.parametrize("room", [0, 10**6])
def test_rows_are_read_twice_if_the_device_can_keep_them(monkeypatch, room):
    monkeypatch.setattr(
        "shrinkage.devices.gpu", lambda: Device("array_api_strict", strict.Device("device1"), room)
    )
    reads, chunks = [], MemoryPiece.chunks
    monkeypatch.setattr(MemoryPiece, "chunks", lambda piece: reads.append(1) or chunks(piece))
    X, y = make("poisson", 400, 5)
    given = {"lams": [0.01], "tol": 1e-8, "sample_weight": np.arange(400) % 3, "offset": X[:, 4] / 9}
    ours = sh.cv_path(X, y, "poisson", groups=np.arange(400) % 2, device="cuda", **given)
    theirs = sh.cv_path(X, y, "poisson", cv=fixed_folds(400, 2), **given)
    np.testing.assert_allclose(ours.fold_errors, theirs.fold_errors, rtol=1e-5)
    assert (len(reads) == 2) == bool(room)


def test_complex_values_are_refused():
    X, y = make()
    with pytest.raises(sh.InputError, match="Complex"):
        sh.Lasso().fit(elsewhere(X + 1j), y)


def test_a_table_is_sent_to_the_device(monkeypatch, mixed):
    monkeypatch.setattr("shrinkage.devices.gpu", lambda: Device("array_api_strict", strict.Device("device1")))
    X, y = mixed.select("area", "town"), mixed["sold"]
    ours, theirs = (sh.LogisticRegression(0.01, device=device).fit(X, y) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("cupy", "message"),
    [
        (None, r"cupy-cuda12x\[ctk\]"),
        (SimpleNamespace(cuda=SimpleNamespace(is_available=bool)), "finds none"),
    ],
)
def test_without_a_gpu_the_error_says_what_is_missing(monkeypatch, cupy, message):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(sh.InputError, match=message):
        sh.Lasso(device="cuda").fit(*make())
