"""An ONNX file from a torch.nn.Module. This is the only module that imports PyTorch."""

import copy
import inspect
import itertools
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from ._errors import InputError

_OPSET = 17


def export(module: Any, example: Any, path: str) -> None:
    """Writes the module in FP32 and in evaluation mode, with a dynamic batch. The caller's module is left as it was."""
    if example is None:
        raise InputError("a torch.nn.Module needs `example`, an input to trace it with")
    module = _in_fp32(_unwrapped(module))
    device = next((tensor.device for tensor in _state(module)), None)
    inputs = {name: _fitted(value, device) for name, value in _named_inputs(example).items()}
    arguments = tuple(inputs.values())
    if isinstance(example, Mapping):
        inputs, arguments = _in_call_order(module, inputs)

    with _evaluating(module), torch.no_grad(), warnings.catch_warnings():
        # PyTorch would rather we used its newer exporter, which takes no scripted or traced module.
        warnings.simplefilter("ignore", DeprecationWarning)
        outputs = dict(_leaves(module(*arguments), "output"))
        batch = next(iter(inputs.values())).shape[:1]
        axes = {
            name: {0: "batch"} for name, tensor in (inputs | outputs).items() if batch and tensor.shape[:1] == batch
        }
        names = {"input_names": list(inputs), "output_names": list(outputs)}
        torch.onnx.export(module, arguments, path, dynamo=False, opset_version=_OPSET, dynamic_axes=axes, **names)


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
