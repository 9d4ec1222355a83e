"""Give classifiers that were fitted on one shared count of words the interface of image models."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from stablelearn.vision import ImageClassifier, VisualWords, draw_top_words


def image_model(words: VisualWords, features: pd.DataFrame, classifier: Any) -> ImageClassifier:
    return ImageClassifier()._record(words, features, classifier)


def draw_comparison(
    image: Any, label: Any, words: VisualWords, features: pd.DataFrame, models: dict
) -> Figure:
    return draw_top_words(image, {name: image_model(words, features, m) for name, m in models.items()}, label)
