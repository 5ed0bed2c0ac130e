"""One model made ready for every engine alike: the same shapes, constants, inputs and expected outputs."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from bench.catalog import Arrays, Entry
from bench.oracle import Oracle, run_joined

# Error in a state builds up over a long run. Without one, a few calls show that an engine reads each new input.
# Each input takes a voice a different time, and a decoder's call is a whole generation, so those have only one.
CHECKED_CALLS = {"stateful": 1000, "other": 3, "large": 2, "decoder": 1, "voice": 1}


@dataclass(frozen=True)
class Job:
    entry: Entry
    threads: int
    path: Path
    static_path: Path  # for the peers: the model with what Legato gets as shapes= and constants= written in
    scratch: Path
    calls: list[Arrays]  # without the constants
    expected: Arrays  # joined over `calls`
    algorithms: str = "fastest"  # the option of Legato's cpu device
    precision: str = "f32"  # Legato's, and OpenVINO's if it is bf16
    weights: Literal["f32", "f16"] = "f32"  # Legato's

    @property
    def input_names(self) -> list[str]:
        return list(self.calls[0])

    def new_inputs(self, *leading: int) -> Arrays:
        return {name: np.zeros((*leading, *value.shape), value.dtype) for name, value in self.calls[0].items()}

    def new_outputs(self, *leading: int) -> Arrays:
        return {name: np.zeros((*leading, *joined.shape[1:]), joined.dtype) for name, joined in self.expected.items()}


def draw_calls(oracle: Oracle, entry: Entry, count: int, seed: int = 0) -> tuple[list[Arrays], Arrays]:
    """The first calls of a new stream, without the constants, and their outputs joined."""
    rng, constants = np.random.default_rng(seed), entry.constants
    feeds = [entry.feeds(rng) for _ in range(count)]
    oracle.reset()
    calls = [{name: value for name, value in call.items() if name not in constants} for call in feeds]
    return calls, run_joined(oracle.answer, feeds)


def prepare(entry: Entry, path: Path, threads: int, scratch_root: Path, checked_calls: int | None = None) -> Job:
    calls, expected = draw_calls(Oracle(entry, path), entry, checked_calls or CHECKED_CALLS[entry.kind])
    scratch = Path(tempfile.mkdtemp(dir=scratch_root))
    if entry.kind == "decoder":  # no engine is told its shapes, which change with every token
        return Job(entry, threads, path, path, scratch, calls, expected)
    static_path = scratch / "static.onnx"
    onnx.save(_made_static(onnx.load(path), entry), static_path)
    return Job(entry, threads, path, static_path, scratch, calls, expected)


def _made_static(model: onnx.ModelProto, entry: Entry) -> onnx.ModelProto:
    graph, shapes = model.graph, entry.shapes
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in entry.constants.items())
    # Old files list their weights as inputs too, as IR versions before 4 demand, which keeps them from being folded.
    model.ir_version = max(model.ir_version, 4)
    inputs = [
        onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shapes[value.name])
        for value in graph.input
        if value.name in shapes
    ]
    graph.ClearField("input")
    graph.input.extend(inputs)
    return model
