"""The answers that every engine is checked against: ONNX Runtime on the unmodified file, called plainly."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from bench.catalog import Array, Arrays, Entry
from bench.decoding import Advance, generate_with_logits

# One call of an engine. It may write over the arrays that the last call returned.
Step = Callable[[Arrays], Mapping[str, Array]]

ERRORS_ONLY = 3


class Oracle:
    """One stream of a model. `state` holds what the next call will be fed, by input name."""

    def __init__(self, entry: Entry, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = ERRORS_ONLY
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._names = [output.name for output in self._session.get_outputs()]
        self._entry = entry
        self.reset()

    def reset(self) -> None:
        self.state = self._entry.initial_state()

    def run(self, feeds: Arrays) -> Arrays:
        """The outputs that are not states, in the model's order."""
        outputs = dict(zip(self._names, self._session.run(None, feeds | self.state), strict=True))
        self.state = {name: outputs.pop(output) for name, output in self._entry.state.items()}
        return outputs

    def start(self, context: Arrays) -> Advance:
        self.reset()
        return lambda tokens: self.run(context | {"input_ids": tokens})["logits"]

    def answer(self, feeds: Arrays) -> Arrays:
        """What an engine is checked on: one run, or all that a decoder generates."""
        return generate_with_logits(self.start, feeds) if self._entry.kind == "decoder" else self.run(feeds)


def stacked(parts: Sequence[Arrays], axis: int = 0) -> Arrays:
    return {name: np.stack([part[name] for part in parts], axis) for name in parts[0]}


def run_joined(step: Step, calls: Iterable[Arrays]) -> Arrays:
    """Each output of consecutive calls, stacked along a new first axis."""
    return stacked([{name: np.array(value) for name, value in step(feeds).items()} for feeds in calls])
