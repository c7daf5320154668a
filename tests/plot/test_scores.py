import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

from shrinkage.metrics.ranking import area_under_roc, calibration_points, roc_points


def sample(decimals):
    rng = np.random.default_rng(0)
    probability = rng.beta(1, 3, 700).round(decimals)
    return rng.random(700) < probability, probability, rng.uniform(0.1, 3, 700)


@pytest.mark.parametrize("decimals", [1, 12])
def test_weighted_roc_and_its_area_equal_scikit_learns_with_and_without_ties(decimals):
    hit, probability, weights = sample(decimals)
    ours = roc_points(hit, probability, weights)
    theirs = roc_curve(hit, probability, sample_weight=weights, drop_intermediate=False)[:2]
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
    assert area_under_roc(hit, probability, weights) == pytest.approx(
        roc_auc_score(hit, probability, sample_weight=weights)
    )


@pytest.mark.parametrize("decimals", [1, 12])
def test_calibration_equals_scikit_learns_quantile_bins(decimals):
    hit, probability, _ = sample(decimals)
    observed, predicted = calibration_curve(hit, probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(calibration_points(hit, probability, np.ones(700)), [predicted, observed])


def test_calibration_weighs_the_rows_of_a_bin():
    points = calibration_points(np.array([True, False]), np.array([0.5, 0.5]), np.array([3.0, 1.0]))
    np.testing.assert_allclose(points, [[0.5], [0.75]])
