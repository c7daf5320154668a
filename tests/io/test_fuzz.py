"""Whatever is done to a file, it is read and encoded, or refused in one clear line."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from shrinkage.errors import InputError
from shrinkage.io.files import read_table
from shrinkage.terms.table_learner import learn_encoding

ROWS = pd.DataFrame(
    {
        "area": np.arange(12) * 7.5,
        "town": ["Ayr", 'Cork, "old"', "Évry"] * 4,
        "sold": pd.date_range("2020-01-25", periods=12),
        "share": [f"{i}%" for i in range(12)],
    }
)
PIECES = [
    *(bytes([byte]) for byte in b',;\t"\n\r\x00\xff :-#'),
    *(b"", b"1e999", b"9" * 40, b"NA", b"\xef\xbb\xbf", b"qid:", b"99999999999:1", b"0000-00-00", b"\n\n"),
]
ROUNDS = 100


def original(form):
    if form == "svm":
        return b"".join(b"%d qid:1 1:0.5 %d:2\n" % (i % 2, i + 2) for i in range(12))
    buffer = io.BytesIO()
    {"parquet": ROWS.to_parquet, "xlsx": ROWS.to_excel}.get(form, ROWS.to_csv)(buffer, index=False)
    return gzip.compress(buffer.getvalue(), mtime=0) if form == "csv.gz" else buffer.getvalue()


def damaged(data, rng):
    for _ in range(rng.integers(1, 5)):
        at = rng.integers(len(data) + 1)
        piece = PIECES[rng.integers(len(PIECES))]
        data = data[:at] + piece + data[at + rng.choice([0, len(piece), len(piece), 30]) :]
    return data[: rng.integers(len(data) + 1)] if rng.random() < 0.1 else data


@pytest.mark.filterwarnings("ignore::shrinkage.DataWarning")
@pytest.mark.parametrize("form", ["csv", "csv.gz", "parquet", "xlsx", "svm"])
def test_a_damaged_file_is_read_or_refused_in_one_line(form, tmp_path):
    rng, file, data, refused = np.random.default_rng(0), tmp_path / f"rows.{form}", original(form), 0
    for _ in range(ROUNDS):
        file.write_bytes(damaged(data, rng))
        try:
            table = read_table(file)
            if hasattr(table, "columns"):
                assert np.isfinite(learn_encoding(table).matrix.sum())
        except InputError as error:
            assert "\n" not in str(error) and len(str(error)) < 600
            refused += 1
    assert refused
