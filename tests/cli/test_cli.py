import errno
import io
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stablelearn
from stablelearn._cli import main
from stablelearn._files import layout

DATA = Path(__file__).parents[2] / "examples" / "data"
TRAIN, NEW = DATA / "churn.csv", DATA / "next_month.csv"
COMMAND = [sys.executable, "-m", "stablelearn"]
CLASSIFIERS = {
    "stable": "StableClassifier",
    "crlr": "CRLRClassifier",
    "crlvq": "CRLVQClassifier",
    "two-step": "TwoStepClassifier",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "churn.model"
    assert main(["fit", str(TRAIN), "--target", "churn", "--output", str(path)]) == 0
    return path


def scores(printed):
    return pd.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_fit_and_predict_equal_the_python_api(run, method):
    summary = run(
        "fit", TRAIN, "--target", "Churn", "--drop", "age,region", "--method", method, "--output", "m"
    )
    assert "customer (id)" in summary.out
    table, new = pd.read_csv(TRAIN).drop(columns=["age", "region"]), pd.read_csv(NEW)
    expected = getattr(stablelearn, CLASSIFIERS[method])()
    if "random_state" in expected.get_params():
        expected.set_params(random_state=0)
    expected.fit(table.drop(columns="churn"), table["churn"])
    actual = scores(run("predict", "m", NEW, "--keep", "customer"))
    assert list(actual) == ["customer", "prediction", "probability_no", "probability_yes"]
    assert actual["customer"].equals(new["customer"])
    assert actual["prediction"].tolist() == expected.predict(new).tolist()
    assert_allclose(actual.iloc[:, 2:], expected.predict_proba(new), atol=1e-9)


def test_a_respelled_file_gives_the_same_model_and_predictions(run, model):
    for source, name in ((TRAIN, "train.csv"), (NEW, "new.csv")):
        table = pd.read_csv(source).iloc[:, ::-1].rename(columns=str.title)
        table["Contract"] = table["Contract"].str.upper() + " "
        text = "Export\n\n" + table.to_csv(index=False, sep=";", decimal=",", na_rep="N/A")
        Path(name).write_text(text, encoding="utf-16")
    clean = run("predict", model, NEW)
    assert run("predict", model, "new.csv").out == clean.out
    run("fit", "train.csv", "--target", "churn", "--drop", "customer", "--output", "m")
    assert (scores(run("predict", "m", NEW))["prediction"] == scores(clean)["prediction"]).mean() > 0.98


def test_the_same_seed_gives_the_same_file(run, model):
    run("fit", TRAIN, "--target", "churn", "--output", "again")
    assert Path("again").read_bytes() == model.read_bytes()


def test_the_users_knowledge_reaches_the_model(run):
    options = ["--robustness", 1, "--unstable", "fee", "--stable", "discount", "--environment", "region"]
    summary = json.loads(run("fit", TRAIN, "--target", "churn", "--json", *options).out)
    trusted = {column["column"]: column["trusted"] for column in summary["columns"]}
    assert trusted["discount"] and not trusted["fee"] and "region" not in trusted
    assert (summary["rows"], summary["left_out"]) == (2000, {"customer": "id"})


def test_streaming_changes_no_prediction(run, model, monkeypatch):
    fitted, new = stablelearn.load(model), pd.read_csv(NEW)
    monkeypatch.setattr(layout, "BATCH_CELLS", 1)
    assert_allclose(scores(run("predict", model, NEW)).iloc[:, 1:], fitted.predict_proba(new), atol=1e-6)
    told = scores(run("predict", model, NEW, "--manipulated", "discount")).iloc[:, 1:]
    assert_allclose(told, fitted.predict_proba(new, manipulated=["discount"]), atol=1e-6)
    adapted = pd.read_json(io.StringIO(run("predict", model, NEW, "--adapt", "--json").out), lines=True)
    assert_allclose(adapted.iloc[:, 1:], fitted.adapt(new).predict_proba(new), atol=1e-6)


def test_the_outputs_name_chooses_its_format(run, model):
    run("predict", model, NEW, "--output", "scores.jsonl")
    assert len(pd.read_json("scores.jsonl", lines=True)) == 1000
    for name in ("scores.json", "scores.xls", "scores.csv.gz"):
        assert ".csv, .tsv, .xlsx or .jsonl" in run("predict", model, NEW, "--output", name, status=2).err
        assert not Path(name).exists()


def test_a_recoded_column_is_not_ignored_in_silence(run, model):
    pd.read_csv(NEW).replace({"discount": {"yes": "ja", "no": "nein"}}).to_csv("new.csv", index=False)
    assert "column 'discount' holds a value that training never saw" in run("predict", model, "new.csv").err
    assert not run("predict", model, NEW).err


def test_warnings_count_the_whole_file(run, model, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 1)
    new = pd.read_csv(NEW).assign(fee=None)
    new.loc[900:, "contract"] = "biennial"
    new.to_csv("new.csv", index=False)
    new.to_parquet("new.parquet", row_group_size=300)
    for source in (["new.csv"], ["new.parquet"], ["new.parquet", "--scheduler", "local"]):
        said = run("predict", model, *source).err
        assert (
            "All 1,000 rows have a gap in 'fee'" in said and "In 100 of 1,000 rows, column 'contract'" in said
        )


def test_check_exits_with_1_only_when_something_broke(run, model):
    assert json.loads(run("check", model, NEW, "--json", status=1).out)["broken"] == ["discount"]
    assert "Nothing that matters" in run("check", model, TRAIN).out


def test_audit_writes_its_report(run):
    pd.read_csv(TRAIN, nrows=600).to_csv("train.csv", index=False)
    result = json.loads(run("audit", "train.csv", "--target", "churn", "--report", "r.html", "--json").out)
    assert "discount" in result["fragile"]
    assert "discount" in Path("r.html").read_text(encoding="utf-8")


def test_the_demo_shows_the_stable_model_ahead_at_worst(run):
    worst = {name: max(errors) for name, errors in json.loads(run("demo", "--json").out)["errors"].items()}
    assert worst["stable"] < min(worst["logistic"], worst["boosted trees"])


def test_parquet_folders_in_memory_and_on_a_cluster(run, cluster):
    table = pd.read_csv(TRAIN)
    Path("parts").mkdir()
    for k in range(3):
        table[1000 * k : 1000 * (k + 1)].to_parquet(f"parts/part.{9 + k}.parquet")
    fit = ["fit", "parts", "--target", "churn", "--output"]
    run(*fit, "local")
    expected = scores(run("predict", "local", "parts", "--keep", "customer"))
    assert expected["customer"].equals(table["customer"])
    scheduler = ["--scheduler", cluster.scheduler_address]
    run(*fit, "remote", *scheduler)
    actual = scores(run("predict", "remote", "parts", "--keep", "customer", *scheduler))
    assert actual["customer"].equals(table["customer"])
    assert_allclose(actual.iloc[:, 2:], expected.iloc[:, 2:], atol=5e-3)


def test_a_folder_of_images(run):
    pytest.importorskip("cv2")
    write_images = runpy.run_path(str(Path(__file__).parents[1] / "models" / "write.py"))["write_images"]
    paths, labels = write_images(Path("shapes"))
    run("fit", "shapes", "--features", "words", "--output", "m")
    predicted = scores(run("predict", "m", "shapes")).set_index("path")["prediction"]
    assert (predicted[list(map(str, paths))] == labels).mean() > 0.7
    assert len(scores(run("predict", "m", paths[0], "--adapt"))) == 1
    Path("shapes/disc/torn.png").write_bytes(b"not an image")
    assert "torn.png" in run("predict", "m", "shapes", status=2).err


def test_hostile_text_stays_text(run):
    table = pd.read_csv(TRAIN, nrows=300).rename(columns={"fee": "[red]fee\x1b[2J", "customer": "=id"})
    table["churn"] = table["churn"].map({"yes": "=1+1", "no": "no"})
    table.to_csv("train.csv", index=False)
    summary = run("fit", "train.csv", "--target", "churn", "--method", "crlr", "--output", "m").out
    assert "[red]fee\\x1b[2J" in summary and "\x1b" not in summary
    written = scores(run("predict", "m", "train.csv", "--keep", "=id"))
    assert written.columns[0] == "'=id" and set(written["prediction"]) == {"'=1+1", "no"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit absent.csv --target churn", "absent.csv: No such file"),
        ("fit train.csv", "--target"),
        ("fit train.csv --target chrun", "no column 'chrun'"),
        ("fit train.csv --target fee --method crlvq", "is a quantity"),
        ("fit train.csv --target age", "'age' is missing in line"),
        ("fit train.csv --target churn --drop nope", "no column 'nope'"),
        ("fit train.csv --target churn --robustness 2", "robustness"),
        ("fit train.csv --target churn --method crlr --robustness 0", "only to --method stable"),
        ("fit train.csv --target churn --method best", "--method"),
        ("fit dirty.csv --target churn", "line 2002 holds 'about 30'"),
        ("predict MODEL dirty.csv", "line 2002 holds 'about 30'"),
        ("predict MODEL narrow.csv", "missing: 'fee'"),
        ("predict train.csv train.csv", "not a stablelearn model"),
        ("predict MODEL out", "is an input"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_output_alone(run, model, monkeypatch, arguments, cause):
    monkeypatch.setattr(layout, "BATCH_CELLS", 10_000)
    Path("train.csv").write_text(TRAIN.read_text())
    Path("dirty.csv").write_text(TRAIN.read_text() + "C0,east,30,yearly,1,about 30,0,0,no,no\n")
    pd.read_csv(NEW).drop(columns="fee").to_csv("narrow.csv")
    Path("out").write_text("precious")
    before = set(Path().iterdir())
    words = [model if word == "MODEL" else word for word in arguments.split()]
    printed = run(*words, "--output", "out", status=2)
    assert cause in printed.err and printed.err.count("\n") == 1
    assert Path("out").read_text() == "precious" and set(Path().iterdir()) == before


def test_a_numerical_failure_is_our_fault(run, monkeypatch):
    monkeypatch.setattr(stablelearn, "load", lambda _: np.linalg.inv(np.zeros((2, 2))))
    assert "LinAlgError" in run("predict", "m", NEW, status=70).err


def test_a_full_disk_leaves_no_file(run, model, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert "out.csv: No space left" in run("predict", model, NEW, "--output", "out.csv", status=2).err
    assert not list(Path().iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_leaves_no_file_and_no_traceback(model, tmp_path):
    header, rows = NEW.read_text().split("\n", 1)
    (long_file := tmp_path / "long.csv").write_text(f"{header}\n{rows * 500}")
    arguments = [*COMMAND, "predict", model, long_file, "--output", tmp_path / "out.csv"]
    # A shell starts its background jobs with Ctrl-C ignored.
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        while process.poll() is None and not list(tmp_path.glob(".out*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == "Interrupted.\n"
    # If the signal lands in an import's `exec`, Python ends by raising it again. A shell shows both as 130.
    assert process.returncode in (130, -signal.SIGINT)
    assert list(tmp_path.iterdir()) == [long_file]


def test_a_closed_pipe_is_quiet(model):
    arguments = [*COMMAND, "predict", model, TRAIN, "--keep", "customer,contract"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"customer,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_help_loads_no_numerical_library():
    script = "import sys, stablelearn._cli as c; c.main(['fit', '--help']); sys.exit('numpy' in sys.modules)"
    assert (
        b"--target" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    )
