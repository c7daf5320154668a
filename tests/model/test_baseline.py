import numpy as np

import shrinkage as sh


def test_survival_counts_an_event_whose_time_is_tied_but_for_rounding():
    rng = np.random.default_rng(0)
    X, times = rng.normal(size=(30, 1)), np.repeat([0.1, 0.1 + 0.2, 0.7], 10)
    model = sh.CoxRegression(lam=1).fit(X, np.column_stack([times, np.ones(30)]))
    before, at, after = model.predict_survival(X[:1], [0.2, 0.3, 0.4])[0]
    assert before > at == after
