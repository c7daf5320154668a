import pytest

from shrinkage.io import pieces
from shrinkage.io.files import read_table


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


@pytest.fixture
def small_chunks(monkeypatch):
    """So that a few hundred rows make many chunks."""
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 300)
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 1000)
