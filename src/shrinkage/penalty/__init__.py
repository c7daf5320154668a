"""Penalties: the value, the dual and the entry point of θ. They never see X or y."""

from shrinkage.penalty.bounded import BoundedPenalty
from shrinkage.penalty.elastic_net import Penalty
from shrinkage.penalty.grouped import GroupPenalty

__all__ = ["BoundedPenalty", "GroupPenalty", "Penalty"]
