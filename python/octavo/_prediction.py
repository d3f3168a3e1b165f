"""Pictures on their way to the library, and the answers that come back."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, is_array, is_tensor, to_array
from ._errors import InputError

# In the order of octavo::Task.
TASKS = ("auto", "boxes", "classes", "mask", "outputs")
# Grey, RGB and RGBA.
_DEPTHS = (1, 3, 4)
# DLPack's numbers for a GPU's own and managed memory, and for CUDA's default stream.
_GPU_MEMORIES, _DEFAULT_STREAM = (2, 13), 1


class ClassScore(NamedTuple):
    """One of a classifier's likeliest classes. `name` is empty if it is not known."""

    class_index: int
    name: str
    probability: float


@dataclass(frozen=True, eq=False)
class DetectedObject:
    """What a detector found, in the pixels of the original picture.

    Attributes:
        name: The class's name, or empty if it is not known.
        box: x, y, width and height. For an oriented box, the upright one around it.
        oriented_box: The centre's x and y, the width, the height, and the clockwise angle in radians.
        keypoints: A row of x, y and score for each.
    """

    class_index: int
    name: str
    score: float
    box: tuple[float, float, float, float]
    oriented_box: tuple[float, float, float, float, float] | None = field(repr=False)
    keypoints: Array | None = field(repr=False)
    _patch: tuple[int, int, Array] | None = field(repr=False)
    _size: tuple[int, int] = field(repr=False)

    @property
    def mask(self) -> Array | None:
        """Booleans the size of the picture, true on the object. Only the part under the box is kept between uses."""
        if self._patch is None:
            return None
        x, y, patch = self._patch
        mask = np.zeros(self._size, bool)
        mask[y : y + patch.shape[0], x : x + patch.shape[1]] = patch
        return mask


@dataclass(frozen=True, eq=False)
class Prediction:
    """The answer for one picture.

    Attributes:
        file: Its path, if it was given as one.
        error: Why it has no answer, as for a damaged file; otherwise None.
        task: "boxes", "classes", "mask" or "outputs", which says what is filled; None with an error.
        objects: For "boxes", by falling score.
        classes: For "classes", the five likeliest.
        mask: For "mask", the class of each pixel, or -1 where a crop hid it from the model.
        outputs: For "classes" and "outputs", what the model gives for a batch of this picture alone, by name.
    """

    file: str | None
    error: str | None
    height: int
    width: int
    task: str | None
    objects: list[DetectedObject]
    classes: list[ClassScore]
    mask: Array | None = field(repr=False)
    outputs: dict[str, Array] = field(repr=False)


def predict(predictor: _native.Predictor, given: Any, gpu: int) -> Prediction | list[Prediction]:
    """`gpu` is the engine's, or -1."""
    several: Iterable[Any] | None = None
    if isinstance(given, str | os.PathLike):
        if (paths := _native.pictures_in(os.fsencode(given))) is not None:
            several = map(os.fsdecode, paths)
    elif lying := _on_gpu(given, gpu):
        given, several = (None, lying[0]) if lying[1] else (lying[0][0], None)
    elif is_array(given):
        given = _on_host(given)
        several = given if given.ndim == 4 else None
    elif isinstance(given, Iterable) and not isinstance(given, bytes | bytearray | memoryview):
        several = given
    pictures = [_picture(one, gpu) for one in ([given] if several is None else several)]
    answers = [_answer(*fields) for fields in predictor.predict(pictures)]
    if several is None and answers[0].error:
        raise InputError(answers[0].error)
    return answers[0] if several is None else answers


def _gpu_of(given: Any) -> int | None:
    if is_tensor(given):
        return int(given.get_device()) if given.is_cuda else None
    if not hasattr(given, "__dlpack_device__"):
        return None
    memory, number = given.__dlpack_device__()
    return int(number) if memory in _GPU_MEMORIES else None


def _on_gpu(given: Any, gpu: int) -> tuple[list[_native.GpuPicture], bool] | None:
    """The pictures in an array on that GPU, and whether it has an axis that counts them."""
    if _gpu_of(given) != gpu:
        return None
    if not is_tensor(given):
        return _native.gpu_pictures(given.__dlpack__(stream=_DEFAULT_STREAM), 0)
    torch = sys.modules["torch"]
    return _native.gpu_pictures(torch.utils.dlpack.to_dlpack(given), torch.cuda.current_stream(gpu).cuda_stream)


def _on_host(given: Any) -> Array:
    try:
        return to_array(given, "a picture")
    except (TypeError, BufferError, RuntimeError):
        if _gpu_of(given) is None:
            raise
    # Some libraries leave their GPU only when they are told to.
    try:
        return np.from_dlpack(given, device="cpu")
    except (TypeError, BufferError, RuntimeError) as error:
        raise InputError(f"a picture on a GPU cannot be used there, nor copied to the host: {error}") from None


def _picture(given: Any, gpu: int) -> bytes | Array | _native.GpuPicture:
    """A path as bytes, a file's contents as an array of one axis, or pixels with their channels last."""
    if isinstance(given, _native.GpuPicture):
        return given
    if (lying := _on_gpu(given, gpu)) and not lying[1]:
        return lying[0][0]
    if isinstance(given, str | os.PathLike):
        return os.fsencode(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return np.frombuffer(given, np.uint8)
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(given, pillow.Image):
        return np.asarray(given.convert("RGB"))
    if not is_array(given):
        raise InputError(f"a picture is a path, a file's bytes or an array of pixels, not {type(given).__name__}")
    pixels = _on_host(given)
    if pixels.ndim == 3 and pixels.shape[2] not in _DEPTHS and pixels.shape[0] in _DEPTHS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        pixels = pixels[..., :3]
    return np.ascontiguousarray(pixels)


def _answer(
    file: str,
    error: str,
    height: int,
    width: int,
    task: int,
    objects: list[Any],
    classes: list[Any],
    mask: Array | None,
    outputs: dict[str, Array],
) -> Prediction:
    found = [
        DetectedObject(index, name, score, box, turned, np.array(points) if points else None, patch, (height, width))
        for index, name, score, box, turned, points, patch in objects
    ]
    likeliest = [ClassScore(*one) for one in classes]
    return Prediction(
        file or None, error or None, height, width, None if error else TASKS[task], found, likeliest, mask, outputs
    )
