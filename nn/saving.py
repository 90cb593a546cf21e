"""Weights on disk, as safetensors. A file holds numbers only, so opening one runs no code."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from autograd_mini.viz.files import write_whole

from .module import Module, uncompiled
from .optimizers import Optimizer

# Raise this only for files that an older release would misread, and keep reading every earlier format.
FORMAT = 1
FORMAT_KEY = "autograd_mini_format"
DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1", "U8": "u1"}


def save(model: Module | Optimizer, path: str | os.PathLike[str]) -> None:
    """Write a model's weights, or an optimizer's state. If that is interrupted, a file at `path` stays as it was."""
    if not isinstance(model := uncompiled(model), Module | Optimizer):
        raise TypeError(f"save takes the model and then the path, but the first was a {type(model).__name__}.")
    if not (folder := Path(path).resolve().parent).is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the directory {folder} does not exist.")
    weights = {key: np.asarray(value, order="C") for key, value in model.state_dict().items()}
    write_whole(path, safetensors.numpy.save(weights, metadata={FORMAT_KEY: str(FORMAT), "format": "pt"}))


def load(model: Module | Optimizer, path: str | os.PathLike[str]) -> None:
    """Give a model or an optimizer the numbers in a file, cast to its dtypes: all or, if anything is wrong, none."""
    if not isinstance(model := uncompiled(model), Module | Optimizer):
        raise TypeError(f"load takes the model and then the path, but the first was a {type(model).__name__}.")
    content = Path(path).read_bytes()
    try:
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call, unused-ignore]
        with safetensors.safe_open(path, "numpy") as file:
            version = (file.metadata() or {}).get(FORMAT_KEY, "1")
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is truncated or is not a safetensors file ({error}), so the model was left as it was. From "
            "PyTorch, write weights with safetensors.torch.save_file, not torch.save."
        ) from None
    if not version.isdecimal() or int(version) > FORMAT:
        raise ValueError(f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade autograd-mini.")
    model.load_state_dict({key: _array(key, entry) for key, entry in entries})


def _array(key: str, entry: dict[str, Any]) -> Any:
    if entry["dtype"] == "BF16":  # The upper half of a float32. NumPy has no such type.
        return (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    if entry["dtype"] not in DTYPES:
        raise ValueError(f"{key} is stored as {entry['dtype']}, which cannot be read. Save it as float32.")
    return np.frombuffer(entry["data"], DTYPES[entry["dtype"]]).reshape(entry["shape"])
