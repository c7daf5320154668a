"""Losses as functions of the target y and the linear predictor η. They never see X."""

from shrinkage.families.base import Curvature, Family, Target
from shrinkage.families.classes import Binomial, Multinomial
from shrinkage.families.cox import Cox
from shrinkage.families.gaussian import Gaussian, MultiGaussian
from shrinkage.families.huber import Huber
from shrinkage.families.log_link import Gamma, NegativeBinomial, Poisson, Tweedie

__all__ = ["FAMILIES", "Curvature", "Family", "Target"]

_ALL = Gaussian, Binomial, Multinomial, Poisson, NegativeBinomial, Gamma, Tweedie, MultiGaussian, Cox, Huber
# Those with a parameter have its default here, and `with_shape` gives them another.
FAMILIES: dict[str, Family] = {family.name: family() for family in _ALL}
