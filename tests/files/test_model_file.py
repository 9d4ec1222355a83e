import dataclasses
import io
import json
import pickle
import re
import runpy
import zipfile
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import brier_score_loss
from sklearn.tree import DecisionTreeClassifier

import stablelearn
from stablelearn import load, save
from stablelearn._files import model as model_file
from stablelearn._files.model import parts
from stablelearn._files.model.fields import Part, one_of
from stablelearn._files.model.parts.prototypes import CODEBOOK
from stablelearn._files.model.values import decode, encode
from stablelearn._prototypes.codebook import DiagonalCodebook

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
    assert loaded.get_params() == model.get_params() and vars(loaded).keys() == vars(model).keys()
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
def test_a_kept_file_says_what_it_did_and_again_in_todays_format(path, tmp_path):
    is_images = path.stem == "images"
    rows = keeping["rows_for"](path, load(path), tmp_path)
    save(load(path), again := tmp_path / "again.model")
    assert index_of(again)["version"] == model_file.archive.FORMAT_VERSION
    for model in (load(path), load(again)):
        said = keeping["answers"](model, rows)
        for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
            if np.asarray(expected).dtype == float:
                assert_allclose(said[key], expected, atol=1e-4 if is_images else 1e-6, err_msg=key)
            else:
                assert said[key] == expected


def test_a_kept_stable_model_still_checks_and_adapts():
    model, rows = load(KEPT / "0.1.0" / "stable.model"), pd.read_csv(KEPT / "0.1.0" / "rows.csv")
    broken, truth = rows.assign(echo=rows["echo"].to_numpy()[::-1]), y == model.classes_[1]
    report, before = model.check(broken), brier_score_loss(truth, model.predict_proba(broken)[:, 1])
    assert report.index[report["matters"]].tolist() == ["echo"]
    assert brier_score_loss(truth, model.adapt(broken).predict_proba(broken)[:, 1]) < before - 0.01


def test_every_kind_of_format_1_is_kept():
    kinds = {index_of(path)["model"]["object"][0] for path in (KEPT / "0.1.0").glob("*.model")}
    ours = {f"{name}Classifier" for name in ("Stable", "CRLR", "CRLVQ", "TwoStep", "Image")}
    assert kinds == ours | {"PlainLogistic", "PlainBoosting"}


def test_every_part_of_format_2_is_kept():
    modules = (import_module(found.name) for found in iter_modules(parts.__path__, f"{parts.__name__}."))
    declared = {part.name for module in modules for part in vars(module).values() if isinstance(part, Part)}
    kept = (json.dumps(index_of(path)) for path in (KEPT / "0.2.0").glob("*.model"))
    assert declared == set(re.findall(r'"object": \["(\w+)"', "".join(kept)))


def test_stored_names_do_not_follow_the_names_in_the_code(monkeypatch):
    """Rename a class and all of its attributes, as a refactoring would: the same record serves both."""
    old = DiagonalCodebook(np.eye(2), np.arange(2), np.ones(2))
    renamed = dataclasses.make_dataclass("Renamed", ["centres", "codes", "weights"])
    renamed.__module__ = DiagonalCodebook.__module__
    monkeypatch.setattr(f"{DiagonalCodebook.__module__}.Renamed", renamed, raising=False)
    attributes = iter(["centres", "codes", "weights"])
    fields = {name: field._replace(attribute=next(attributes)) for name, field in CODEBOOK.fields.items()}
    declared = one_of(dataclasses.replace(CODEBOOK, home="_prototypes.codebook:Renamed", fields=fields))

    record = one_of(CODEBOOK).store(old)
    new = declared.restore(record, {})
    assert type(new) is renamed and new.centres is old.prototypes and new.weights is old.relevances
    assert encode(declared.store(new), {}) == encode(record, {})


def records_in(data):
    if isinstance(data, dict) and "object" in data:
        yield data["object"]
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from records_in(item)


def test_every_field_is_checked_on_loading(saved):
    index, n_fields = index_of(saved), 0
    for part, fields in records_in(index["model"]):
        for name, value in list(fields.items()):
            del fields[name]
            for wrong in ({}, {name: {"object": ["classes", {}]}}, {name: value, "other": 1}):
                fields |= wrong
                with pytest.raises(
                    ValueError, match=rf"{part}\.({name}|other)|'classes', which this release"
                ):
                    load(rewritten(saved, **{"model.json": json.dumps(index)}))
            del fields["other"]
            n_fields += 1
    assert n_fields > 30


def test_arrays_of_another_shape_are_refused_on_loading(saved):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}
    ((_, fields), *_) = records_in(index_of(saved)["model"])
    for name in (fields["coefficients"]["array"], fields["design"]["object"][1]["center"]["array"]):
        np.save(shorter := io.BytesIO(), np.load(io.BytesIO(members[name]))[..., 1:])
        with pytest.raises(ValueError, match="damaged"):
            load(rewritten(saved, **{name: shorter.getvalue()}))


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


TAGS = ["object", "float", "tuple", "dict", "cells", "array", "index", "series", "frame", "other"]


@seeded
@given(
    st.recursive(
        scalars | st.sampled_from(["0.npy", "schema", "crlr_classifier"]),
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
