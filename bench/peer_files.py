"""Quantizes a model with each peer's own tool, for timing."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

import onnx

Samples = list[dict[str, np.ndarray]]


def quantize_for_openvino(source: Path, samples: Samples, target: Path) -> None:
    # NNCF would otherwise send usage statistics.
    os.environ["NNCF_CI"] = "1"
    import nncf

    model = onnx.load(source)
    is_transformer = {"LayerNormalization", "Softmax"} <= {node.op_type for node in model.graph.node}
    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    # Correcting the biases takes minutes, and does not change the speed.
    quick = nncf.AdvancedQuantizationParameters(disable_bias_correction=True)
    data = nncf.Dataset(samples)
    onnx.save(nncf.quantize(model, data, subset_size=len(samples), model_type=kind, advanced_parameters=quick), target)


def quantize_for_onnxruntime(source: Path, samples: Samples, target: Path) -> None:
    from onnxruntime import quantization

    class Reader:
        def __init__(self) -> None:
            self.left = iter(samples)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.left, None)

    prepared = target.with_suffix(".prepared.onnx")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    # Its x86 kernels take unsigned activations.
    quantization.quantize_static(
        prepared, target, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    prepared.unlink()


QUANTIZERS: dict[str, Callable[[Path, Samples, Path], None]] = {
    "openvino": quantize_for_openvino,
    "onnxruntime": quantize_for_onnxruntime,
}
