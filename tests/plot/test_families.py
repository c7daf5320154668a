import numpy as np
import pytest
from matplotlib.figure import Figure

import shrinkage as sh
from shrinkage.errors import InputError
from shrinkage.metrics.ranking import gain_points


def test_gains_add_up_from_the_highest_prediction():
    rows, total = gain_points(np.array([0, 3, 1]), np.array([0.1, 0.9, 0.5]), np.array([2, 1, 1]))
    assert rows.tolist() == [0, 0.25, 0.5, 1] and total.tolist() == [0, 0.75, 1, 1]


def test_survival_curves_step_down_at_each_event():
    X, y = np.array([[0.0], [1], [0], [1]]), np.array([[1, 1], [2, 0], [3, 1], [4, 0]])
    model = sh.CoxRegression(l1_ratio=1, lam=100).fit(X, y)
    (line,) = sh.plot.survival_curves(model, X[:1], Figure().subplots()).lines
    assert line.get_xdata().tolist() == [0, 1, 1, 3, 3]
    assert line.get_ydata() == pytest.approx(np.exp([0, 0, -1 / 4, -1 / 4, -3 / 4]))
    with pytest.raises(InputError, match="Cox"):
        sh.plot.survival_curves(sh.Ridge(lam=1).fit(X, y[:, 0]), X)
