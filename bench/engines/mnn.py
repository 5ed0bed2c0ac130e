"""MNN, as a session or as a module. Which of them works, and on which conversion, differs from model to model."""

from collections.abc import Callable, Sequence
from functools import partial

import _tools  # the converter itself: the `mnnconvert` wrapper around it reports usage
import MNN
import numpy as np
from MNN import expr, nn

from bench.catalog import Array, Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, LoadWay, StreamsWay, Way
from bench.engines.turns import in_turn, through_buffers
from bench.job import Job
from bench.oracle import Step

Forward = Callable[[list[expr.Var]], list[expr.Var]]

CPU_BACKEND = 0
ELEMENT_TYPES = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}

# By default the converter turns an LSTM or GRU into a loop, which a session cannot run and a module often gets wrong.
NATIVE_RNN = ("--useOriginRNNImpl",)
PREFER_SPEED = ("--optimizePrefer=2",)
EXACT_GELU = "--useGeluApproximation=0"  # by default it is approximated, which puts transformers off by over 1e-3


def version() -> str:
    return str(MNN.version())


def _converted(job: Job, flags: Sequence[str]) -> str:
    """Converts once, which is in the child that checks the way, since the converter can crash too."""
    path = job.scratch / f"model{''.join(flags)}.mnn"
    if not path.exists():
        files = ["--modelFile", str(job.static_path), "--MNNModel", str(path)]
        _tools.mnnconvert(["mnnconvert", "--framework", "ONNX", *files, *flags, EXACT_GELU])
    if not path.exists():
        raise RuntimeError("its converter refuses the model")
    return str(path)


def _settings(job: Job) -> dict[str, object]:
    return {"backend": CPU_BACKEND, "precision": "high", "numThread": job.threads}


def _session(job: Job, flags: Sequence[str]) -> tuple[Arrays, Arrays, Callable[[], object]]:
    """A session's own input and output tensors, states included, and its call."""
    interpreter = MNN.Interpreter(_converted(job, flags))
    handle = interpreter.createSession(_settings(job))
    output_names = [*job.expected, *job.entry.state.values()]
    inputs = {name: interpreter.getSessionInput(handle, name).getNumpyData() for name in job.entry.shapes}
    outputs = {name: interpreter.getSessionOutput(handle, name).getNumpyData() for name in output_names}
    return inputs, outputs, partial(interpreter.runSession, handle)


def session(job: Job, flags: Sequence[str]) -> Step:
    """Works on the session's own tensors. That saves 2 us or more a call, even though the states must be copied."""
    inputs, outputs, run = _session(job, flags)
    states = [(inputs[name], outputs.pop(output)) for name, output in job.entry.state.items()]
    for name, value in job.entry.initial_state().items():
        inputs[name][...] = value

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        run()
        for state, updated in states:
            state[...] = updated
        return outputs

    return step


def shared_session(job: Job, count: int, flags: Sequence[str]) -> Step:
    return through_buffers(job, count, *_session(job, flags))


def _narrowed(value: Array) -> Array:
    """The converter makes int64 inputs int32."""
    return value.astype(np.int32) if value.dtype == np.int64 else value


def _variable(value: Array) -> expr.Var:
    value = _narrowed(value)
    variable = expr.placeholder(value.shape, expr.NCHW, ELEMENT_TYPES[value.dtype.name])
    variable.write(value)
    return variable


def _forward(job: Job, flags: Sequence[str], output_names: list[str], shape_mutable: bool) -> Forward:
    """A module's call. The states come last, in its arguments and in its results."""
    pairs = job.entry.state
    forward: Forward = nn.load_module_from_file(
        _converted(job, flags),
        [*job.input_names, *pairs],
        [*output_names, *pairs.values()],
        runtime_manager=nn.create_runtime_manager((_settings(job),)),
        shape_mutable=shape_mutable,
    ).onForward
    return forward


