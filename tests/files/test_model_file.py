import io
import json
import pickle
import runpy
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier

import stablelearn
from stablelearn import load, save
from stablelearn._files import model as model_file
from stablelearn._files.model.classes import HOMES
from stablelearn._files.model.state import decode, encode

KEPT = Path(__file__).parents[1] / "models"
keeping = runpy.run_path(str(KEPT / "write.py"))
X, y = keeping["table"]()
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "good.model"
    save(stablelearn.CRLRClassifier().fit(X, y), path)
    return path


def rewritten(path, **changes):
    """A copy of a model file with some members replaced."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy := path.with_name("changed.model"), "w") as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name, old.read(name)))
    return copy


def index_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def round_trip(value):
    members = {}
    return decode(json.loads(json.dumps(encode(value, members), allow_nan=False)), members.pop)


@pytest.mark.parametrize(
    "name", ["StableClassifier", "CRLRClassifier", "CRLVQClassifier", "TwoStepClassifier"]
)
def test_a_loaded_model_is_the_saved_one_and_holds_no_rows(tmp_path, name):
    model = getattr(stablelearn, name)().fit(X.assign(id=[f"secret-{i}" for i in X["id"]]), y)
    save(model, tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    pd.testing.assert_series_equal(loaded.importances_, model.importances_)
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert b"secret" not in archive.read("model.json")
        stored = [
            np.load(io.BytesIO(archive.read(part))) for part in archive.namelist() if part.endswith("npy")
        ]
    assert not any(array.ndim > 1 and len(X) in array.shape for array in stored)


@pytest.mark.parametrize("path", sorted(KEPT.glob("*/*.model")), ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_kept_files_load_and_predict_as_they_did(path, tmp_path):
    if path.stem == "images":
        pytest.importorskip("cv2")
        rows, _ = keeping["write_images"](tmp_path)
    else:
        rows = pd.read_csv(path.with_name("rows.csv"))
    said = keeping["answers"](load(path), rows)
    for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if key in ("classes", "statuses"):
            assert said[key] == expected
        else:
            assert_allclose(said[key], expected, atol=1e-4)


def test_every_kind_is_kept_for_this_release():
    kinds = {path.stem for path in (KEPT / stablelearn.__version__).glob("*.model")}
    assert kinds == {"stable", "adapted", "crlr", "crlvq", "two-step", "logistic", "boosting", "images"}


def test_every_listed_class_exists():
    for name, home in HOMES.items():
        assert isinstance(getattr(import_module(f"stablelearn.{home}"), name), type)


@seeded
@given(
    st.recursive(
        scalars,
        lambda inner: (
            st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers() | st.text(), inner)
        ),
        max_leaves=8,
    )
)
def test_plain_data_comes_back_unchanged(value):
    assert repr(round_trip(value)) == repr(value)


@seeded
@given(arrays.arrays(st.sampled_from(["f4", "f8", "i1", "?", "U3"]), arrays.array_shapes(min_side=0)))
def test_arrays_come_back_unchanged_in_either_order(array):
    for value in (array, array.T):
        assert_array_equal(round_trip(value), value, strict=True)


def test_frames_come_back_unchanged():
    frame = X.head(3).assign(flag=True).set_axis(pd.Index(["a", 1, ("b", 2)], name="column"))
    pd.testing.assert_frame_equal(round_trip(frame), frame)


@seeded
@given(st.data())
def test_a_damaged_file_is_refused_or_unharmed(saved, data):
    content = bytearray(saved.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[at:]
    else:
        content[at] ^= data.draw(st.integers(1, 255))
    (path := saved.with_name("damaged.model")).write_bytes(content)
    try:
        model = load(path)
    except ValueError as error:
        assert "damaged.model" in str(error)
    else:
        assert_array_equal(model.predict_proba(X[:5]), load(saved).predict_proba(X[:5]))


TAGS = ["object", "float", "tuple", "dict", "cells", "array", "index", "series", "frame", "trees", "other"]


@seeded
@given(
    st.recursive(
        scalars | st.sampled_from(["0.npy", "Schema", "CRLRClassifier"]),
        lambda inner: (
            st.lists(inner, max_size=4) | st.builds(lambda k, v: {k: v}, st.sampled_from(TAGS), inner)
        ),
        max_leaves=8,
    )
)
def test_any_other_json_is_refused_in_words(saved, state):
    with pytest.raises(ValueError, match=r"changed\.model"):
        load(rewritten(saved, **{"model.json": json.dumps(index_of(saved) | {"model": state})}))


def test_truncated_foreign_newer_and_oversized_files_each_say_so(saved, tmp_path, monkeypatch):
    (tmp_path / "cut").write_bytes(saved.read_bytes()[:-40])
    (tmp_path / "pickle").write_bytes(pickle.dumps(1))
    np.savez(tmp_path / "other.npz", a=1)
    newer = rewritten(saved, **{"model.json": json.dumps(index_of(saved) | {"version": 99})})
    causes = {
        "cut": "truncated",
        "pickle": "not a stablelearn",
        "other.npz": "not a stablelearn",
        newer: "newer",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            load(tmp_path / name)
    monkeypatch.setattr(model_file.archive, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="past the limit"):
        load(saved)


def test_a_file_can_name_no_other_class_and_hold_no_pickle(saved):
    state = {"object": ["Path", {}]}
    with pytest.raises(ValueError, match="'Path', which this release lacks"):
        load(rewritten(saved, **{"model.json": json.dumps(index_of(saved) | {"model": state})}))
    np.save(pickled := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="damaged"):
        load(rewritten(saved, **{"0.npy": pickled.getvalue()}))


def test_what_cannot_be_stored_is_named_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "m").write_text("precious")
    with pytest.raises(ValueError, match=r"DecisionTreeClassifier.*joblib"):
        save(stablelearn.StableClassifier(DecisionTreeClassifier()).fit(X, y), path)
    with pytest.raises(ValueError, match="not fitted"):
        save(stablelearn.CRLRClassifier(), path)
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]
