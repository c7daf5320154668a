"""Paths and cross-validation from sums over blocks of rows. It knows nothing of tables or files."""
