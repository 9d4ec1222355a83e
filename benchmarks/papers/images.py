"""What the experiments on photographs share: the folder, its features, and the methods that use contexts."""

import hashlib
import os
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.papers.methods import METHODS, Table, logistic
from benchmarks.papers.study import WORDS, Study
from stablelearn import StableClassifier, balancing_weights
from stablelearn.vision import ContextClassifier, PretrainedFeatures, VisualWords, read_image_folder
from stablelearn.vision._classifier import feature_table
from stablelearn.vision._pretrained import CACHE_VARIABLE

FOURIER, REWEIGHTED = "LR, Fourier balancing", "LR, reweighted by context"
STABLE_GIVEN, INFERRED, GIVEN = "Stable, given contexts", "Context, inferred", "Context, given"
IMAGE_METHODS = [*METHODS, FOURIER, INFERRED, STABLE_GIVEN, REWEIGHTED, GIVEN]
USUAL_C = 0.003, 0.05, 1


def read_images(study: Study) -> tuple[pd.DataFrame, str]:
    """The images, and a name for them in the store."""
    folder = study.contexts or study.data / "images" / "pacs"
    images = read_image_folder(folder, study.layout)
    if (unfiled := images[["label", "context"]].isna().any(axis=1)).any():
        raise ValueError(f"{images['path'][unfiled].iloc[0]} does not lie in a CLASS/CONTEXT/ folder.")
    names = "\n".join(f"{Path(path).relative_to(folder)} {label}" for path, label, _ in images.to_numpy())
    return images, hashlib.sha256(names.encode()).hexdigest()[:8]


class Split:
    """One seed's images, by their `part`. They are read only if some result is not stored yet."""

    def __init__(self, images: pd.DataFrame, features: str, seed: int, study: Study) -> None:
        self.parts, self.features, self.seed = dict(list(images.groupby("part"))), features, seed
        self.extractor = (
            VisualWords(20 if study.quick else 500, random_state=seed)
            if features == WORDS
            else PretrainedFeatures(features, cache=os.environ.get(CACHE_VARIABLE, study.output / "features"))
        )

    @cached_property
    def tables(self) -> dict[str, Table]:
        found = {"train": self.extractor.fit_transform(self.parts["train"])}
        found |= {
            name: self.extractor.transform(part) for name, part in self.parts.items() if name != "train"
        }
        return {
            name: Table(feature_table(self.extractor, values), self.parts[name]["label"].to_numpy())
            for name, values in found.items()
        }


def candidates(method: str, train: Table, contexts: pd.Series, seed: int, grid: tuple = USUAL_C) -> list:
    """A method's fitted models, of which the experiment picks one. `grid` is logistic regression's C."""
    with warnings.catch_warnings(action="ignore"):
        if method in ("LR", FOURIER, REWEIGHTED):
            weight = _weights(method, train, contexts, seed)
            return [logistic(C, max_iter=300).fit(*train, weight / weight.mean()) for C in grid]
        if method in METHODS:
            return [model.fit(*train) for model in METHODS[method](seed)]
        model = (StableClassifier if method == STABLE_GIVEN else ContextClassifier)(random_state=seed)
        return [model.fit(*train, environment=None if method == INFERRED else contexts.to_numpy())]


def _weights(method: str, train: Table, contexts: pd.Series, seed: int) -> np.ndarray:
    if method == REWEIGHTED:
        return 1 / contexts.groupby([train.y, contexts]).transform("size").to_numpy()
    if method == FOURIER:
        # CRLR's balancing on a random Fourier feature of each column, after StableNet (Zhang et al. 2021).
        rng, X = np.random.default_rng(seed), train.X.to_numpy()
        Z, width = (X - X.mean(axis=0)) / X.std(axis=0).clip(1e-9), X.shape[1]
        return balancing_weights(
            np.cos(Z * rng.normal(size=width) + rng.uniform(0, 2 * np.pi, width)), train.y
        )
    return np.ones(len(train.y))
