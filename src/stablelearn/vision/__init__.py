"""Images as bags of visual words. Needs the ``vision`` extra."""

from stablelearn.vision.classifier import ImageClassifier
from stablelearn.vision.drawing import draw_top_words
from stablelearn.vision.images import read_image_folder
from stablelearn.vision.words import VisualWords

__all__ = ["ImageClassifier", "VisualWords", "draw_top_words", "read_image_folder"]
