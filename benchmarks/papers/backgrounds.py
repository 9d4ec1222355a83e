"""Generated pictures whose background agrees with the class in 85% of training and 15% of test images."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.pages import markdown
from benchmarks.papers.methods import Table, tuned
from benchmarks.papers.pictures import CLASSES, RADIUS, make_pictures
from benchmarks.papers.study import Study, mean_and_spread
from benchmarks.papers.words import draw_comparison, image_model
from stablelearn.vision import VisualWords
from stablelearn.vision._classifier import feature_table

LOCATED_IMAGES = 60


class Trial:
    """One seed's pictures. They are drawn only if some result is not stored yet."""

    def __init__(self, seed: int, quick: bool) -> None:
        self.seed, self.words = seed, VisualWords(20 if quick else 100, random_state=seed)
        self.sizes = (80, 20, 100) if quick else (800, 200, 1000)

    @cached_property
    def pictures(self) -> list:
        parts = enumerate(zip(self.sizes, (0.85, 0.85, 0.15), strict=True))
        return [make_pictures(size, agreement, 3 * self.seed + i) for i, (size, agreement) in parts]

    @cached_property
    def tables(self) -> list[Table]:
        train, *others = self.pictures
        counts = [self.words.fit_transform(train.images), *(self.words.transform(p.images) for p in others)]
        return [
            Table(feature_table(self.words, c), p.labels) for c, p in zip(counts, self.pictures, strict=True)
        ]

    @cached_property
    def on_object(self) -> pd.Series:
        """Whether most of each word's occurrences in test pictures lie on the object."""
        test = self.pictures[2]
        found = pd.concat(
            self.words.locate(image).assign(x0=x, y0=y)
            for image, (x, y) in zip(test.images[:LOCATED_IMAGES], test.centres, strict=False)
        )
        inside = np.hypot(found["x"] - found["x0"], found["y"] - found["y0"]) < RADIUS
        return inside.groupby(found["word"].to_numpy()).mean() > 0.5

    def models(self, method: str) -> dict[str, Any]:
        train, validation, test = self.tables
        models = {method: tuned(method, train, validation, self.seed)}
        if method == "Stable":
            informed = tuned(method, train, validation, self.seed, environment=self.pictures[0].contexts)
            models["Stable, `environment`"] = informed
            models["Stable, `adapt`"] = copy.deepcopy(models[method]).adapt(test.X)
            models["Stable, both"] = copy.deepcopy(informed).adapt(test.X)
        return models

    def run(self, method: str) -> Iterator[dict]:
        train, validation, test = self.tables
        for name, model in self.models(method).items():
            top = np.concatenate(
                [image_model(self.words, train, model).top_words(label) for label in CLASSES]
            )
            yield {
                "model": name,
                "error, 85%": 1 - model.score(*validation),
                "error, 15%": 1 - model.score(*test),
                "top words on the object": self.on_object.reindex(top, fill_value=False).mean(),
            }

    def draw(self, study: Study) -> None:
        models = self.models("LR") | self.models("CRLR")
        models["Stable, with environments"] = self.models("Stable")["Stable, `environment`"]
        test = self.pictures[2]
        image = test.images[np.flatnonzero((test.labels == "triangles") & (test.contexts == "snow"))[0]]
        study.save(draw_comparison(image, "triangles", self.words, self.tables[0], models), "backgrounds")


def report(study: Study) -> Iterator[str]:
    trials = [Trial(seed, study.quick) for seed in study.seeds]
    results = pd.concat(study.results("backgrounds", trial.seed, trial.run) for trial in trials)
    yield "Error by how often the background agrees, and the share of the top five words on the object."
    yield markdown(
        mean_and_spread(results, ["error, 85%", "error, 15%", "top words on the object"], by="model")
    )
    if "Stable" in study.methods:
        if "tables" in vars(trials[0]) or not (study.output / "backgrounds.png").exists():
            trials[0].draw(study)
        yield "![backgrounds](backgrounds.png)"
