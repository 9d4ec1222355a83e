"""Find a pretrained network's files, and run it. Nothing else imports PyTorch or Transformers."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from stablelearn._core.types import Array

LIBRARIES = "torch", "transformers"
# Settings and weights only: a network's code and its pickles are never fetched or run.
FILES = "config.json", "preprocessor_config.json", "model.safetensors.index.json", "model*.safetensors"


def is_installed() -> bool:
    return all(find_spec(library) for library in LIBRARIES)


def locate(name: str | os.PathLike[str]) -> Path:
    """The folder that holds a network: its own, or the Hugging Face cache's, after a download if need be."""
    for library in LIBRARIES:
        if not find_spec(library):
            message = f"The network {name} needs {library}: install stablelearn with its [pretrained] extra."
            raise ModuleNotFoundError(message, name=library)
    folder = Path(name) if Path(name).is_dir() else _from_the_hub(os.fspath(name))
    if not _is_whole(folder):
        raise ValueError(
            f"{name} is no image network in the format of Transformers, which has config.json, "
            "preprocessor_config.json and model.safetensors."
        )
    return folder


def _is_whole(folder: Path) -> bool:
    return all(any(folder.glob(pattern)) for pattern in FILES if "index" not in pattern)


def _from_the_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download

    # A copy on this machine comes first, so that a fitted model neither waits for the hub nor follows it.
    for local in (True, False):
        try:
            folder = Path(snapshot_download(name, allow_patterns=list(FILES), local_files_only=local))
        except Exception as error:  # the hub's client passes on those of its HTTP library, which varies
            if not local:
                raise ValueError(
                    f"The network {name} is not a folder here, and could not be downloaded from the Hugging "
                    "Face hub: check its name and your connection."
                ) from error
        else:
            if _is_whole(folder):
                break
    return folder


def checksum(folder: Path) -> str:
    """The SHA-256 of the digests of a network's files."""
    paths = sorted(path for pattern in FILES for path in folder.glob(pattern))
    digests = (_digest(path, (found := path.stat()).st_size, found.st_mtime_ns) for path in paths)
    return hashlib.sha256(b"".join(digests)).hexdigest()


@lru_cache
def _digest(path: Path, _size: int, _modified: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@dataclass(frozen=True)
class Network:
    """A loaded network. `is_pooled` if its files hold the layer that sums an image up in one vector."""

    processor: Any
    module: Any
    is_pooled: bool

    def features(self, images: Sequence[Array]) -> Array:
        """From RGB pixels of any sizes to an array of shape (n_images, n_features)."""
        import torch

        pixels = self.processor(list(images), input_data_format="channels_last", return_tensors="pt")
        weights = next(self.module.parameters())
        with torch.inference_mode():
            output = self.module(pixel_values=pixels["pixel_values"].to(weights))
        pooled = getattr(output, "pooler_output", None) if self.is_pooled else None
        if pooled is None:
            # A transformer's first token, or the mean over a convolutional network's map.
            states = output.last_hidden_state
            pooled = states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))
        return np.asarray(pooled.flatten(1).float().cpu())


@lru_cache(maxsize=1)
def load_network(folder: Path, _checksum: str, device: str | None, exact: bool) -> Network:
    """The last network stays loaded, so that predicting image by image does not read it each time."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    target = _device(device)
    dtype = torch.bfloat16 if not exact and _is_faster_in_bfloat16(target) else torch.float32
    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        with _quiet():
            processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **safely)
            module, loaded = AutoModel.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True, **safely
            )
    except MemoryError:
        raise
    except Exception as error:  # each library under Transformers has its own
        raise ValueError(f"Transformers cannot load the files in {folder} as an image network.") from error
    # Transformers fills a missing layer with random numbers, which would differ at each load.
    missing = {key for key in loaded["missing_keys"] if not key.endswith("num_batches_tracked")}
    if any("pooler" not in key for key in missing):
        raise ValueError(f"The files in {folder} lack some of the network's weights, such as {min(missing)}.")
    # A network of images and text, such as CLIP, has a part for images.
    return Network(processor, getattr(module, "vision_model", module).to(target, dtype).eval(), not missing)


def _device(name: str | None) -> Any:
    import torch

    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f"PyTorch finds no device {name!r} on this machine.") from error


def _is_faster_in_bfloat16(device: Any) -> bool:
    """Whether the hardware has instructions for it. Without them it is many times slower."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Older releases of PyTorch have no public way to ask.
    capabilities: dict = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16"))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Transformers' own bars, and its table of the unused weights of a classifier's last layer."""
    from transformers.utils import logging

    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
