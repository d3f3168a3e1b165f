"""NumPy arrays from whatever holds numbers. PyTorch is looked at only if the caller has imported it."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Array: TypeAlias = NDArray[Any]


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def to_array(value: Any, what: str) -> Array:
    """Dense, aligned, on the host and of a type that the engine has. It is copied only if it is not."""
    if is_tensor(value):
        torch = sys.modules["torch"]
        if value.is_floating_point() and value.dtype not in (torch.float16, torch.float32, torch.float64):
            value = value.float()
        value = value.numpy(force=True)
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{what} is not one array: {error}") from None
    if array.dtype.kind not in "biuf":
        held = type(value).__name__ if array.dtype.kind == "O" and array is not value else array.dtype
        raise InputError(f"{what} must hold booleans, integers or floats, not {held}")
    dtype = np.float64 if array.dtype.itemsize > 8 else array.dtype.newbyteorder("=")
    return np.require(array, dtype, ["C", "A"])
