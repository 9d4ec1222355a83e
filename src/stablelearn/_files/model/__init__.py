"""The model file: a zip of versioned JSON and `.npy` arrays, with no pickle.

A model becomes records by the declarations in `parts`, records become JSON in `values`, and `archive` writes
the zip. On the way back, `format1` converts the records of the first format.
"""

from stablelearn._files.model.archive import load, save

__all__ = ["load", "save"]
