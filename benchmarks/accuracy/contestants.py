"""Each contestant fits a split's training rows on one thread, and returns a fitted estimator."""

import numpy as np

from benchmarks.accuracy.tasks import Split

EBM_BAGS = 2  # Its default is 14, which takes about seven times as long.


def additive(split: Split):
    """With its honest held-out error, and free to see that a target is multiplicative, as the command is."""
    import shrinkage as sh

    family = "auto" if split.exposure is None else "poisson"
    model = sh.AdditiveClassifier(n_jobs=1) if split.classes else sh.AdditiveRegressor(family, n_jobs=1)
    return model.fit(split.X, split.y, split.exposure)


def linear(split: Split):
    import shrinkage as sh

    regressor = sh.Lasso if split.exposure is None else sh.PoissonRegression
    return (sh.LogisticRegression if split.classes else regressor)(n_jobs=1).fit(
        split.X, split.y, split.exposure
    )


def lightgbm(split: Split):
    """6 or 31 leaves, and the number of trees, by 3-fold cross-validation with early stopping."""
    import lightgbm as lgb

    shared = {"learning_rate": 0.05, "colsample_bytree": 0.7, "subsample": 0.8, "subsample_freq": 1}
    shared |= {"objective": "binary" if split.classes else "regression", "n_jobs": 1, "verbose": -1}
    if split.classes and split.y.max() > 1:
        shared |= {"objective": "multiclass", "num_class": split.y.max() + 1}
    if split.exposure is not None:
        shared |= {"objective": "poisson"}
    tried = []
    for leaves in (6, 31):
        scores = lgb.cv(
            shared | {"num_leaves": leaves},
            lgb.Dataset(split.X, split.y, weight=split.exposure),
            num_boost_round=3000,
            nfold=3,
            stratified=split.classes,
            callbacks=[lgb.early_stopping(50, verbose=False)],
        )
        errors = next(values for name, values in scores.items() if name.endswith("mean"))
        tried.append((min(errors), leaves, int(np.argmin(errors)) + 1))
    _, leaves, trees = min(tried)
    kind = lgb.LGBMClassifier if split.classes else lgb.LGBMRegressor
    return kind(num_leaves=leaves, n_estimators=trees, **shared).fit(split.X, split.y, split.exposure)


def ebm(split: Split):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingClassifier if split.classes else ExplainableBoostingRegressor
    objective = {} if split.exposure is None else {"objective": "poisson_deviance"}
    return kind(outer_bags=EBM_BAGS, n_jobs=1, **objective).fit(split.X, split.y, split.exposure)


CONTESTANTS = {"additive": additive, "linear": linear, "lightgbm": lightgbm, "ebm": ebm}
