from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes, load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

import shrinkage as sh
from shrinkage import plot

FOLDS = KFold(4, shuffle=True, random_state=0)
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
NAMES = {"bmi": "_hidden", "s5": r"$\notacommand$"}


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def lasso():
    return sh.Lasso(cv=FOLDS).fit(X.rename(columns=NAMES), y)


@pytest.fixture(scope="module")
def logistic():
    return sh.LogisticRegression(cv=FOLDS).fit(X, y > 140)


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label() == label)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_curve_is_the_cross_validations(lasso, ax):
    assert plot.cv_curve(lasso.cv_, ax=ax) is ax
    np.testing.assert_array_equal(line(ax, "held out").get_data(), [lasso.cv_.lams, lasso.cv_.mean])
    assert ax.get_xscale() == "log"


def test_the_path_is_in_standard_deviations(lasso, ax):
    plot.coefficient_path(lasso, ax=ax)
    np.testing.assert_allclose(line(ax, "bp").get_ydata(), lasso.path_.coefs[:, 3] * X.bp.std(ddof=0))


def test_a_sparse_path_draws_as_the_dense_one(lasso, ax):
    plot.coefficient_path(replace(lasso.path_, coefs=sp.csr_array(lasso.path_.coefs)), ax=ax)
    np.testing.assert_allclose(line(ax, "bp").get_ydata(), lasso.path_.coefs[:, 3] * X.bp.std(ddof=0))


def test_names_with_dollars_or_a_leading_underscore_stay_text(lasso, ax):
    plot.coefficient_path(lasso, ax=ax).figure.draw_without_rendering()
    assert set(NAMES.values()) <= set(legend(ax))


def test_residuals_are_those_of_separate_fits_on_the_folds(lasso, ax):
    lam = lasso.cv_.lams[20]
    predicted = cross_val_predict(sh.Lasso(lam=lam), X, y, cv=FOLDS)
    drawn = plot.residuals(lasso, ax=ax, lam=lam).collections[0].get_offsets()
    np.testing.assert_allclose(drawn, np.column_stack([predicted, y - predicted]), atol=0.05)


def test_the_auc_is_that_of_separate_fits_on_the_folds(logistic, ax):
    fixed = sh.LogisticRegression(lam=logistic.lam_)
    probability = cross_val_predict(fixed, X, y > 140, cv=FOLDS, method="predict_proba")[:, 1]
    (label,) = legend(plot.roc(logistic, ax=ax))
    assert float(label[-6:-1]) == pytest.approx(roc_auc_score(y > 140, probability), abs=1e-3)


def test_odds_ratios_are_for_one_standard_deviation(logistic, ax):
    expected = np.exp(logistic.path_.coefs[:, 2] * X.bmi.std(ddof=0))
    np.testing.assert_allclose(line(plot.odds_ratios(logistic, ax=ax), "bmi").get_ydata(), expected)


def test_each_of_several_classes_is_set_against_the_rest(ax):
    features, labels = load_iris(return_X_y=True)
    cv = sh.cv_path(features[:, :2], labels, "multinomial", 0.0, [1.0, 0.1], cv=FOLDS)
    areas = roc_auc_score(labels, cv.held_out.predictions[cv.index_min], multi_class="ovr", average=None)
    assert legend(plot.roc(cv, ax=ax)) == [f"class {k} (AUC {area:.3f})" for k, area in enumerate(areas)]


def test_a_lam_of_zero_is_left_off_the_log_axis(ax):
    plot.cv_curve(sh.cv_path(X, y, lams=[10, 1, 0], cv=3), ax=ax)
    assert line(ax, "held out").get_xdata().tolist() == [10, 1]


def test_a_picture_without_axes_makes_its_own_figure(logistic):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = plot.calibration(logistic).figure
    assert figure.axes[0].get_ylabel() == "observed share"
    pyplot.close(figure)


def test_a_picture_that_cannot_be_drawn_says_what_it_needs(lasso, logistic):
    fixed = sh.Lasso(lam=1).fit(X, y)
    for picture, source, message in [
        (plot.cv_curve, sh.Lasso(), "not fitted"),
        (plot.cv_curve, pd.DataFrame(), "DataFrame cannot be plotted"),
        (plot.cv_curve, fixed, "needs cross-validation"),
        (plot.coefficient_path, fixed, "two positive values"),
        (plot.coefficient_path, replace(lasso.model_, path=None, cv=None), "model file holds no path"),
        (plot.roc, lasso, "use residuals"),
        (plot.odds_ratios, lasso, "use coefficient_path"),
        (plot.residuals, logistic, "use roc"),
    ]:
        with pytest.raises(sh.InputError, match=f"(?i){message}"):
            picture(source)
