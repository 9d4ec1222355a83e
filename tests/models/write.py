"""Keep a model file of each kind, with its predictions: `python tests/models/write.py`.

Run this once for each release, and commit the new folder. It never replaces a file: the tests prove with
those that old files still open.
"""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd

import stablelearn

HERE = Path(__file__).parent


def table() -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(0)
    n = 600
    X = pd.DataFrame(
        {
            "id": np.arange(n),
            "size": rng.normal(size=n).round(2),
            "colour": rng.choice(["red", "green", "blue"], n),
            "member": rng.choice(["no", "yes"], n),
            "day": [f"2024-03-{day:02}" for day in rng.integers(1, 29, n)],
        }
    )
    y = 2 * X["size"] + 2 * (X["colour"] == "red") - 2 * (X["member"] == "yes") + rng.logistic(size=n) > 0
    X["echo"] = (2 * y + rng.normal(size=n)).round(2)
    X.loc[::17, "size"] = np.nan
    return X, y.map({False: "stays", True: "leaves"})


def write_images(folder: Path) -> tuple[list[Path], list[str]]:
    """Discs and squares, drawn without randomness so that a test can draw them again."""
    import cv2

    rows, columns = np.mgrid[:64, :64]
    paths, labels = [], []
    for k in range(24):
        down, across = abs(rows - 26 - k // 2), abs(columns - 38 + k // 3)
        label, distance = ("disc", np.hypot(down, across)) if k % 2 else ("square", np.maximum(down, across))
        paths.append(folder / label / f"{k}.png")
        labels.append(label)
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(paths[-1]), np.where(distance < 7 + k % 5, 220, 30).astype(np.uint8))
    return paths, labels


def answers(model, X) -> dict:
    """What a loaded model predicts and reports. What it makes of a new batch is free to improve."""
    said = {"classes": model.classes_.tolist(), "probabilities": model.predict_proba(X[:20]).tolist()}
    for name in ("importances_", "coef_", "prototypes_"):
        if hasattr(model, name):
            said[name] = np.asarray(getattr(model, name)).tolist()
    if hasattr(model, "balance_"):
        said["balance"] = model.balance_.summary
    if hasattr(model, "roles_"):
        said["roles"] = model.roles_[["role", "reason"]].to_numpy().ravel().tolist()
        said["confidence"], said["trusted"] = model.roles_["confidence"].tolist(), model.trusted_
        said["adaptation"] = model.adaptation_ and model.adaptation_.summary
        said["manipulated"] = model.predict_proba(X[:20], manipulated=["echo"]).tolist()
        said["robust"] = copy.copy(model).set_params(robustness=1).predict_proba(X[:20]).tolist()
    return said


if __name__ == "__main__":
    import tempfile

    from stablelearn._estimators.plain import PlainBoosting, PlainLogistic
    from stablelearn.vision import ImageClassifier, VisualWords

    release = HERE / stablelearn.__version__
    release.mkdir(exist_ok=True)
    X, y = table()
    # A CSV, because a later NumPy may draw other numbers from the same seed.
    if not (release / "rows.csv").exists():
        X.to_csv(release / "rows.csv", index=False)
    X = pd.read_csv(release / "rows.csv")
    with tempfile.TemporaryDirectory() as scratch:
        images = ImageClassifier(stablelearn.CRLRClassifier(), VisualWords(8, random_state=0))
        cases = {
            "stable": (stablelearn.StableClassifier(random_state=0), X, y),
            "crlr": (stablelearn.CRLRClassifier(), X, y),
            "crlvq": (stablelearn.CRLVQClassifier(random_state=0), X, y),
            "two-step": (stablelearn.TwoStepClassifier(), X, y),
            "logistic": (PlainLogistic(), X, y),
            "boosting": (PlainBoosting(), X, y),
            "images": (images, *write_images(Path(scratch))),
        }
        cases["adapted"] = stablelearn.StableClassifier(), X[:200], y[:200]
        cases["three-classes"] = stablelearn.StableClassifier(), X[:150], y[:150].mask(X["size"] > 1, "waits")
        cases["streamed"] = stablelearn.CRLVQClassifier(), X, y
        for name, (model, rows, labels) in cases.items():
            if (release / f"{name}.model").exists():
                continue
            model.fit(rows, labels)
            if name == "streamed":
                model.partial_fit(rows[:100], labels[:100])
            if name == "three-classes":
                rows = X
            if name == "adapted":
                model.adapt(X.assign(echo=np.nan))
                rows = X
            stablelearn.save(model, release / f"{name}.model")
            (release / f"{name}.json").write_text(json.dumps(answers(model, rows)) + "\n")
