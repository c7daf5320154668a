import copy
import datetime
import json
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shrinkage as sh
from shrinkage.model.model import Model
from shrinkage.model.typed_json import from_json, to_json

VERSION_1 = Path(__file__).with_name("model-v1.json")
HOUSES = pd.DataFrame(
    {
        "area": [50.0, None],
        "town": ["Bath", "Cork"],
        "built": pd.to_datetime(["1970-01-11", "1970-01-01"]),
    }
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.json"


def table(n=60):
    rng = np.random.default_rng(0)
    area = rng.normal(80, 20, n)
    columns = {
        "id": [f"house {i}" for i in range(n)],
        "area": np.where(rng.random(n) < 0.1, np.nan, area),
        "town": rng.choice(["Bath", "Cork", "Évry"], n),
        "built": pd.to_datetime(rng.integers(0, 9000, n), unit="D"),
    }
    return pd.DataFrame(columns), pd.Series(area + rng.normal(0, 9, n), name="price")


@pytest.mark.parametrize(
    "model",
    [
        sh.Ridge(lam="1se"),
        sh.Lasso(lam=0.01, log_target=True),
        sh.ElasticNet(l1_ratio=1.0, standardize=False, fit_intercept=False, tol=1e-5),
        sh.LogisticRegression(l1_ratio=0.5),
    ],
    ids=repr,
)
def test_a_loaded_model_is_of_the_same_class_and_predicts_exactly_as_before(model, file):
    X, y = table()
    labelled = isinstance(model, sh.LogisticRegression)
    model.fit(X, pd.qcut(y, 3, ["low", "mid", "high"]) if labelled else y).save(file)
    loaded = sh.load(file)
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    for method in ["predict", "predict_proba"][: 1 + labelled]:
        assert np.array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    assert loaded.summary() == model.summary()
    loaded.report(file.with_suffix(".html"))
    text = file.read_text()
    loaded.save(file)
    assert file.read_text() == text


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 200], np.uint8),
        np.array([False, True]),
        np.array([-1, 2**62 + 1]),
        np.array([0.1, 2], np.float32),
        np.array(["1", "true"]),
        np.array([b"a", b"\xff"]),
        np.array(["nan", "é"], object),
        np.array([1, 2], object),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels, file):
    X, y = np.arange(8.0)[:, None], labels.repeat(4)
    sh.LogisticRegression(lam=0.01).fit(X, y).save(file)
    predicted = sh.load(file).predict(X)
    assert predicted.dtype == y.dtype
    assert [(type(label), label) for label in predicted] == [(type(label), label) for label in y]


def test_a_very_wide_model_takes_room_only_for_what_is_not_zero(file):
    rng = np.random.default_rng(0)
    X = sparse.random_array((50, 500_000), density=2e-5, rng=rng, format="csr")
    model = sh.Lasso(lam=0.05).fit(X, rng.normal(size=50))
    model.save(file)
    assert model.coef_.any() and file.stat().st_size < 30_000
    assert np.array_equal(sh.load(file).predict(X), model.predict(X))


def test_a_file_of_version_1_still_predicts_what_its_numbers_say():
    saved = json.loads(VERSION_1.read_text())
    mean_area = saved["encoding"]["columns"][1]["mean"]
    features = np.array([[50, 0, 1, 0, 0, 10], [mean_area, 1, 0, 1, 0, 0]])
    expected = features @ saved["coef"][0] + saved["intercept"][0]
    assert sh.load(VERSION_1).predict(HOUSES) == pytest.approx(expected, rel=1e-14)


def test_the_format_is_documented_key_by_key():
    manual = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()
    assert [
        field.name for field in fields(Model) if not field.metadata and f"`{field.name}`" not in manual
    ] == []


def test_a_new_field_needs_only_its_annotation_and_a_default():
    @dataclass
    class Record:
        old: float
        new: tuple[int, ...] | None = None

    assert from_json(Record, json.loads(json.dumps(to_json(Record(np.inf, (1, 2)))))) == Record(
        np.inf, (1, 2)
    )
    assert from_json(Record, {"old": 1}) == Record(1.0)


def test_indentation_and_line_ends_may_change(file):
    file.write_bytes(
        json.dumps(json.loads(VERSION_1.read_text()), indent=4, sort_keys=True).replace("\n", "\r\n").encode()
    )
    assert np.array_equal(sh.load(file).coef_, sh.load(VERSION_1).coef_)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 3, "more": 0'), "version 3.*newer.*Upgrade"),
        (lambda text: text[: len(text) // 2], "damaged: it is cut short"),
        (lambda text: "", "damaged: it is cut short"),
        (lambda text: "a,b\n1,2\n", "not a shrinkage model file"),
        (lambda text: "[" * 100_000, "not a shrinkage model file"),
        (lambda text: text.replace('"coef": [[', '"coef": [[1, '), "'sds' must have a value for each"),
        (lambda text: text.replace('"intercept": [', '"intercept": [NaN, '), "'intercept' must be .* finite"),
        (
            lambda text: text.replace('"kind": "date"', '"kind": 3'),
            r"damaged: 'terms' must .*columns\[3\].kind.*\. Restore",
        ),
        (lambda text: text.replace('"log_target": false', '"log_target": true'), "checksum"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(change, message, file):
    file.write_text(change(VERSION_1.read_text()))
    with pytest.raises(sh.InputError, match=message):
        sh.load(file)


def test_no_changed_byte_changes_a_prediction_quietly(file):
    rng, original = np.random.default_rng(0), VERSION_1.read_bytes()
    expected = sh.load(VERSION_1).predict(HOUSES)
    for position in range(len(original)):
        file.write_bytes(
            original[:position] + bytes([rng.choice(list(b'019-.e"[}, x\xff'))]) + original[position + 1 :]
        )
        try:
            model = sh.load(file)
        except sh.InputError as error:
            assert "\n" not in str(error) and "model.json" in str(error)
        else:
            assert np.array_equal(model.predict(HOUSES), expected)


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labelled", [False, True])
def test_without_a_checksum_any_wrong_value_gives_a_clear_error_or_a_usable_model(labelled, file):
    X, y = table()
    (sh.LogisticRegression().fit(X, y > 80) if labelled else sh.Lasso().fit(X, y)).save(file)
    original = json.loads(file.read_text())
    del original["checksum"]
    huge = {"shape": [10**9, 10**9], "indices": [0], "values": [1.0]}
    for path in places(original):
        for wrong in (..., None, "x", -1, 0, 10**400, True, [], [[]], [None], {}, huge):
            saved = parent = copy.deepcopy(original)
            for key in path[:-1]:
                parent = parent[key]
            parent.pop(path[-1]) if wrong is ... else parent.__setitem__(path[-1], wrong)
            file.write_text(json.dumps(saved))
            with suppress(sh.InputError):
                model = sh.load(file)
                assert model.summary() and len(model.predict(HOUSES)) == 2


def test_a_model_too_large_for_its_file_is_refused_and_the_old_file_kept(file, monkeypatch):
    model = sh.load(VERSION_1)
    model.save(file)
    before = file.read_bytes()
    monkeypatch.setattr("shrinkage.model.model_file.MOST_BYTES", 100)
    with pytest.raises(sh.InputError, match="a model file holds 100"):
        model.save(file)
    with pytest.raises(sh.InputError, match="more than any model file"):
        sh.load(file)
    assert file.read_bytes() == before
