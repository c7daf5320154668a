"""The Bayesian view of a fitted model. The front door is `posterior.posterior`."""
