"""Building an engine, and calling it."""

import functools
import numbers
import operator
import os
import reprlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, is_tensor, to_array
from ._call import Call, Model, ModelFile, Path, Shapes
from ._errors import InputError
from ._prediction import TASKS, predict
from ._results import BuildResult


@dataclass(frozen=True)
class Port:
    """An input or output. A dynamic dimension is its name, or None; `shape` is None if even the rank is unknown."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        extents = ["..."] if self.shape is None else ["?" if extent is None else str(extent) for extent in self.shape]
        return f"{self.name}: {self.dtype}[{', '.join(extents)}]"


class ShapeRange(NamedTuple):
    """By input, the smallest and largest shapes that an engine takes, and those that it is tuned for."""

    min: dict[str, tuple[int, ...]]
    opt: dict[str, tuple[int, ...]]
    max: dict[str, tuple[int, ...]]


def _port(name: str, dtype: str, shape: Sequence[int] | None, names: list[str]) -> Port:
    if shape is None:
        return Port(name, np.dtype(dtype), None)
    named = zip(shape, names or [""] * len(shape), strict=True)
    return Port(name, np.dtype(dtype), tuple(extent if extent >= 0 else symbol or None for extent, symbol in named))


class Engine:
    """A model that is ready to run on a device. Any number of threads may call it at once.

    Args:
        model: An engine file, or any model that `quantize` takes, which then runs without tuning.
        example: The input of a `torch.nn.Module`.
        exporter: As `quantize` takes it.
        device: "auto", "cpu", "cuda", "cuda:N", "cuda:current" or "reference".
        float_type: "auto", "fp32" or "fp16", for the float layers on CUDA, and for attention.
        max_context_bytes: The most working memory that a call may take. One whose shapes need more raises `InputError`.
            It does not limit `predict`.

    Attributes:
        inputs: In the order in which a call takes them.
        outputs: In the order in which a call returns them.
        shape_range: None for an ONNX model, which takes any shape that it allows.
        device: "cpu" or "cuda:N", as PyTorch writes it.
        context_bytes: The working memory that serves the whole range, for each call that runs at the same time as
            others. It is 0 for an ONNX model.
        build_result: What `build` measured, if that made this object.
    """

    def __init__(
        self,
        model: Model,
        *,
        example: Any = None,
        exporter: str = "auto",
        device: str = "auto",
        float_type: str = "auto",
        max_context_bytes: int | None = None,
    ) -> None:
        most_bytes = _byte_limit(max_context_bytes)
        self._file = ModelFile(model, example, exporter)
        self._path = os.path.abspath(self._file)
        self._placement = {"device": device, "float_type": float_type}
        self._native = _native.Engine(os.fsencode(self._file), device, float_type, most_bytes)
        self._version = _version_of(self._path)
        self._gpu = self._native.gpu()
        self._layout = functools.lru_cache(64)(functools.partial(_output_layout, self._native))
        self._predictor = functools.lru_cache(4)(functools.partial(_open_predictor, self._native))
        self.inputs = tuple(_port(*port) for port in self._native.inputs())
        self.outputs = tuple(_port(*port) for port in self._native.outputs())
        limits = self._native.shape_range()
        self.shape_range = ShapeRange(*limits) if limits else None
        self.device = "cpu" if self._gpu < 0 else f"cuda:{self._gpu}"
        self.context_bytes = self._native.context_bytes()
        self.build_result: BuildResult | None = None

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the model on inputs given in order, by name, or as one dictionary.

        It returns the output, or a tuple if there are several: torch tensors on the first input's device if that is
        a tensor, and otherwise NumPy arrays. Tensors on the engine's GPU are used where they lie, on the current
        stream, and the call returns without waiting. A float input takes floats of any width.
        """
        values = inputs
        if named or len(inputs) != len(self.inputs) or inputs and isinstance(inputs[0], Mapping):
            values = self._in_order(inputs, named)
        results = self._run_tensors(values) if values and is_tensor(values[0]) else self._run_arrays(values)
        return results[0] if len(results) == 1 else tuple(results)

    def prepare(self, /, *shapes: Any, **named: Any) -> None:
        """Compiles for inputs of these shapes now, and keeps the result, so that no call has to.

        The shapes go in order, by name, or as one dictionary. Loading an engine file prepares its min, opt and max
        shapes, and the rest of its range too if calls are short and the range is small or the model can be padded.
        """
        given = zip(self.inputs, self._in_order(shapes, named), strict=True)
        self._native.prepare({port.name: _extents(shape, port) for port, shape in given})

    def predict(
        self,
        pictures: Any,
        *,
        task: str = "auto",
        preprocess: Path | None = None,
        class_names: Path | Sequence[str] | Mapping[int, str] | None = None,
        thresholds: str = "eval",
        min_score: float | None = None,
        nms_iou: float | None = None,
        max_detections: int | None = None,
        batch: int = 0,
    ) -> Any:
        """Takes pictures of any size through the stored preprocessing and the model, and reads the answers.

        One picture gives a `Prediction`, or raises `InputError`. Several give a list, in which a picture that has no
        answer has an `error`.

        Args:
            pictures: A path, an image file's bytes, a Pillow image, or uint8 RGB pixels as any array or DLPack tensor,
                with their channels last or first. Several are a folder, a text list, an iterable or an array of 4 axes.
                Pixels on the engine's GPU are read where they lie.
            task: "boxes", "classes", "mask" or "outputs". "auto" is the first of those that the model suits.
            preprocess: In place of the preprocessing that is stored in the model.
            class_names: A list, a dictionary by index, or a file of them; by default those in the model's metadata.
            thresholds: Keep detections as "eval" does, down to a score of 0.001, or as "ultralytics-predict" or
                "ultralytics-val", which also cut boxes off at the picture's edge.
            min_score: Keep only the detections that score above this. 0.25 suits a person who looks at them.
            nms_iou: Drop a box that a better one of its class overlaps by more than this.
            max_detections: The most to keep in one picture.
            batch: Pictures a call of the engine; by default a number that suits the model and the device.
        """
        if task not in TASKS:
            raise InputError(f"the task {task!r} is none of {', '.join(TASKS)}")
        if isinstance(class_names, Mapping):
            class_names = [class_names[index] for index in range(len(class_names))]
        names, names_file = None, None
        if isinstance(class_names, str | os.PathLike):
            names_file = os.fspath(class_names)
        elif class_names is not None:
            names = tuple(class_names)
        steps = None if preprocess is None else os.fspath(preprocess)
        predictor = self._predictor(
            # So that a file which has been edited is read again.
            versions=tuple(_version_of(path) for path in (steps, names_file) if path),
            task=TASKS.index(task),
            preprocess=steps,
            class_names=names,
            class_names_file=names_file,
            thresholds=thresholds,
            min_score=min_score,
            nms_iou=nms_iou,
            max_detections=max_detections,
            batch=batch,
        )
        return predict(predictor, pictures, self._gpu)

    def __fspath__(self) -> str:
        if _version_of(self._path) != self._version:
            raise InputError(f"{self._path}: has been replaced or removed since this Engine was loaded from it")
        return self._path

    def __repr__(self) -> str:
        lines = [f"Engine {self._path} on {self.device}"]
        for port in self.inputs:
            lines.append(f"  input  {port}")
            if self.shape_range:
                low, usual, high = ("x".join(map(str, shapes[port.name])) for shapes in self.shape_range)
                lines[-1] += f", from {low} to {high}, tuned at {usual}"
        return "\n".join(lines + [f"  output {port}" for port in self.outputs])

    def _in_order(self, inputs: Sequence[Any], named: dict[str, Any]) -> tuple[Any, ...]:
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return self._in_order((), {**inputs[0], **named})
        names = [port.name for port in self.inputs]
        if len(inputs) > len(names) or set(named) != set(names[len(inputs) :]):
            raise InputError(
                f"the model's inputs are {names}, but it got {len(inputs)} in order and {list(named)} by name"
            )
        return (*inputs, *(named[name] for name in names[len(inputs) :]))

    def _run_arrays(self, values: Sequence[Any]) -> list[Any]:
        return self._native.run(
            {port.name: _fitted(value, port) for port, value in zip(self.inputs, values, strict=True)}
        )

    def _run_tensors(self, tensors: Sequence[Any]) -> list[Any]:
        torch, device = sys.modules["torch"], tensors[0].device
        layout = None
        if all(isinstance(tensor, torch.Tensor) and tensor.get_device() == self._gpu for tensor in tensors):
            layout = self._layout(*[tensor.shape for tensor in tensors])
        if layout is None or device.type not in ("cpu", "cuda"):
            return [torch.from_numpy(array).to(device) for array in self._run_arrays(tensors)]

        input_types, output_layout = layout
        lend = torch.utils.dlpack.to_dlpack
        inputs = {}
        for port, dtype, tensor in zip(self.inputs, input_types, tensors, strict=True):
            if tensor.dtype is not dtype and tensor.is_floating_point() and dtype.is_floating_point:
                tensor = tensor.to(dtype)
            inputs[port.name] = lend(tensor.resolve_neg().contiguous())
        buffers = {name: torch.empty(shape, dtype=dtype, device=device) for name, shape, dtype in output_layout}
        outputs = {name: lend(buffer) for name, buffer in buffers.items()}
        self._native.enqueue(inputs, outputs, 0 if self._gpu < 0 else _current_stream(torch, self._gpu))
        results = [buffers.pop(port.name) for port in self.outputs]
        if not buffers:
            return results
        return [
            _trimmed(result, buffers.get(f"{port.name}.shape"))
            for port, result in zip(self.outputs, results, strict=True)
        ]