def _module_stream(job: Job, forward: Forward) -> Step:
    """Feeds the state variables straight back."""
    output_names = list(job.expected)
    inputs = {name: _variable(value) for name, value in job.new_inputs().items()}
    arguments = [*inputs.values(), *map(_variable, job.entry.initial_state().values())]
    input_count, output_count = len(inputs), len(output_names)
    outputs: Arrays = {}
    results: list[expr.Var] = []

    def step(feeds: Arrays) -> Arrays:
        nonlocal results  # they own the memory that `outputs` views
        for name, value in feeds.items():
            inputs[name].write(_narrowed(value))
        results = forward(arguments)
        arguments[input_count:] = results[output_count:]
        for position, name in enumerate(output_names):
            outputs[name] = results[position].read()
        return outputs

    return step


def module(job: Job, flags: Sequence[str], shape_mutable: bool = False) -> Step:
    return _module_stream(job, _forward(job, flags, list(job.expected), shape_mutable))


def variables_per_stream(job: Job, count: int, flags: Sequence[str]) -> Step:
    # With fixed shapes, each call writes over the last one's results, which here are another stream's states.
    forward = _forward(job, flags, list(job.expected), shape_mutable=True)

    def new_stream(inputs: Arrays, outputs: Arrays) -> Callable[[], None]:
        step = _module_stream(job, forward)

        def advance() -> None:
            for name, value in step(inputs).items():
                outputs[name][...] = value

        return advance

    return in_turn(job, count, new_stream)


def shared_module(job: Job, count: int, flags: Sequence[str]) -> Step:
    """Keeps the shapes fixed, at the price of copying the states in and out."""
    forward = _forward(job, flags, list(job.expected), shape_mutable=False)
    arguments = [_variable(value) for value in (job.new_inputs() | job.entry.initial_state()).values()]

    def new_stream(inputs: Arrays, outputs: Arrays) -> Callable[[], None]:
        states = job.entry.initial_state().values()
        writes = list(zip(arguments, [*inputs.values(), *states], strict=True))
        targets = [*outputs.values(), *states]

        def advance() -> None:
            for variable, value in writes:
                variable.write(value)
            for target, result in zip(targets, forward(arguments), strict=True):
                target[...] = result.read()

        return advance

    return in_turn(job, count, new_stream)


def variables_fed_back(job: Job) -> Decoder:
    forward = _forward(job, PREFER_SPEED, ["logits"], shape_mutable=True)

    def start(context: Arrays) -> Advance:
        inputs = {name: _variable(value) for name, value in context.items()}
        caches = [_variable(value) for value in job.entry.initial_state().values()]
        results: list[expr.Var] = []

        def advance(tokens: Array) -> Array:
            inputs["input_ids"] = _variable(tokens)
            results[:] = forward([*(inputs[name] for name in job.input_names), *caches])  # owns what `logits` views
            caches[:] = results[1:]
            logits: Array = results[0].read()
            return logits

        return advance

    return start


WAYS: dict[str, Way] = {
    "module": partial(module, flags=PREFER_SPEED),
    "module, mutable shapes": partial(module, flags=PREFER_SPEED, shape_mutable=True),
    "module, native RNN": partial(module, flags=NATIVE_RNN),
    "session": partial(session, flags=PREFER_SPEED),
    "session, native RNN": partial(session, flags=NATIVE_RNN),
}
LEAN_WAYS: dict[str, Way] = {
    "module, default conversion": partial(module, flags=()),
    "session, default conversion": partial(session, flags=()),
}


def _from_converted(way: Way, job: Job) -> Callable[[], Step]:
    return partial(way, job)


LOAD_WAYS: dict[str, LoadWay] = {label: partial(_from_converted, way) for label, way in WAYS.items()}
ONNX_WAYS: dict[str, LoadWay] = {}
DECODER_WAYS: dict[str, DecoderWay] = {"variables fed back": variables_fed_back}
STREAMS_WAYS: dict[str, StreamsWay] = {
    "module": partial(shared_module, flags=PREFER_SPEED),
    "module, native RNN": partial(shared_module, flags=NATIVE_RNN),
    "variables per stream": partial(variables_per_stream, flags=PREFER_SPEED),
    "variables per stream, native RNN": partial(variables_per_stream, flags=NATIVE_RNN),
    "session": partial(shared_session, flags=PREFER_SPEED),
    "session, native RNN": partial(shared_session, flags=NATIVE_RNN),
}
