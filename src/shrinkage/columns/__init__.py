"""One column's cells, from any array or dataframe library, read as numbers, dates or levels."""
