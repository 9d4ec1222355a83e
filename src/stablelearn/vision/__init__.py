"""Images as bags of visual words. Needs the ``vision`` extra."""

from stablelearn.vision._classifier import ImageClassifier
from stablelearn.vision._drawing import draw_top_words
from stablelearn.vision._images import read_image_folder
from stablelearn.vision._words import VisualWords

__all__ = ["ImageClassifier", "VisualWords", "draw_top_words", "read_image_folder"]
