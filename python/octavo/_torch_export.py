"""An ONNX file from a torch.nn.Module or an ExportedProgram. This is the only module that imports PyTorch."""

import copy
import importlib.util
import inspect
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch

from . import _native
from ._errors import InputError

# The second is the lowest that torch.export writes.
_OPSET, _EXPORT_OPSET = 17, 18

# A module, its arguments, the path, and the names of the inputs, of the outputs, and of those with a batch axis.
_Writer: TypeAlias = Callable[[Any, tuple[Any, ...], str, list[str], list[str], list[str]], None]


def export(model: Any, example: Any, exporter: str, path: str) -> None:
    """Writes a program as it is, or a module in FP32 and in evaluation mode, with a dynamic batch.

    The caller's module is left as it was.
    """
    writers = {"torchscript": _write_by_torchscript, "torch.export": _write_by_torch_export}
    if exporter not in ("auto", *writers):
        raise InputError(f"{exporter!r} is not an exporter; use 'auto', 'torchscript' or 'torch.export'")
    if isinstance(model, torch.export.ExportedProgram):
        if exporter == "torchscript":
            raise InputError("the exporter 'torchscript' cannot take an ExportedProgram")
        return _convert(model, (), path)
    if example is None:
        raise InputError("a torch.nn.Module needs `example`, an input to trace it with")
    if isinstance(_unwrapped(model), torch.jit.ScriptModule):
        if exporter == "torch.export":
            raise InputError("the exporter 'torch.export' cannot take a scripted or traced module")
        exporter = "torchscript"
    try:
        return _export_module(model, example, path, writers.get(exporter, _write_by_torchscript))
    except _ExporterFailed as failure:
        if exporter != "auto":
            raise InputError(f"{type(model).__name__} cannot be exported by {exporter}: {failure}") from failure
        first = failure
    try:
        return _export_module(model, example, path, _write_by_torch_export)
    except _ExporterFailed as second:
        raise InputError(
            f"{type(model).__name__} cannot be exported.\ntorchscript: {first}\ntorch.export: {second}"
        ) from second


class _ExporterFailed(Exception):
    """Tells an exporter's failure, which may be of any type, from one of the module itself."""


def _export_module(module: Any, example: Any, path: str, writer: _Writer) -> None:
    module = _in_fp32(_unwrapped(module))
    device = next((tensor.device for tensor in _state(module)), None)
    inputs = {name: _fitted(value, device) for name, value in _named_inputs(example).items()}

    def ordered(inputs: dict[str, Any]) -> tuple[dict[str, Any], tuple[Any, ...]]:
        return _in_call_order(module, inputs) if isinstance(example, Mapping) else (inputs, tuple(inputs.values()))

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        return dict(_leaves(module(*ordered(inputs)[1]), "output"))

    with _evaluating(module), _without_fused_attention(), torch.no_grad():
        inputs, arguments = ordered(inputs)
        outputs = run(inputs)
        batch = next(iter(inputs.values())).shape[:1]
        batched = [name for name, tensor in (inputs | outputs).items() if batch and tensor.shape[:1] == batch]

        def write(batched: list[str]) -> None:
            try:
                writer(module, arguments, path, list(inputs), list(outputs), batched)
            except Exception as error:
                raise _ExporterFailed(error) from error

        write(batched)
        larger = {name: torch.cat([x, x[:1]]) if name in batched else x for name, x in inputs.items()}
        if batched and not _has_shapes_of(run, path, larger):
            warnings.warn(
                f"{type(module).__name__} is exported with a fixed batch of {batch[0]}, since its trace holds for no "
                "other; len(x) is a common cause, and x.shape[0] its cure",
                stacklevel=2,
            )
            write([])


