"""Keep a model file of each kind, with its predictions: `python tests/models/write.py`.

Run this once for each release, with the `pretrained` extra, and commit the new folder.
It never replaces a file: the tests prove with those that old files still open.
"""

import copy
import json
import tempfile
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


def rows_for(path: Path, model, scratch: Path):
    """The rows that a kept model answers on. A network's features are made up, so that none is needed."""
    if hasattr(model, "words_"):
        return write_images(scratch)[0]
    if hasattr(model, "features_"):
        names = model.features_.get_feature_names_out()
        return pd.DataFrame(np.cos(np.outer(np.arange(20), np.arange(len(names)))) / 200, columns=names)
    return pd.read_csv(path.with_name("rows.csv"))


def answers(model, X) -> dict:
    """What a loaded model predicts and reports. What it makes of a new batch is free to improve."""
    if hasattr(model, "classes_"):
        predict, said = "predict_proba", {"classes": model.classes_.tolist()}
        said["probabilities"] = model.predict_proba(X[:20]).tolist()
    else:
        predict, said = "predict", {"predictions": model.predict(X[:20]).tolist()}
    if hasattr(model, "predict_interval"):
        said["intervals"] = model.predict_interval(X[:20]).tolist()
    for name in ("importances_", "coef_", "prototypes_"):
        if hasattr(model, name):
            said[name] = np.asarray(getattr(model, name)).tolist()
    if hasattr(model, "balance_"):
        said["balance"] = model.balance_.summary
    if hasattr(model, "roles_"):
        said["roles"] = model.roles_[["role", "reason"]].to_numpy().ravel().tolist()
        said["confidence"], said["trusted"] = model.roles_["confidence"].tolist(), model.trusted_
        said["adaptation"] = model.adaptation_ and model.adaptation_.summary
        said["manipulated"] = getattr(model, predict)(X[:20], manipulated=["echo"]).tolist()
        said["robust"] = getattr(copy.copy(model).set_params(robustness=1), predict)(X[:20]).tolist()
    return said


def fitted_models(X: pd.DataFrame, y: pd.Series, scratch: Path) -> dict:
    from stablelearn._estimators import adapting, plain
    from stablelearn.vision import ImageClassifier, PretrainedFeatures, VisualWords

    classifiers = {
        "stable": stablelearn.StableClassifier(),
        "adapting": adapting.AdaptingClassifier(),
        "crlr": stablelearn.CRLRClassifier(),
        "crlvq": stablelearn.CRLVQClassifier(random_state=0),
        "matrix": stablelearn.CRLVQClassifier(metric="matrix", random_state=0),
        "two-step": stablelearn.TwoStepClassifier(),
        "logistic": plain.PlainLogistic(),
        "boosting": plain.PlainBoosting(),
    }
    regressors = {
        "stable-regressor": stablelearn.StableRegressor(),
        "adapting-regressor": adapting.AdaptingRegressor(),
        "balanced-regressor": stablelearn.BalancedRegressor(),
        "ridge": plain.PlainRidge(),
        "boosting-regressor": plain.PlainBoostedRegressor(),
    }
    amount = 50 + 10 * X["echo"] + 5 * X["size"].fillna(0) + 8 * np.sin(X["id"] ** 2)
    models = {name: model.fit(X, y) for name, model in classifiers.items()}
    models |= {name: model.fit(X, amount) for name, model in regressors.items()}

    faulty = X.assign(size=100 * X["size"], echo=2 - X["echo"], colour=X["colour"].replace("red", "ruby"))
    models["adapted"] = copy.copy(models["stable"]).adapt(faulty, y.where(X["id"] < 100))
    models["streamed"] = copy.deepcopy(models["crlvq"]).partial_fit(X[:100], y[:100])
    models["three-classes"] = stablelearn.StableClassifier().fit(X, y.mask(X["size"] > 1, "waits"))
    models["no-trusted-column"] = stablelearn.StableClassifier(unstable=["echo"]).fit(X[["echo"]], y)

    paths, labels = (4 * each for each in write_images(scratch))
    contexts = ["left", "left", "right"] * (len(paths) // 3)
    words = VisualWords(8, random_state=0)
    models["images"] = ImageClassifier(words=words).fit(paths, labels, environment=contexts).adapt(paths[::2])
    models["pretrained"] = ImageClassifier(features=PretrainedFeatures()).fit(paths[:24], labels[:24])
    return models


if __name__ == "__main__":
    release = HERE / stablelearn.__version__
    release.mkdir(exist_ok=True)
    X, y = table()
    # A CSV, because a later NumPy may draw other numbers from the same seed.
    if not (release / "rows.csv").exists():
        X.to_csv(release / "rows.csv", index=False)
    with tempfile.TemporaryDirectory() as scratch:
        for name, model in fitted_models(pd.read_csv(release / "rows.csv"), y, Path(scratch)).items():
            if not (path := release / f"{name}.model").exists():
                stablelearn.save(model, path)
                said = answers(model, rows_for(path, model, Path(scratch)))
                path.with_suffix(".json").write_text(json.dumps(said) + "\n")
