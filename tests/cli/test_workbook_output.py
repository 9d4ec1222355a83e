import pandas as pd
import pytest

from stablelearn import CRLVQClassifier, save
from stablelearn._cli import main


def predict_to_workbook(folder, ids):
    rows = pd.DataFrame({"id": ids, "size": [1.0, 2.0, 8.0, 9.0]})
    model = CRLVQClassifier().fit(rows[["size"]], ["a", "a", "b", "b"])
    save(model, folder / "m")
    rows.to_csv(folder / "rows.csv", index=False)
    files = [str(folder / name) for name in ("m", "rows.csv", "out.xlsx")]
    return main(["predict", *files[:2], "--keep", "id", "--output", files[2]]), model.predict_proba(rows)


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    ids = ["007", "=1+1", "{=A1}", "Zoë"]
    status, expected = predict_to_workbook(tmp_path, ids)
    header, *rows = pd.read_excel(tmp_path / "out.xlsx", header=None, engine="calamine").to_numpy().tolist()
    assert (status, header) == (0, ["id", "prediction", "probability_a", "probability_b"])
    assert [row[0] for row in rows] == ids
    assert [row[3] for row in rows] == pytest.approx(expected[:, 1])


def test_what_a_workbook_cannot_hold_is_refused_and_not_cut_short(tmp_path, capsys):
    status, _ = predict_to_workbook(tmp_path, ["a", "b", "x" * 40_000, "d"])
    assert status == 2 and "Row 3" in capsys.readouterr().err and not (tmp_path / "out.xlsx").exists()
