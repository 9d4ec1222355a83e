"""Classify images. Needs the ``vision`` extra, and ``pretrained`` for a network's features."""

from stablelearn.vision._classifier import ImageClassifier
from stablelearn.vision._contexts import ContextClassifier
from stablelearn.vision._drawing import draw_evidence, draw_top_words
from stablelearn.vision._folders import read_image_folder
from stablelearn.vision._pretrained import PretrainedFeatures
from stablelearn.vision._words import VisualWords

__all__ = [
    "ContextClassifier",
    "ImageClassifier",
    "PretrainedFeatures",
    "VisualWords",
    "draw_evidence",
    "draw_top_words",
    "read_image_folder",
]
