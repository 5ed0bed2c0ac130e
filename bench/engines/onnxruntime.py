"""ONNX Runtime, through I/O bindings that are made once. No lower optimization level was ever quicker."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import onnx
import onnxruntime

from bench.catalog import Array, Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, LoadWay, StreamsWay, Way
from bench.engines.turns import in_turn, through_buffers, with_alternating_states
from bench.job import Job
from bench.oracle import ERRORS_ONLY, Step

# A binding with its inputs and outputs, which it does not keep alive itself.
Turn = tuple[onnxruntime.IOBinding, tuple[Arrays, Arrays]]


def version() -> str:
    return str(onnxruntime.__version__)


def _bind(session: onnxruntime.InferenceSession, inputs: Arrays, outputs: Arrays) -> onnxruntime.IOBinding:
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    for name, array in outputs.items():
        binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    return binding


def _options(job: Job, arena: bool = True) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.enable_cpu_mem_arena = arena
    options.log_severity_level = ERRORS_ONLY
    # Otherwise its threads spin on after a call, and take a core from whichever engine is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _open(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _session(job: Job, path: Path, arena: bool = True) -> onnxruntime.InferenceSession:
    return _open(path, _options(job, arena))


def _session_and_constants(job: Job, static: bool) -> tuple[onnxruntime.InferenceSession, Arrays]:
    return (_session(job, job.static_path), {}) if static else (_session(job, job.path), job.entry.constants)


def _alternating(job: Job, session: onnxruntime.InferenceSession, inputs: Arrays, outputs: Arrays) -> Iterator[Turn]:
    sides = with_alternating_states(job, inputs, outputs)
    return itertools.cycle([(_bind(session, *arrays), arrays) for arrays in sides])


def bound(job: Job, static: bool) -> Step:
    session, constants = _session_and_constants(job, static)
    inputs, outputs = job.new_inputs(), job.new_outputs()
    turns = _alternating(job, session, inputs | constants, outputs)
    run = session.run_with_iobinding

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        run(next(turns)[0])
        return outputs

    return step


def external_weights(job: Job, arena: bool) -> Step:
    """Maps the weights from a file of their own, which the child that checks the way writes."""
    path = job.scratch / "external.onnx"
    if not path.exists():
        onnx.save(onnx.load(job.static_path), path, save_as_external_data=True, convert_attribute=True)
    session, names = _session(job, path, arena), list(job.expected)
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def _stepping(job: Job, path: Path, options: onnxruntime.SessionOptions, constants: Arrays) -> Step:
    session, names, pairs = _open(path, options), list(job.expected), job.entry.state
    held = job.entry.initial_state() | constants

    def step(feeds: Arrays) -> Arrays:
        results = session.run([*names, *pairs.values()], feeds | held)
        held.update(zip(pairs, results[len(names) :], strict=True))
        return dict(zip(names, results, strict=False))

    return step


def from_optimised(job: Job, suffix: str, static: bool) -> Callable[[], Step]:
    """An optimised .onnx file has its weights beside it, packed and ready to be mapped."""
    path = job.scratch / f"optimised_{static}{suffix}"
    if not path.exists():
        saving = _options(job)
        saving.optimized_model_filepath = str(path)
        if suffix == ".onnx":
            saving.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{static}.data")
            saving.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
        _open(job.static_path if static else job.path, saving)
    options = _options(job)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return partial(_stepping, job, path, options, {} if static else job.entry.constants)


def from_onnx(job: Job) -> Callable[[], Step]:
    return partial(_stepping, job, job.path, _options(job), job.entry.constants)


def bound_per_stream(job: Job, count: int, static: bool) -> Step:
    session, constants = _session_and_constants(job, static)
    run = session.run_with_iobinding

    def new_stream(inputs: Arrays, outputs: Arrays) -> Callable[[], object]:
        turns = _alternating(job, session, inputs | constants, outputs)
        return lambda: run(next(turns)[0])

    return in_turn(job, count, new_stream)


def states_copied(job: Job, count: int, static: bool) -> Step:
    """Half the memory of two sets of buffers per stream, which counts once the states outgrow the caches."""
    session, constants = _session_and_constants(job, static)
    turn = next(_alternating(job, session, job.new_inputs() | constants, job.new_outputs()))
    run = session.run_with_iobinding
    return through_buffers(job, count, *turn[1], lambda: run(turn[0]))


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
LEAN_WAYS: dict[str, Way] = {
    "external weights": partial(external_weights, arena=True),
    "external weights, no arena": partial(external_weights, arena=False),
}
LOAD_WAYS: dict[str, LoadWay] = {
    f"optimised {suffix}{', static shapes' * static}": partial(from_optimised, suffix=suffix, static=static)
    for suffix in (".ort", ".onnx")
    for static in (True, False)
}
ONNX_WAYS: dict[str, LoadWay] = {"file as it is": from_onnx}
DECODER_WAYS: dict[str, DecoderWay] = {"arrays fed back": arrays_fed_back}
STREAMS_WAYS: dict[str, StreamsWay] = {
    f"{label}, {form}": partial(way, static=static)
    for label, way in {"bindings per stream": bound_per_stream, "states copied": states_copied}.items()
    for form, static in {"static shapes": True, "file as it is": False}.items()
}
