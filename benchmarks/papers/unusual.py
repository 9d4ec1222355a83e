"""Photographs out of their usual context: train on mostly one context of each class, and test on the rest."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.pages import markdown
from benchmarks.papers import images as methods
from benchmarks.papers.images import Split, candidates, read_images
from benchmarks.papers.study import Study, mean_and_spread

USUAL_SHARE, UNUSUAL_SHARE, MOST_IMAGES = 0.9, 1 / 30, 150
OFFERED = (
    "LR",
    "CRLR",
    methods.FOURIER,
    methods.INFERRED,
    methods.STABLE_GIVEN,
    methods.REWEIGHTED,
    methods.GIVEN,
)
WIDE_C = 0.0001, 0.001, 0.01, 0.1, 1


def assign_parts(images: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each image's `part`: train, usual or unusual. The contexts take turns to be a class's usual one."""
    rng, parts = np.random.default_rng(seed), []
    classes = images["label"].unique()
    turns = np.resize(rng.permutation(images["context"].unique().tolist()), len(classes))
    usual = dict(zip(classes, rng.permutation(turns), strict=True))
    for (label, context), pair in images.groupby(["label", "context"]):
        pair, is_usual = pair.sample(frac=1, random_state=rng)[:MOST_IMAGES], context == usual[label]
        n_training = round(len(pair) * (USUAL_SHARE if is_usual else UNUSUAL_SHARE))
        rest = "usual" if is_usual else "unusual"
        parts.append(pair.assign(part=np.where(np.arange(len(pair)) < n_training, "train", rest)))
    return pd.concat(parts).sample(frac=1, random_state=rng)


class Trial(Split):
    def run(self, method: str) -> Iterator[dict]:
        """A method with several settings gets its best on the test images, which favours the baselines."""
        models = candidates(method, self.tables["train"], self.parts["train"]["context"], self.seed, WIDE_C)
        scores = [{part: m.score(*self.tables[part]) for part in ("unusual", "usual")} for m in models]
        yield max(scores, key=lambda score: score["unusual"])


def report(study: Study) -> Iterator[str]:
    (images, folder), tables = read_images(study), {}
    for features in study.features:
        trials = [Trial(assign_parts(images, seed), features, seed, study) for seed in study.seeds]
        case = f"unusual {folder} {features}"
        results = pd.concat(study.results(case, trial.seed, trial.run, OFFERED) for trial in trials)
        tables[features] = mean_and_spread(results, ["unusual", "usual"]).add_prefix(f"{features}, ")
    yield "Accuracy on held-out images in contexts that are unusual for their class, and in the usual one."
    yield markdown(pd.concat(tables.values(), axis=1))
