"""A model in forms that need no Python: a SQL query and a rating table."""
