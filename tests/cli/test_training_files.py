"""Labels, declared columns and headers, as `fit` and `predict` take them from a file."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stablelearn
from stablelearn._cli.options import AS_FOUND, UNDECLARED
from stablelearn._cli.training import Choice, in_memory

FIT = ["fit", "--target", "y", "--method", "crlr", "--json", "--output", "m"]
SOURCES = [["t.csv"], ["t.parquet"], ["t.parquet", "--scheduler", "local"]]


def write(labels, **columns):
    y = pd.Series(labels * 12)
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(y)), "y": y})
    table = table.assign(**{name: np.resize(cells, len(y)) for name, cells in columns.items()})
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    return table


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Yes", "YES ", "Yes", "Y", "no"], ["Yes", "no"]),
        (["3", "10", "3", "3.0"], [3, 10]),
        ([250.1, 401.9], ["250.1", "401.9"]),
        *((labels, labels) for labels in (["F", "N", "T"], ["3.1", "3.10", "4"], ["001", "01", "7"])),
        *((labels, labels) for labels in (["A", "a"], ["AS", "EU", "NA"], ["None", "mild"])),
    ],
    ids=str,
)
def test_labels_come_back_as_spelled(run, labels, classes):
    write(labels)
    for source in SOURCES:
        assert json.loads(run(*FIT, *source).out)["classes"] == classes


@pytest.mark.parametrize(
    "labels", [["0", "1", "NA"], ["paid", "late", "NA"], ["a", "b", ""], [0, 1, None]], ids=str
)
def test_unlabelled_rows_are_refused_or_skipped_and_counted(run, labels):
    write(labels)
    for source in SOURCES:
        assert "and 11 more. Fill it in, or leave such rows out" in run(*FIT, *source, status=2).err
        printed = run(*FIT, *source, "--skip-unlabelled")
        assert "Skipped 12 of 36 rows" in printed.err
        assert (json.loads(printed.out)["rows"], len(json.loads(printed.out)["classes"])) == (24, 2)


def test_a_target_that_is_declared_a_category_keeps_every_spelling(run):
    write(["null", "alternative"])
    assert json.loads(run(*FIT, "t.csv", "--category", "y").out)["classes"] == ["alternative", "null"]


def test_declared_columns_reach_the_model_and_its_file(run):
    table = write(["a", "b", "b"], version=["3.1", "3.10"], week=np.arange(36), dose=["1", "2", "trace"])
    for source in SOURCES:
        run(*FIT, *source, "--category", "version", "--number", "week,dose")
        model = stablelearn.load("m")
        assert (model.schema_.kinds[1:], model.schema_.n_levels[1]) == (("category", "number", "number"), 2)
    chances = pd.read_csv(io.StringIO(run("predict", "m", "t.csv").out))["probability_b"]
    assert chances.to_numpy() == pytest.approx(model.predict_proba(table)[:, 1])
    assert stablelearn.read_table("t.csv", categories="version")["version"].nunique() == 2


def test_a_file_without_a_header_is_matched_by_position(run):
    table = write(["a", "b"], z=[1.5, 2.5, 4.0])
    table[["y", "x", "z"]].to_csv("bare.csv", index=False, header=False)
    table[["x", "z"]].to_csv("new.csv", index=False, header=False)
    run(*FIT, "t.csv")
    expected = run("predict", "m", "t.csv").out
    assert "--no-header" in run("predict", "m", "new.csv", status=2).err
    assert run("predict", "m", "new.csv", "--no-header").out == expected
    run("fit", "bare.csv", "--no-header", "--target", "column 1", "--method", "crlr", "--output", "m")
    for name in ("bare.csv", "new.csv"):
        assert run("predict", "m", name, "--no-header").out == expected


def test_weights_and_groups_are_no_features(run):
    write(["a", "b"], w=["0,5", "2"], person=["07", "007"], bad=[1, -1])
    found = in_memory(Path("t.csv"), Choice("y", None, ["bad"], UNDECLARED, "w", "person"), AS_FOUND)
    assert (list(found.X), found.weight[:2].tolist(), found.groups.nunique()) == (["x"], [0.5, 2], 2)
    for weight, cause in (("bad", "'bad' must be a number of 0 or more, but line 3 holds"), ("y", "both")):
        with pytest.raises(ValueError, match=cause):
            in_memory(Path("t.csv"), Choice("y", None, [], UNDECLARED, weight), AS_FOUND)


def test_only_a_column_in_use_needs_a_name_of_its_own(run):
    write(["a", "b"], note=["p", "q", "r"], again=["s"])
    Path("t.csv").write_text(Path("t.csv").read_text().replace("again", "note"))
    assert "2 columns are named 'note'" in run(*FIT, "t.csv", status=2).err
    run(*FIT, "t.csv", "--drop", "note")
    assert run("predict", "m", "t.csv").out.count("\n") == 25
    assert "2 columns are named 'note'" in run("predict", "m", "t.csv", "--keep", "note", status=2).err
