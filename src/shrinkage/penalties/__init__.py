"""Penalties of θ: each has a value, a proximal operator and a conjugate. They never see X or y."""

from shrinkage.penalties.bounded import BoundedPenalty
from shrinkage.penalties.building import build_penalty
from shrinkage.penalties.elastic_net import Penalty, Structure
from shrinkage.penalties.grouped import GroupPenalty

__all__ = ["BoundedPenalty", "GroupPenalty", "Penalty", "Structure", "build_penalty"]
