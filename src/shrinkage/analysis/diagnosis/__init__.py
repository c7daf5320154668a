"""Whether a model underfits or overfits, from what each remedy gains on held-out rows."""
