"""Choosing `lam` from the data. It knows nothing of tables or files."""
