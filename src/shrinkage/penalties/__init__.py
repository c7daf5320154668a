"""Penalties: the value, the dual and the entry point of θ. They never see X or y."""

from shrinkage.penalties.bounded import BoundedPenalty
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.grouped import GroupPenalty

__all__ = ["BoundedPenalty", "GroupPenalty", "Penalty"]
