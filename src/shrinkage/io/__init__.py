"""Files, lazy tables and Dask collections, read whole or in chunks; and writing that is all or nothing."""
