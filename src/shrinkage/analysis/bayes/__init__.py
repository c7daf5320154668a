"""The penalty as a prior: the posterior of the coefficients, exact, approximate or sampled."""