def _trimmed(padded: Any, shape: Any) -> Any:
    """Reading the shape waits for the device."""
    return padded if shape is None else padded[tuple(map(slice, shape.tolist()))].contiguous()


def _open_predictor(engine: _native.Engine, **options: Any) -> _native.Predictor:
    return _native.Predictor(engine, options)


def _version_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _byte_limit(given: Any) -> int:
    if given is None:
        return sys.maxsize
    if not isinstance(given, numbers.Integral) or int(given) < 0:
        raise InputError(f"max_context_bytes must be a whole number, 0 or more, not {reprlib.repr(given)}")
    return min(int(given), sys.maxsize)


def _extents(shape: Any, port: Port) -> list[int]:
    if len(getattr(shape, "shape", ())) > 1:
        raise InputError(f"input '{port.name}' needs a shape here, not an array; give its shape, {tuple(shape.shape)}")
    try:
        extents = [operator.index(extent) for extent in shape]
    except TypeError:
        extents = [-1]
    if not all(0 <= extent <= sys.maxsize for extent in extents):
        raise InputError(
            f"{reprlib.repr(shape)} is not a shape for input '{port.name}'; give one such as (8, 3, 224, 224)"
        )
    return extents


def _fitted(value: Any, port: Port) -> Array:
    if (
        type(value) is np.ndarray
        and value.dtype == port.dtype
        and (flags := value.flags).c_contiguous
        and flags.aligned
    ):
        return value
    array = to_array(value, f"input '{port.name}'")
    # Bytes for a float input are usually images that were not normalised, so the library refuses them.
    return array.astype(port.dtype, copy=False) if array.dtype.kind == port.dtype.kind == "f" else array


