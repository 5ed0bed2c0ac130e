"""ONNX Runtime, through I/O bindings that are made once. No lower optimization level was ever quicker."""

import itertools
from functools import partial
from pathlib import Path

import onnxruntime

from bench.catalog import Array, Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, Way
from bench.job import Job
from bench.oracle import ERRORS_ONLY, Step


def version() -> str:
    return str(onnxruntime.__version__)


def _bind(session: onnxruntime.InferenceSession, inputs: Arrays, outputs: Arrays) -> onnxruntime.IOBinding:
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    for name, array in outputs.items():
        binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    return binding


def _session(job: Job, path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.log_severity_level = ERRORS_ONLY
    # Otherwise its threads spin on after a call, and take a core from whichever engine is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def bound(job: Job, static: bool) -> Step:
    session = _session(job, job.static_path if static else job.path)
    inputs = job.new_inputs() | ({} if static else job.entry.constants)
    outputs = job.new_outputs()
    # Two sets of state buffers swap roles at each call, so that no state is ever copied.
    states = job.entry.initial_state(), job.entry.initial_state()
    bindings = [
        _bind(session, inputs | old, outputs | {output: new[name] for name, output in job.entry.state.items()})
        for old, new in (states, states[::-1])
    ]
    turns = itertools.cycle([(binding, states) for binding in bindings])  # a binding does not keep its arrays alive
    run = session.run_with_iobinding

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        run(next(turns)[0])
        return outputs

    return step


def arrays_fed_back(job: Job) -> Decoder:
    """`run` copies neither its inputs nor its outputs."""
    session, pairs = _session(job, job.path), job.entry.state
    output_names = ["logits", *pairs.values()]

    def start(context: Arrays) -> Advance:
        feeds = context | job.entry.initial_state()

        def advance(tokens: Array) -> Array:
            feeds["input_ids"] = tokens
            outputs: list[Array] = session.run(output_names, feeds)
            feeds.update(zip(pairs, outputs[1:], strict=True))
            return outputs[0]

        return advance

    return start


WAYS: dict[str, Way] = {
    "static shapes": partial(bound, static=True),
    "file as it is": partial(bound, static=False),  # 1.32 crashes on the static form of Silero's Ifs
}
DECODER_WAYS: dict[str, DecoderWay] = {"arrays fed back": arrays_fed_back}
