"""Write and read the archive, and say what is wrong with one that cannot be read."""

import json
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stablelearn._core.output import replacing
from stablelearn._core.types import Estimator
from stablelearn._core.version import __version__
from stablelearn._estimators.base import TableModel
from stablelearn._files.model import format1
from stablelearn._files.model.fields import Malformed, one_of
from stablelearn._files.model.parts.estimators import REGRESSORS, TABLE_MODELS
from stablelearn._files.model.parts.vision import IMAGE_MODELS
from stablelearn._files.model.values import UnknownType, decode, encode

FORMAT = "stablelearn model"
FORMAT_VERSION = 2
MAX_BYTES = 2**30
MODEL = one_of(*TABLE_MODELS, *REGRESSORS, *IMAGE_MODELS)
_INDEX = "model.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)


class _Refusal(ValueError):
    """A file that is whole, but that we will not open."""


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file, which appears whole or not at all.

    Parameters
    ----------
    model : estimator
        A fitted stablelearn classifier, regressor or image model.
    path : path-like
        Where to write. An existing file is replaced only once the new one is complete.

    Raises
    ------
    ValueError
        If the model is not fitted, is too large, or holds an object that is not plain data, such as
        your own `estimator` inside `StableClassifier`.
    """
    check_is_fitted(model)
    members: dict[str, bytes] = {}
    try:
        state = encode(MODEL.store(model), members)
    except UnknownType as error:
        raise ValueError(
            f"A model file holds plain data only, and cannot store the {error} in this model. Save a "
            "stablelearn model that has its default learner, or use joblib.dump."
        ) from None
    index = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__, "model": state}
    members = {_INDEX: json.dumps(index, allow_nan=False, separators=(",", ":")).encode(), **members}
    _check_size(sum(map(len, members.values())), "The model")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo carries no date, so that equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def load(path: str | os.PathLike[str]) -> Estimator:
    """Read a model that `save` or `stablelearn fit` wrote.

    Parameters
    ----------
    path : path-like
        The model file.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    ValueError
        If the file is not a model, is truncated or damaged, is too large, or comes from a newer release.
    """
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except _Refusal as refusal:
            raise ValueError(*refusal.args) from None
        except UnknownType as error:
            raise ValueError(
                f"{path} holds a {error}, which this release lacks. Upgrade stablelearn."
            ) from None
        except Malformed as error:
            raise ValueError(f"{path} is damaged ({error}). Copy it again, or fit the model again.") from None
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is truncated or damaged. Copy it again, or fit the model again."
            ) from error


def _read(archive: zipfile.ZipFile, path: object) -> Estimator:
    unread = {member.filename: member for member in archive.infolist()}
    if _INDEX not in unread:
        raise _foreign(path)
    _check_size(sum(member.file_size for member in unread.values()), f"The model in {path}")

    def take(name: str) -> bytes:
        # Each member is read once, and no further than its stated size, so the limit bounds memory too.
        member = unread.pop(name)
        with archive.open(member) as content:
            return content.read(member.file_size)

    index = json.loads(take(_INDEX))
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise _foreign(path)
    if index["version"] > FORMAT_VERSION:
        raise _Refusal(
            f"{path} was written by a newer stablelearn ({index.get('written_by')}), in format "
            f"{index['version']}; this one reads up to format {FORMAT_VERSION}. Upgrade stablelearn."
        )
    read = format1.read if index["version"] == 1 else decode
    model = MODEL.restore(read(index["model"], take), {})
    check_is_fitted(model)
    if isinstance(classifier := getattr(model, "classifier_", model), TableModel):
        # Each part has been checked alone. One prediction shows that they fit together.
        gaps = np.full((1, classifier.n_features_in_), np.nan)
        classifier._learner().predict(gaps).reshape(1, classifier.target_.n_predicted)
    return model


def _foreign(path: object) -> ValueError:
    return _Refusal(f"{path} is not a stablelearn model file. Make one with `stablelearn fit` or `save`.")


def _check_size(n_bytes: int, subject: str) -> None:
    if n_bytes > MAX_BYTES:
        raise _Refusal(
            f"{subject} takes {n_bytes / 2**20:,.0f} MiB unpacked, past the limit of "
            f"{MAX_BYTES / 2**20:,.0f} MiB for a model file. Fit on fewer columns or classes."
        )
