import numpy as np
import pytest

from shrinkage.families.classes import Binomial, Multinomial
from shrinkage.families.log_link import Poisson
from shrinkage.problem.loss import Loss


@pytest.mark.parametrize("rows", [8192, 9001])
@pytest.mark.parametrize(("family", "outputs"), [(Binomial(), 1), (Poisson(), 1), (Multinomial(), 5)])
def test_many_rows_get_what_the_formulas_give_in_numpy(family, outputs, rows):
    rng = np.random.default_rng(0)
    y = np.eye(max(outputs, 2))[:outputs].take(rng.integers(0, max(outputs, 2), rows), 1)
    eta, weights = 3 * rng.normal(size=(2, outputs, rows)), rng.uniform(0.5, 2, rows)
    losses, residual, curvature = family.terms(y, eta, 0.0)

    loss = Loss(family, y, weights, None)
    found, shrink = loss.evaluate(eta.copy()), np.array([1.0, 0.7])
    np.testing.assert_allclose(found.value, (losses @ weights).sum(1), rtol=1e-12)
    np.testing.assert_allclose(found.residual, residual * weights, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(found.curvature.diagonal, curvature * weights, rtol=1e-12, atol=1e-14)
    duals = (family.dual(y, residual * shrink[:, None, None], 0.0) @ weights).sum(1)
    np.testing.assert_allclose(loss.dual(found, shrink, 0.0), duals, rtol=1e-11)
