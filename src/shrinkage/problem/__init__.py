"""The objective on one set of rows, and its duality gap. It knows nothing of how it is solved."""
