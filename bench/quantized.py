"""A model's int8 form, as ONNX Runtime's own quantizer makes it."""

from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from bench.catalog import CACHE, Arrays, Entry

CALIBRATION_CALLS = 8


class _Calls(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, entry: Entry) -> None:
        rng = np.random.default_rng(1)
        self._left = [entry.feeds(rng) for _ in range(CALIBRATION_CALLS)]

    def get_next(self) -> Arrays | None:
        return self._left.pop() if self._left else None


def int8_file(entry: Entry, path: Path) -> Path:
    """Per channel. A convolutional network is calibrated and becomes QDQ; any other is quantized dynamically."""
    made = CACHE / entry.name / "int8.onnx"
    if made.exists():
        return made
    made.parent.mkdir(parents=True, exist_ok=True)
    draft = made.with_suffix(".draft.onnx")
    model = onnx.load(path)
    if any(node.op_type == "Conv" for node in model.graph.node):
        unsigned = quantization.QuantType.QUInt8  # the peers' fastest kernels take no other
        quantization.quantize_static(model, draft, _Calls(entry), per_channel=True, activation_type=unsigned)
    else:
        quantization.quantize_dynamic(model, draft, per_channel=True)
    return draft.replace(made)
