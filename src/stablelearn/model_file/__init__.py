"""The model file: a zip of versioned JSON, `.npy` arrays and LightGBM's text, with no pickle."""

from stablelearn.model_file.archive import load, save

__all__ = ["load", "save"]
