import numpy as np
import polars as pl
import pytest

import shrinkage as sh


@pytest.mark.parametrize("saving", [np.inf, -1], ids=["dense", "coded"])
def test_bic_counts_the_rank_of_the_levels_in_use(saving, monkeypatch):
    monkeypatch.setattr("shrinkage.terms.matrix.CODED_SAVING", saving)
    rng = np.random.default_rng(0)
    shop, day = rng.integers(0, 12, 150), rng.integers(0, 4, 150)
    X = pl.DataFrame({"shop": shop, "chain": shop // 2, "day": day})
    y = rng.poisson(np.exp(1 + rng.normal(size=12)[shop] / 2 + day / 3))
    model = sh.PoissonRegression("bic", l1_ratio=1, standardize=False, categorical=X.columns).fit(X, y).model_
    Z, path = model.encoding.transform(X), model.path
    Z = Z if isinstance(Z, np.ndarray) else Z.toarray()
    used = [np.column_stack([np.ones(150), Z[:, path.coef(i)[0] != 0]]) for i in range(len(path.lams))]
    ranks = np.array([np.linalg.matrix_rank(columns) for columns in used])
    penalty = model.criterion - 150 * path.training_error
    assert (penalty - penalty[0]) / np.log(150) == pytest.approx(ranks - 1, abs=1e-6)
