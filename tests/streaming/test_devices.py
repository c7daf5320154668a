"""The GPU's code, on a strict array-API library whose arrays cannot be mixed with NumPy's."""

import array_api_strict as strict
import numpy as np
import pytest
from reference import FAMILIES, make

from shrinkage.api import fitting, streamed
from shrinkage.api.options import Options
from shrinkage.api.rows import Observations
from shrinkage.tables import pieces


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
    options = Options(family, 0.5, lams=[0.1, 0.01], cv=2, penalty_factor=[0, 1, 1, 1, 1])
    ours = streamed.fit_model(Observations(elsewhere(X), elsewhere(y), elsewhere(weights), offset), options)
    theirs = fitting.fit_model(
        Observations(X, y, weights, offset), Options(family, 0.5, ours.lam, penalty_factor=[0, 1, 1, 1, 1])
    )
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    np.testing.assert_allclose(
        ours.cv.mean, streamed.cv_path(Observations(X, y, weights, offset), options).mean, rtol=1e-8
    )
    np.testing.assert_allclose(
        streamed.linear_predictor(ours, elsewhere(X), offset), theirs.linear_predictor(X, offset), atol=1e-5
    )
