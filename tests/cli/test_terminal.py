from pathlib import Path

from stablelearn import load
from stablelearn._cli import main
from stablelearn._cli.terminal import say_table

CHURN = Path(__file__).parents[2] / "examples" / "data" / "churn.csv"


def test_figures_keep_their_leading_digits_in_any_unit(capsys):
    rows = [["price", 127767.255, 371065.807], ["dose", 0.0000312, 0.0000871], ["share", 0.8812, 1e-17]]
    say_table(["", "model", "base rate"], rows)
    assert [line.split()[1:] for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["127,767", "371,066"],
        ["0.0000312", "0.0000871"],
        ["0.881", "0.000"],
    ]


def test_a_file_that_is_read_twice_is_warned_of_once(tmp_path, capsys):
    lines = [f"{i % 7},{'ab'[i % 3 == 0]}" for i in range(200)]
    path, model = tmp_path / "rows.csv", str(tmp_path / "rows.model")
    path.write_text("\n".join(["size,kind", *lines[:100], "size,kind", *lines[100:]]))
    assert main(["fit", str(path), "--target", "kind", "--method", "crlvq", "--output", model]) == 0
    capsys.readouterr()
    assert main(["predict", model, str(path), "--adapt"]) == 0
    assert capsys.readouterr().err.count("Skipped") == 1


def test_fit_passes_a_metric_to_causal_rlvq_alone(tmp_path):
    fit = ["fit", str(CHURN), "--target", "churn", "--metric", "matrix", "--output", str(tmp_path / "m")]
    assert main(fit) == 2
    assert main([*fit, "--method", "crlvq"]) == 0
    assert load(tmp_path / "m").metric == "matrix"