def _output_layout(engine: _native.Engine, *shapes: Sequence[int]) -> tuple[list[Any], list[Any]] | None:
    """The inputs' torch types, and each output buffer's name, shape and type; None if `enqueue` cannot be used."""
    torch, inputs = sys.modules["torch"], engine.inputs()
    known = engine.output_capacities({port[0]: shape for port, shape in zip(inputs, shapes, strict=True)})
    if known is None:
        return None
    types = {port[0]: port[1] for port in engine.outputs()}
    return [getattr(torch, port[1]) for port in inputs], [
        (name, shape, getattr(torch, types.get(name, "int64"))) for name, shape in known.items()
    ]


def _current_stream(torch: Any, gpu: int) -> int:
    # The public way makes a Stream object, which takes several microseconds.
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(quick(gpu) if quick else torch.cuda.current_stream(gpu).cuda_stream)


def build(
    model: Model,
    output: Path,
    *,
    shapes: Shapes | None = None,
    min_shapes: Shapes | None = None,
    opt_shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    preprocess: Path | None = None,
    image_input: bool = False,
    timing_cache: Path | None = None,
    example: Any = None,
    exporter: str = "auto",
    device: str = "auto",
    float_type: str = "auto",
) -> Engine:
    """Times the kernels for each layer on this device, writes an engine with the quickest, and returns it loaded.

    Args:
        model: Usually the result of `quantize`.
        output: The .octavo file to write.
        shapes: The only shapes that the engine takes: `(8, 3, 224, 224)`, a dictionary by input, or trtexec's text.
        min_shapes: In place of `shapes`, the smallest of a range; by default `opt_shapes`.
        opt_shapes: The usual ones; by default `max_shapes` or else `min_shapes`. With none at all, the batch is 1.
        max_shapes: The largest; by default `opt_shapes`.
        preprocess: Stored in the engine, in place of any that the model has.
        image_input: Take uint8 images, channels last, and normalise them on the device.
        timing_cache: A file of earlier measurements, which is read if it exists and then extended.

    The other arguments are those of `Engine`.
    """
    if shapes is not None:
        if any(given is not None for given in (min_shapes, opt_shapes, max_shapes)):
            raise InputError("give either --shapes, or --min-shapes, --opt-shapes and --max-shapes")
        opt_shapes = shapes
    call = Call(locals()).models("model").shapes("min_shapes", "opt_shapes", "max_shapes")
    result = call.run(_native.build, BuildResult)
    engine = Engine(output, device=device, float_type=float_type)
    engine.build_result = result
    return engine