class _WithDefaults(torch.nn.Module):
    """Hides parameters such as `is_causal=False` from the exporter, which would make tensors of them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.training = False

    def forward(self, *arguments: Any) -> Any:
        return self.model(*arguments)


def _write_by_torchscript(
    module: Any, arguments: Any, path: str, inputs: list[str], outputs: list[str], batched: list[str]
) -> None:
    if not isinstance(module, torch.jit.ScriptModule):
        left_out = list(inspect.signature(module.forward).parameters.values())[len(arguments) :]
        if any(parameter.default not in (None, parameter.empty) for parameter in left_out):
            module = _WithDefaults(module)
    names = {"input_names": inputs, "output_names": outputs, "dynamic_axes": {name: {0: "batch"} for name in batched}}
    with warnings.catch_warnings():
        # PyTorch would rather we used its newer exporter, which takes no scripted or traced module.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(module, arguments, path, dynamo=False, opset_version=_OPSET, **names)


def _write_by_torch_export(
    module: Any, arguments: Any, path: str, inputs: list[str], outputs: list[str], batched: list[str]
) -> None:
    # Arguments that the example left to their defaults are no tensors, and have no name.
    names = iter(inputs)
    has_batch = [isinstance(x, torch.Tensor) and next(names) in batched for x in arguments]
    # torch.export would take a batch of 1 for a constant.
    pairs = zip(arguments, has_batch, strict=True)
    arguments = tuple(torch.cat([x, x]) if has and len(x) == 1 else x for x, has in pairs)
    shapes = tuple({0: "batch"} if has else None for has in has_batch) if batched else None
    _convert(module, arguments, path, input_names=inputs, output_names=outputs, dynamic_shapes=shapes)


def _convert(model: Any, arguments: tuple[Any, ...], path: str, **options: Any) -> None:
    if importlib.util.find_spec("onnxscript") is None:
        raise InputError("torch.export needs the package onnxscript to write ONNX: pip install onnxscript")
    torch.onnx.export(model, arguments, path, dynamo=True, opset_version=_EXPORT_OPSET, verbose=False, **options)


def _has_shapes_of(run: Callable[[dict[str, Any]], dict[str, Any]], path: str, inputs: dict[str, Any]) -> bool:
    """Whether the file's outputs are shaped as the module's are, as far as that is known without running it."""
    engine = _native.Engine(os.fsencode(path), "reference", "auto", sys.maxsize)
    try:
        shapes = engine.output_shapes({port[0]: inputs[port[0]].shape for port in engine.inputs()})
        return shapes is None or all(tuple(shapes[name]) == tuple(y.shape) for name, y in run(inputs).items())
    except (InputError, RuntimeError):
        return False


@contextmanager
def _without_fused_attention() -> Iterator[None]:
    """Without gradients, PyTorch's transformer layers call fused operators that its exporter does not know."""
    enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(enabled)


def _unwrapped(module: Any) -> Any:
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(module.module)
    compiled = getattr(module, "_orig_mod", None)
    return module if compiled is None else _unwrapped(compiled)


def _state(module: Any) -> Iterator[Any]:
    return itertools.chain(module.parameters(), module.buffers())


def _in_fp32(module: Any) -> Any:
    if all(tensor.dtype == torch.float32 for tensor in _state(module) if tensor.is_floating_point()):
        return module
    with torch.no_grad():
        return copy.deepcopy(module).float()


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    # One by one, since some layers may have been frozen.
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    try:
        module.eval()
        yield
    finally:
        for part, training in modes:
            part.training = training


def _named_inputs(example: Any) -> Mapping[str, Any]:
    if isinstance(example, Mapping):
        return example
    values = example if isinstance(example, tuple | list) else [example]
    return {"input": values[0]} if len(values) == 1 else {f"input{i}": value for i, value in enumerate(values)}


def _fitted(value: Any, device: Any) -> Any:
    tensor = torch.as_tensor(value, device=device).detach()
    return tensor.float() if tensor.is_floating_point() else tensor


def _in_call_order(module: Any, inputs: dict[str, Any]) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """The inputs in the order of `forward`'s parameters, which is how the exporter names them; and its arguments."""
    if isinstance(module, torch.jit.ScriptModule):
        return inputs, tuple(inputs.values())
    call = inspect.signature(module.forward).bind(**inputs)
    ordered = {name: inputs[name] for name in call.arguments if name in inputs}
    if len(ordered) < len(inputs):
        raise InputError(f"`example` has the keys {list(inputs)}, which are not all named parameters of forward")
    call.apply_defaults()
    last = list(call.arguments).index(list(ordered)[-1])
    return ordered, call.args[: last + 1]


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors among the outputs, in the exporter's order."""
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, str(key) if name == "output" else f"{name}.{key}")
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{name}{index}" if name == "output" else f"{name}.{index}")
