"""The connection to a Dask scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager

from shrinkage.errors import InputError


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Makes the scheduler at this address the active one. With None it does nothing."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install it with pip install 'dask[dataframe,distributed]'."
        ) from None
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"There is no Dask scheduler at {address!r} ({error}). Check that address."
        ) from None
    with client:
        yield
