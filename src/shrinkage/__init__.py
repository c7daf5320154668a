"""Ridge, lasso and elastic net: fast, and provably at the optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shrinkage import plot
    from shrinkage.analysis.bayes.posterior import lam_for_prior, prior_scale
    from shrinkage.analysis.bayes.result import Posterior
    from shrinkage.analysis.diagnosis.diagnose import Diagnosis, diagnose
    from shrinkage.analysis.diagnosis.findings import Remedy
    from shrinkage.analysis.inference.infer import infer
    from shrinkage.analysis.robustness import Robustness, robustness
    from shrinkage.analysis.subsets.result import Selection
    from shrinkage.analysis.subsets.select_features import select_features
    from shrinkage.api.cost import cost
    from shrinkage.api.paths import cv_path, fit_path
    from shrinkage.errors import ConvergenceWarning, DataWarning, InputError
    from shrinkage.estimators import (
        AdditiveClassifier,
        AdditiveRegressor,
        CoxRegression,
        ElasticNet,
        GammaRegression,
        HuberRegression,
        Lasso,
        LogisticRegression,
        NegativeBinomialRegression,
        PoissonRegression,
        Ridge,
        TweedieRegression,
        load,
    )
    from shrinkage.io.files import read_table
    from shrinkage.results import CrossValidation, Path

__version__ = "0.2.0"

# Each name is imported when first used, so that `import shrinkage` loads nothing heavy.
_HOMES = {
    "analysis.bayes.posterior": ("lam_for_prior", "prior_scale"),
    "analysis.bayes.result": ("Posterior",),
    "analysis.diagnosis.diagnose": ("Diagnosis", "diagnose"),
    "analysis.diagnosis.findings": ("Remedy",),
    "analysis.robustness": ("Robustness", "robustness"),
    "analysis.subsets.result": ("Selection",),
    "analysis.subsets.select_features": ("select_features",),
    "api.cost": ("cost",),
    "analysis.inference.infer": ("infer",),
    "api.paths": ("cv_path", "fit_path"),
    "errors": ("ConvergenceWarning", "DataWarning", "InputError"),
    "estimators": (
        "AdditiveClassifier",
        "AdditiveRegressor",
        "CoxRegression",
        "GammaRegression",
        "HuberRegression",
        "NegativeBinomialRegression",
        "PoissonRegression",
        "TweedieRegression",
        "ElasticNet",
        "Lasso",
        "LogisticRegression",
        "Ridge",
        "load",
    ),
    "io.files": ("read_table",),
    "results": ("CrossValidation", "Path"),
}

__all__ = [
    "AdditiveClassifier",
    "AdditiveRegressor",
    "ConvergenceWarning",
    "CoxRegression",
    "CrossValidation",
    "DataWarning",
    "Diagnosis",
    "ElasticNet",
    "GammaRegression",
    "HuberRegression",
    "InputError",
    "Lasso",
    "LogisticRegression",
    "NegativeBinomialRegression",
    "Path",
    "PoissonRegression",
    "Posterior",
    "Remedy",
    "Ridge",
    "Robustness",
    "Selection",
    "TweedieRegression",
    "cost",
    "cv_path",
    "diagnose",
    "fit_path",
    "infer",
    "lam_for_prior",
    "load",
    "plot",
    "prior_scale",
    "read_table",
    "robustness",
    "select_features",
]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("shrinkage.plot")
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"shrinkage.{module}"), name)
            return value
    raise AttributeError(f"module 'shrinkage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
