"""The functions that write an INT8 model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._call import Call, Data, Metrics, Model, Names, Path
from ._errors import CheckError
from ._results import FinetuneResult, QuantizeResult


def quantize(
    model: Model,
    data: Data | None = None,
    output: Path | None = None,
    *,
    example: Any = None,
    exporter: str = "auto",
    preprocess: Path | None = None,
    samples: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    method: Names = "auto",
    target: str = "tensorrt",
    skip: Names = (),
    keep_float: Names = (),
    outputs: Names = (),
    val: Data | None = None,
    labels: Path | None = None,
    metric: Metrics | None = None,
    max_drop: float | None = None,
    min_sqnr: float | Mapping[str, float] | None = None,
    max_slowdown: float | None = None,
    for_: str | None = None,
    stats: Path | Sequence[Path] = (),
    save_stats: Path | None = None,
    cache: Path | None = None,
    save_cache: Path | None = None,
    force: bool = False,
    report: Path | None = None,
    report_pictures: bool = False,
    device: str = "auto",
    float_type: str = "auto",
) -> QuantizeResult:
    """Writes an INT8 Q/DQ model, and checks it against the float one.

    Args:
        model: A path, an `onnx.ModelProto`, an `ExportedProgram`, or a `torch.nn.Module` with `example`.
        data: A path, arrays, or an iterable of batches. It may be left out with `stats` or `cache`.
        output: The ONNX file to write. It may be left out with `save_stats` or `save_cache`.
        example: The module's input: a tensor, or a tuple or dictionary of them.
        exporter: For a module: "torchscript", "torch.export", or "auto", which tries them in that order.
        preprocess: For image files: a preset, a config file or steps. It is stored in the model.
        samples: The size of the seeded subset that is used; 512 by default.
        batch: Samples a call, whatever the size of `data`'s batches.
        seed: Seeds every random choice.
        method: "auto", or any of "max", "entropy", "mse" and "percentile[:P]", of which the best is kept.
        target: "tensorrt", "tensorrt:8.6", "tensorrt:10", "tensorrt:11", one release such as "tensorrt:10.3.0",
            "onnxruntime", or "native".
        skip: Steps that "auto" must not use.
        keep_float: Globs of node names, or "op:TYPE", to leave in float.
        outputs: Tensors at which to cut the graph.
        val: Samples for the verdict. Without them, some of `data` are held out.
        labels: A file or folder of labels for `val`, if its batches hold none.
        metric: As `evaluate` takes it. It is what `max_drop` measures; higher must be better.
        max_drop: Layers are kept in float until the metric on `val` falls by no more than this. That selects on
            `val`, so confirm the result on other samples.
        min_sqnr: Layers are kept in float until every output, or each one named, has this SQNR in dB.
        max_slowdown: The estimated time that accuracy may cost, in percent over a plain all-INT8 file. By default
            10, or more where that would cost much accuracy.
        for_: In place of `device`, what to price recipes for, as `inspect` takes it.
        stats: Files of `save_stats`, whose ranges are merged and used in place of a pass over `data`.
        save_stats: A file that receives the statistics.
        cache: A TensorRT calibration cache to take the ranges from.
        save_cache: A file that receives the ranges as such a cache.
        force: Write `output` and return even if a check fails.
        report: An .html file that receives the evidence, or an .svg for the graph alone.
        report_pictures: Let that page show both models' boxes or masks on four of the image files.
        device: "auto", "cpu", "cuda", "cuda:N", "cuda:current" or "reference".
        float_type: "fp16" types the layers that stay float as FP16, and "fp32" keeps a GPU from storing them so.

    Returns:
        The verdict, which also stands for the file wherever a model is taken.

    Raises:
        CheckError: A check failed, so the model was written as OUTPUT.rejected.onnx.
    """
    if min_sqnr is not None:
        min_sqnr = dict(min_sqnr) if isinstance(min_sqnr, Mapping) else {"": min_sqnr}
    call = Call(locals()).models("model").metrics()
    # Calibration needs no labels, and so must not fail for those that the batches happen to hold.
    call.data("data", labelled=metric is not None and val is None).data("val", labelled=labels is None)
    result = call.run(_native.quantize, QuantizeResult)
    if not result.passed and not force:
        raise CheckError(result)
    return result


def finetune(
    float_model: Model,
    model: Model,
    data: Data,
    output: Path,
    *,
    loss: str = "auto",
    labels: Path | None = None,
    val: Data | None = None,
    val_labels: Path | None = None,
    outputs: Names = (),
    epochs: int = 10,
    optimizer: str = "adam",
    lr: float | None = None,
    momentum: float = 0.9,
    schedule: str = "cosine",
    clip: float = 1.0,
    accumulate: int = 1,
    learn_scales: bool = False,
    keep_scales: bool = False,
    augment: Names = (),
    checkpoint: Path | None = None,
    resume: bool = False,
    on_step: Callable[[int, int, float], bool | None] | None = None,
    example: Any = None,
    exporter: str = "auto",
    preprocess: Path | None = None,
    samples: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    device: str = "auto",
    float_type: str = "auto",
) -> FinetuneResult:
    """Trains an INT8 model's weights, by default towards the float model's outputs, and writes the best state.

    Ctrl-C, or an exception from `on_step`, saves the checkpoint before it is raised.

    Args:
        float_model: What `quantize` was given.
        model: What `quantize` returned, or another Q/DQ model made from the float one.
        data: As `quantize` takes it. By default every sample is used.
        output: The Q/DQ file to write.
        loss: "distill", "cross-entropy" or "regression". Name one of the last two to use the batches' own labels;
            "auto" distils unless `labels` is given.
        labels: A file of class labels, or a folder of target images.
        val_labels: Those of `val`, if neither its batches nor `labels` hold them.
        outputs: Tensors at which the loss is taken, in place of the model's outputs.
        epochs: Passes over the samples.
        optimizer: "adam" or "sgd".
        lr: The peak rate, relative to each filter's size. By default it is chosen from the first gradients.
        momentum: SGD's, or Adam's first beta.
        schedule: "cosine", "step" or "constant".
        clip: The largest norm of the gradient; 0 for no limit.
        accumulate: Batches whose gradients are averaged for one update.
        learn_scales: Train the activations' scales too, as happens anyway if the model starts under 20 dB.
        keep_scales: Never train them.
        augment: Any of "crop" and "flip", or "none". By default both, unless there are class labels.
        checkpoint: Where progress is saved; by default OUTPUT.checkpoint.
        resume: Go on from the checkpoint, if there is one.
        on_step: Called as `on_step(step, steps, loss)` after each update. If it returns False, the run saves its
            checkpoint and ends with no model.

    The other arguments are those of `quantize`.
    """
    call = Call(locals()).models("float_model", "model")
    call.data("data", labelled=labels is None and loss not in ("auto", "distill"))
    call.data("val", labelled=val_labels is None)
    return call.run(_native.finetune, FinetuneResult)
