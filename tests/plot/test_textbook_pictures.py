import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import stats

import shrinkage as sh
from shrinkage import plot

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 2)) @ [[3, 0.5], [0, 1]] + 5
y = X @ [0.3, 2] + rng.normal(size=150)
labels = np.where(y > y.mean(), "high", "low")


@pytest.fixture
def ax():
    return Figure().subplots()


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label().startswith(label)).get_xydata().T


def contours(ax):
    sets = [drawn for drawn in ax.collections if isinstance(drawn, ContourSet) and not drawn.filled]
    return [np.vstack([path.vertices for path in drawn.get_paths()]) for drawn in sets]


def test_the_fitted_curve_is_the_least_squares_polynomial(ax):
    table = pd.DataFrame({"size": X[:, 0]})
    assert plot.fitted_curve(sh.Ridge(0, degree=3).fit(table, y), table, y, ax) is ax
    across, up = ax.lines[0].get_data()
    np.testing.assert_allclose(up, np.polyval(np.polyfit(X[:, 0], y, 3), across))
    assert ax.get_xlabel() == "size"


def test_the_boundary_is_where_the_classes_are_equally_likely(ax):
    model = sh.LogisticRegression(0.01, degree=2).fit(X, labels)
    plot.decision_boundary(model, X, labels, ax)
    np.testing.assert_allclose(model.predict_proba(contours(ax)[0]), 0.5, atol=1e-3)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), X[labels == "high"])


@pytest.mark.parametrize("features", [1, 2])
def test_fits_go_side_by_side_on_the_given_axes(features):
    axes, classes = Figure().subplots(1, 2), np.digitize(y, np.quantile(y, [0.3, 0.6]))
    models = {f"lam {lam}": sh.LogisticRegression(lam).fit(X[:, :features], classes) for lam in (1e9, 0.01)}
    assert plot.compare_fits(models, X[:, :features], classes, ax=axes) is axes
    assert [each.get_title() for each in axes] == list(models)
    with pytest.raises(sh.InputError, match="1 axes for 2 models"):
        plot.compare_fits(models, X[:, :features], classes, ax=axes[0])


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("kind", "target"), [(sh.ElasticNet, y), (sh.LogisticRegression, labels)])
def test_a_contour_touches_the_allowed_region_at_the_fit_and_never_enters(ax, kind, target, l1_ratio):
    weights = np.arange(150) % 3
    model = kind(0.6 if kind is sh.ElasticNet else 0.1, l1_ratio=l1_ratio).fit(X, target, weights)
    plot.loss_contours(model, X, target, ax, sample_weight=weights)
    fit = model.coef_.ravel() * np.repeat(X, weights, 0).std(0)
    edge, touching, size = line(ax, "allowed").T, contours(ax)[0], np.linalg.norm(fit)
    assert np.linalg.norm(edge - fit, axis=1).min() < 0.02 * size
    assert np.linalg.norm(touching - fit, axis=1).min() < 0.08 * size
    angles = np.arctan2(touching[:, 1], touching[:, 0]) % (2 * np.pi)
    reach = np.interp(angles, np.linspace(0, 2 * np.pi, len(edge)), np.linalg.norm(edge, axis=1))
    assert (np.linalg.norm(touching, axis=1) > 0.995 * reach).all()


def test_the_priors_are_the_densities_of_equal_spread(ax):
    plot.priors(ax, sd=2)
    for label, law in {"Gaussian": stats.norm(0, 2), "Laplace": stats.laplace(0, np.sqrt(2))}.items():
        theta, density = line(ax, label)
        np.testing.assert_allclose(density, law.pdf(theta))


@pytest.mark.parametrize("kind", [sh.Ridge, sh.Lasso])
def test_the_posterior_is_a_density_with_the_right_moments(ax, kind):
    found = kind(0.1).fit(X, y).posterior()
    theta, density = line(plot.posterior(found, ax, feature="x0"), "posterior")
    shares = density * np.gradient(theta)
    assert shares.sum() == pytest.approx(1, abs=0.01)
    assert shares @ theta == pytest.approx(found.mean[0], rel=0.01)
    assert np.sqrt(shares @ (theta - found.mean[0]) ** 2) == pytest.approx(found.sd[0], rel=0.05)


def test_the_curves_of_a_diagnosis_show_even_a_wild_model():
    found = sh.diagnose(sh.Ridge(0, degree=6), X[:40], y[:40])
    over_lam, over_rows = Figure().subplots(1, 2)
    plot.validation_curve(found, over_lam)
    assert over_lam.get_yscale() == "log" and over_lam.get_ylim()[1] > found.held_out_error
    rows, errors = line(plot.learning_curve(found, over_rows), "held out")
    assert (rows[-1], errors[-1]) == (36, found.held_out_error)


def test_the_cost_starts_at_the_null_loss_and_falls(ax):
    model = sh.Ridge(0.1, solver="gd", learning_rate=0.1).fit(X, y)
    _, cost = line(plot.cost_history(model, ax), "gd, learning_rate=0.1")
    np.testing.assert_array_equal(cost, model.cost_history_)
    assert (np.diff(cost) <= 1e-12).all()


def test_robustness_is_drawn_along_the_path(ax):
    result = sh.robustness(sh.Ridge(0.1), X, y, repeats=3)
    np.testing.assert_array_equal(
        line(plot.robustness(result, ax), "shift in the"), [result.lams, result.coef_shift]
    )


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (lambda model: plot.fitted_curve(model, X, y), "has 2 features"),
        (lambda model: plot.decision_boundary(model, X, y), "needs a model of classes"),
        (lambda model: plot.loss_contours(model, X, y[1:]), "y has 149"),
        (lambda model: plot.loss_contours(sh.Ridge(), X, y), "not fitted"),
        (lambda model: plot.posterior(model, feature="x7"), "feature is 'x7'"),
        (plot.learning_curve, "needs a diagnosis"),
        (plot.cost_history, "solver='gd'"),
        (plot.robustness, "sh.robustness"),
    ],
)
def test_the_wrong_input_is_refused_with_a_remedy(picture, message):
    with pytest.raises(sh.InputError, match=message):
        picture(sh.Ridge(0.1).fit(X, y))


def test_a_fitted_curve_says_that_it_takes_no_exposure():
    x = np.arange(20.0)[:, None]
    model = sh.PoissonRegression(0.1).fit(x, np.arange(20) % 4, exposure=1 + x[:, 0])
    with pytest.raises(sh.InputError, match="no offset or exposure"):
        sh.plot.fitted_curve(model, x, np.arange(20) % 4)
