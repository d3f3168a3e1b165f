"""The functions that measure a model and explain it."""

from typing import Any

from . import _native
from ._call import Call, Data, Metrics, Model, Path, Shapes
from ._results import Benchmark, Comparison, Evaluation, Inspection


def evaluate(
    model: Model,
    data: Data,
    *,
    labels: Path | None = None,
    metric: Metrics | None = None,
    reference: Model | None = None,
    example: Any = None,
    exporter: str = "auto",
    preprocess: Path | None = None,
    samples: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    device: str | None = None,
    float_type: str | None = None,
) -> Evaluation:
    """Scores a model against labels, a reference model, or both.

    Args:
        model: An `Engine`, a path, an `onnx.ModelProto`, or a `torch.nn.Module` with `example`.
        data: A path, `(inputs, labels)` arrays, or an iterable of such batches, which is read as a stream.
        labels: A file or folder of labels, if the batches hold none.
        metric: One or more of "[OUTPUT=]top1", "psnr", "miou", "map", "cosine", or a function `f(outputs, labels)`
            that returns a number. It is called once, with NumPy arrays of all the samples; for several outputs, with
            a dictionary of them. Without labels it gets the reference's outputs in their place.
        reference: A model to compare with, usually the float one.
        samples: The size of a seeded subset; all by default.
        device: By default an `Engine`'s own, and otherwise "auto". So is `float_type`.

    The other arguments are those of `quantize`.
    """
    call = Call(locals()).models("model", "reference").metrics()
    call.data("data", labelled=labels is None, streams=labels is None)
    return call.run(_native.evaluate, Evaluation)


def compare(
    model: Model,
    other: Model | None,
    data: Data,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    save_outputs: Path | None = None,
    extract: Path | None = None,
    report: Path | None = None,
    report_pictures: bool = False,
    example: Any = None,
    exporter: str = "auto",
    preprocess: Path | None = None,
    samples: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    device: str | None = None,
    float_type: str | None = None,
) -> Comparison:
    """Finds the layer where two models, or two devices, part. The result's `layers` has the worst first.

    Of a quantized model against a float one, `most_harmful` names the nodes that `keep_float` would gain most from.

    Args:
        model: Usually the float one.
        other: Another model, or an .npz of another runtime's tensors by ONNX name; or None, with two devices.
        data: As `quantize` takes it. By default 32 samples are drawn.
        atol: With this or `rtol`, `passed` says whether every output is within atol + rtol * |baseline|.
        save_outputs: An .npz file that receives the tensors of both sides.
        extract: A folder that receives the worst layer as an ONNX file, with its input.
        device: One, or one for each side, such as "cuda,reference".

    The other arguments are those of `evaluate` and `quantize`.
    """
    return Call(locals()).models("model", "other").data("data", labelled=False).run(_native.compare, Comparison)


def inspect(
    model: Model | None = None,
    *,
    shapes: Shapes | None = None,
    target: str | None = None,
    for_: str | None = None,
    trt_layers: Path | None = None,
    trt_profile: Path | None = None,
    report: Path | None = None,
    example: Any = None,
    exporter: str = "auto",
    device: str | None = None,
    float_type: str | None = None,
) -> Inspection:
    """Lists the fused layers, says why any runs in float, and checks the file against the target's rules.

    Args:
        shapes: As `build` takes them. By default an engine's opt shapes, or the model's own with a batch of 1.
        target: By default the one that the file records, or else "tensorrt".
        for_: In place of `device`, what to plan and price for: "cpu", or a GPU that need not be present, such
            as "t4" or "h100".
        trt_layers: In place of `model`, what trtexec wrote for --exportLayerInfo.
        trt_profile: With it, what trtexec wrote for --exportProfile.

    The other arguments are those of `evaluate` and `quantize`.
    """
    return Call(locals()).models("model").shapes("shapes").run(_native.inspect, Inspection)


def bench(
    model: Model,
    *,
    shapes: Shapes | None = None,
    reference: Model | None = None,
    profile: bool = False,
    warmup: int | None = None,
    iterations: int | None = None,
    streams: int = 1,
    vary: bool = False,
    report: Path | None = None,
    example: Any = None,
    exporter: str = "auto",
    device: str | None = None,
    float_type: str | None = None,
) -> Benchmark:
    """Times a model.

    Args:
        shapes: As `inspect` takes them.
        reference: A model to time beside it.
        profile: Also time each kernel, beside the device's limits.
        warmup: Calls before the measurement; by default 0.3 s of them.
        iterations: Calls to measure; by default 1 s of them, and at least 10.
        streams: Contexts that run at once.
        vary: Give each call another shape from the engine's range.

    The other arguments are those of `evaluate` and `quantize`.
    """
    return Call(locals()).models("model", "reference").shapes("shapes").run(_native.bench, Benchmark)
