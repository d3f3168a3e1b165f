"""Results: the command line's JSON as attributes, and its text when printed."""

import html
import json
import os
from typing import Any

from . import _native


class Record(dict[str, Any]):
    """A dictionary whose keys can also be read as attributes."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"there is no {key!r} among {', '.join(self)}") from None


class Result:
    """What a function found. Each key of the command's JSON is an attribute, and None where it does not apply."""

    def __init__(self, text: str, record: str, page: "_native.Page | None" = None) -> None:
        self._text, self._record, self._page = text.rstrip(), record, page
        vars(self).update(json.loads(record, object_hook=Record))

    def to_dict(self) -> dict[str, Any]:
        """What the command's --json writes."""
        return dict(json.loads(self._record))

    def __getitem__(self, key: str) -> Any:
        if key not in vars(self) and getattr(self, key, ...) is None:
            return None
        return vars(self)[key]

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type["Result"], tuple[str, str]]:
        return type(self), (self._text, self._record)

    def _repr_html_(self) -> str:
        text = f"<pre>{html.escape(self._text)}</pre>"
        if self._page is None:
            return text
        # A frame keeps the page's styles and script apart from the notebook's.
        frame = f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self._page.html())}"'
        style = 'style="width: 100%; height: 40em; border: 0"'
        return f"{text}<details><summary>Report</summary>{frame} {style}></iframe></details>"


class Evaluation(Result):
    """Scores in percent, apart from cosines and those in dB. A metric's name is a key too, as is `reference_NAME`."""

    samples: int
    device: str
    outputs: dict[str, Record]
    kept: list[Record]
    top1: float | None = None
    top5: float | None = None
    reference_top1: float | None = None
    agreement: float | None = None
    sqnr_db: float | None = None
    sqnr_error_db: float | None = None
    spread: float | None = None
    psnr: float | None = None
    miou: float | None = None
    map: float | None = None
    cosine: float | None = None
    cosine_min: float | None = None


class WrittenModel(Evaluation):
    """A model's scores against the float one. It stands for its file wherever a model or a path is taken."""

    output: str
    passed: bool
    verified: bool
    fitted_samples: int
    warnings: list[str]
    failures: list[str]

    def __init__(self, text: str, record: str, page: "_native.Page | None" = None) -> None:
        super().__init__(text, record, page)
        self._folder = os.getcwd()

    def __fspath__(self) -> str:
        return os.path.join(self._folder, self.output)


class QuantizeResult(WrittenModel):
    verdict: str
    recipe: str
    trials: list[Record]
    int8_mac_share: float
    float_layers: list[Record]
    estimate: Record | None = None
    blamed_layers: list[str]
    most_harmful: list[str]
    advice: list[str]


class FinetuneResult(WrittenModel):
    before: Record
    epochs: list[Record]
    best_epoch: int
    steps: int
    learning_rate: float
    checkpoint: str


class BuildResult(Result):
    output: str
    device: str
    kernels: int
    context_bytes: int
    int8_mac_share: float
    seconds: float


class Comparison(Result):
    passed: bool
    samples: int
    sqnr_db: float
    kernels_disagreeing: int
    most_harmful: list[str]
    layers: list[Record]
    outputs: dict[str, Record]
    files: list[str]


class Inspection(Result):
    int8_mac_share: float
    activation_bytes: int
    layers: list[Record]
    host_steps: int | None = None
    estimated_ms: float | None = None
    accepted: bool | None = None
    findings: list[Record] | None = None
    engine: Record | None = None


class Benchmark(Result):
    device: str
    iterations: int
    latency_ms: Record
    host_latency_ms: Record
    throughput: float
    profile: list[Record] | None = None
    reference: Record | None = None
    repeated_host_latency_ms: Record | None = None
