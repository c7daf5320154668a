"""A fitted model explained: `summary` as text or JSON, `page` as HTML."""
