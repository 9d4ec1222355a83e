"""Give classifiers that were fitted on one shared table of features the interface of image models."""

from typing import Any

from matplotlib.figure import Figure

from benchmarks.papers.methods import Table
from stablelearn.vision import ImageClassifier, VisualWords, draw_evidence, draw_top_words


def image_model(extractor: Any, train: Table, classifier: Any) -> ImageClassifier:
    return ImageClassifier()._record(extractor, train.X, classifier, train.y)


def draw_comparison(image: Any, label: Any, extractor: Any, train: Table, models: dict) -> Figure:
    draw = draw_top_words if isinstance(extractor, VisualWords) else draw_evidence
    return draw(image, {name: image_model(extractor, train, model) for name, model in models.items()}, label)
