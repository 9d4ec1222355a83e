"""The model file: a zip of versioned JSON, `.npy` arrays and LightGBM's text, with no pickle."""

from stablelearn._files.model.archive import load, save

__all__ = ["load", "save"]
