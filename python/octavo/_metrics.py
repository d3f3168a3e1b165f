"""Python functions as metrics."""

import math
import re
from collections.abc import Callable, Container
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array
from ._errors import InputError
from ._results import QuantizeResult

MetricFunction: TypeAlias = Callable[[Any, Any], Any]


def name_of(function: MetricFunction, taken: Container[str]) -> str:
    """The function's own name, unless a result has such a key for something else."""
    own = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "")
    name = own.lower() if re.fullmatch(r"[A-Za-z]\w*", own) else "metric"
    while name in taken or _is_reserved(name):
        name += "_"
    return name


def _is_reserved(name: str) -> bool:
    # Programs had functions of this name before it was built in, and read their scores by it.
    if name == "cosine":
        return False
    return hasattr(QuantizeResult, name) or any(
        name in vars(c).get("__annotations__", ()) for c in QuantizeResult.__mro__
    )


class Meter:
    """Collects the samples' outputs, and calls the function once with them all, so that it need not be a mean."""

    def __init__(self, function: MetricFunction, name: str) -> None:
        self._function, self._name = function, name
        self._actual: list[dict[str, Array]] = []
        self._expected: list[dict[str, Array]] = []
        self._labels: list[Array] = []

    def add(self, actual: dict[str, Array], expected: dict[str, Array], label: Array | int | None) -> None:
        if label is None and not expected:
            raise InputError(f"--metric {self._name}: it needs labels, or --reference")
        self._actual.append(actual)
        if expected:
            self._expected.append(expected)
        if label is not None:
            self._labels.append(np.atleast_1d(label))

    def scores(self) -> tuple[float, float | None]:
        """The model's and the reference's."""
        reference = _outputs(self._expected) if self._expected else None
        truth = _joined(self._labels) if self._labels else reference
        return self._score(_outputs(self._actual), truth), None if reference is None else self._score(reference, truth)

    def _score(self, outputs: Any, truth: Any) -> float:
        returned = self._function(outputs, truth)
        try:
            score = float(returned)
        except (TypeError, ValueError):
            raise InputError(
                f"--metric {self._name}: it must return one number, not {type(returned).__name__}"
            ) from None
        if math.isnan(score):
            raise InputError(f"--metric {self._name}: it returned NaN")
        return score


def _joined(arrays: list[Array]) -> Array | list[Array]:
    is_regular = all(array.shape == arrays[0].shape and array.shape[:1] == (1,) for array in arrays)
    return np.concatenate(arrays) if is_regular else arrays


def _outputs(samples: list[dict[str, Array]]) -> Any:
    outputs = {name: _joined([sample[name] for sample in samples]) for name in samples[0]}
    return outputs if len(outputs) > 1 else outputs.popitem()[1]
