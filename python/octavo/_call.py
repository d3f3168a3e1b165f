"""Turns Python's models, samples, metrics and shapes into the arguments of a workflow."""

import functools
import operator
import os
import reprlib
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from ._data import Source
from ._errors import InputError
from ._metrics import Meter, MetricFunction, name_of
from ._results import Result

if TYPE_CHECKING:
    from ._native import _Outcome


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


class Module(Protocol):
    def state_dict(self) -> Any: ...


Path: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = Path | ModelProto | Module
Data: TypeAlias = Path | Iterable[Any] | Any
Metrics: TypeAlias = str | MetricFunction | Sequence[str | MetricFunction]
Shapes: TypeAlias = str | Sequence[int] | Mapping[str, Sequence[int]]
Names: TypeAlias = str | Sequence[str]

R = TypeVar("R", bound=Result)


def _is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


class ModelFile:
    """A model as a file. If one had to be written, it lasts as long as this object."""

    def __init__(self, model: Any, example: Any, exporter: str) -> None:
        self._model = model if _is_path(model) else None  # An Engine's own file must last too.
        if self._model is not None:
            self._path = os.fsdecode(model)
            return
        torch = sys.modules.get("torch")
        is_module = torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)
        if not is_module and not hasattr(model, "SerializeToString"):
            kinds = "a path, an onnx.ModelProto, a torch.nn.Module or an ExportedProgram"
            raise TypeError(f"a model is {kinds}, not {type(model).__name__}")
        folder = tempfile.mkdtemp(prefix="octavo-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self._path = os.path.join(folder, f"{type(model).__name__}.onnx")
        if is_module:
            from ._torch_export import export

            export(model, example, exporter, self._path)
        else:
            with open(self._path, "wb") as file:
                file.write(model.SerializeToString())

    def __fspath__(self) -> str:
        return self._path


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A DataLoader's forked workers inherit the finalizer.
        shutil.rmtree(folder, ignore_errors=True)


class Call:
    """A function's keyword arguments on their way to the library, under the same names."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments: dict[str, Any] = {**arguments, "sources": {}, "meters": {}}
        for key in ("labels", "val_labels"):
            if arguments.get(key) is not None and not _is_path(arguments[key]):
                raise InputError(
                    f"'{key}' is the path of a file or a folder, not {type(arguments[key]).__name__}; "
                    "labels in memory go with their samples, as in (images, labels)"
                )
        if arguments.get("report_pictures") and arguments["report"] is None:
            raise InputError("'report_pictures' needs 'report'")
        # An Engine is measured where it runs, unless the call says otherwise.
        for model in (arguments["model"], arguments.get("other")):
            for key, value in getattr(model, "_placement", {}).items():
                self.arguments[key] = self.arguments[key] or value

    def models(self, *keys: str) -> "Call":
        example, exporter = self.arguments["example"], self.arguments["exporter"]
        for key in keys:
            if self.arguments[key] is not None:
                self.arguments[key] = ModelFile(self.arguments[key], example, exporter)
        return self

    def data(self, key: str, *, labelled: bool, streams: bool = False) -> "Call":
        given = self.arguments[key]
        if given is not None and not _is_path(given):
            name = self.arguments[key] = f"<{key}>"
            self.arguments["sources"][name] = Source(given, key, labelled=labelled, streams=streams)
        return self

    def metrics(self) -> "Call":
        given, meters = self.arguments["metric"], self.arguments["meters"]
        names = self.arguments["metric"] = []
        metrics = [given] if isinstance(given, str) or callable(given) else list(given or [])
        built_in = [metric.rpartition("=")[2].lower() for metric in metrics if isinstance(metric, str)]
        for metric in metrics:
            names.append(name_of(metric, [*meters, *built_in]) if callable(metric) else metric)
            if callable(metric):
                meters[names[-1]] = functools.partial(Meter, metric, names[-1])
        return self

    def shapes(self, *keys: str) -> "Call":
        for key in keys:
            given = self.arguments[key]
            if given is not None and not isinstance(given, str):
                named = given if isinstance(given, Mapping) else {"": given}
                try:
                    self.arguments[key] = ",".join(_shape_text(name, shape) for name, shape in named.items())
                except TypeError:
                    raise InputError(
                        f"'{key}' cannot be {reprlib.repr(given)}; give whole numbers such as (8, 3, 224, 224), "
                        "a dictionary of those by input, or text such as 'input:8x3x224x224'"
                    ) from None
        return self

    def run(self, workflow: "Callable[[dict[str, Any]], _Outcome]", result: type[R]) -> R:
        return result(*workflow(self.arguments))


def _shape_text(name: str, shape: Sequence[int]) -> str:
    extents = "x".join(str(operator.index(extent)) for extent in shape)
    return f"'{name}':{extents}" if name else extents
