"""Random tables in random ordinary spellings give the predictions of the clean table, by every path."""

import csv
import datetime as dt
import gzip
import io
import random
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stablelearn
from stablelearn._files import layout, parquet

N_ROWS = 1200


def clean_table(rng):
    """Only one cell, anywhere, tells the decimal mark; one the order of dates; and one the encoding."""
    table = pd.DataFrame(
        {
            "id": [f"{n:05}" for n in range(N_ROWS)],
            "amount": [rng.randrange(100, 900) * 10.0 + rng.randrange(1, 10) for _ in range(N_ROWS)],
            "day": [dt.datetime(2024, rng.randint(1, 12), rng.randint(1, 12)) for _ in range(N_ROWS)],
            "at": [dt.time(rng.randrange(24), rng.randrange(60)) for _ in range(N_ROWS)],
            "town": rng.choices(["Oslo", "New York", "Rome, Italy", None], k=N_ROWS),
            "code": rng.choices(["3.1", "3.10", "03"], k=N_ROWS),
            "member": rng.choices([True, False], k=N_ROWS),
            "note": "fine",
        }
    )
    deciding = {
        "amount": 1234.5,
        "day": dt.datetime(2024, 3, 25),
        "town": "Zürich",
        "code": "V57",
        "note": 'a "b"\nc',
    }
    for name, cell in deciding.items():
        table.loc[rng.choice([0, rng.randrange(N_ROWS), N_ROWS - 1]), name] = cell
    return table


def spelled(table, rng):
    marks = str.maketrans(",.", rng.choice([",.", ".,"]))
    truths = rng.choice([("no", "yes"), ("FALSE", "TRUE"), ("0", "1"), ("N", "Y")])
    clock = rng.choice(["%H:%M", "%H:%M:%S", "%I:%M %p"])
    texts = table.assign(
        amount=[f"{amount:,g}".translate(marks) for amount in table["amount"]],
        day=table["day"].dt.strftime(rng.choice(["%d/%m/%Y", "%m/%d/%Y", "%m-%d-%y", "%Y-%m-%d"])),
        at=[time.strftime(clock) for time in table["at"]],
        town=table["town"].map(rng.choice([str, str.lower, "{} ".format]), na_action="ignore"),
        member=[truths[member] for member in table["member"]],
    )
    return texts.fillna(rng.choice(["", "NA", "?"]))[rng.sample(list(table), table.shape[1])]


def write_text(texts, rng):
    rows = [list(texts), *texts.to_numpy().tolist()]
    for extra in rng.sample([[], [""] * len(rows[0]), rows[0]], rng.randrange(4)):
        rows.insert(rng.randrange(1, len(rows)), extra)
    style = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
    writer = csv.writer(
        text := io.StringIO(), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **style
    )
    writer.writerows([*rng.choice([[], [["Export of May"], []]]), *rows])
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    Path("new.csv").write_bytes(rng.choice([bytes, gzip.compress])(data))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = random.Random(-1)
    X = pd.concat([clean_table(rng)[:300], clean_table(rng)[:100].assign(town="Zürich", code="V57")])
    X = stablelearn.declare(X.drop(columns=["id", "note"]), categories="code")
    fitted = stablelearn.CRLRClassifier().fit(X, (X["amount"] > 5000) ^ (X["code"] == "3.1"))
    stablelearn.save(fitted, path := tmp_path_factory.mktemp("paths") / "m")
    return fitted, path


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("seed", range(12))
def test_every_reading_path_gives_the_same_predictions(run, model, monkeypatch, seed):
    (fitted, path), rng = model, random.Random(seed)
    table = clean_table(rng)
    expected, texts = fitted.predict_proba(table), spelled(table, rng)
    write_text(texts, rng)
    texts.to_parquet("new[1].parquet", row_group_size=400)
    for frame in (texts, stablelearn.read_table("new.csv"), stablelearn.read_table("new[1].parquet")):
        assert_allclose(fitted.predict_proba(frame), expected, atol=1e-9)

    monkeypatch.setattr(layout, "BATCH_CELLS", 1)
    monkeypatch.setattr(parquet, "PART_CELLS", 1)
    keep = ["id", *rng.sample(["amount", "day", "town", "code", "note"], 2)]
    for source in (["new.csv"], ["new[1].parquet"], ["new[1].parquet", "--scheduler", "local"]):
        for kept in ([], keep):
            printed = run("predict", path, *source, *(["--keep", *kept] if kept else []))
            scores = pd.read_csv(io.StringIO(printed.out), dtype=str, keep_default_na=False)
            assert_allclose(scores.iloc[:, -2:].astype(float), expected, atol=1e-9)
            assert scores[kept].to_numpy().tolist() == texts[kept].to_numpy().tolist()
