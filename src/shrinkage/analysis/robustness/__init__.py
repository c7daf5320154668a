"""How far a model moves when its data are perturbed."""
