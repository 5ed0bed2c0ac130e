"""MNN, as a session or as a module. Which of them works, and on which conversion, differs from model to model."""

from collections.abc import Callable, Sequence
from functools import partial

import _tools  # the converter itself: the `mnnconvert` wrapper around it reports usage
import MNN
import numpy as np
from MNN import expr, nn

from bench.catalog import Array, Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, Way
from bench.job import Job
from bench.oracle import Step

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


def session(job: Job, flags: Sequence[str]) -> Step:
    """Works on the session's own tensors. That saves 2 us or more a call, even though the states must be copied."""
    interpreter = MNN.Interpreter(_converted(job, flags))
    handle = interpreter.createSession(_settings(job))
    inputs = {name: interpreter.getSessionInput(handle, name).getNumpyData() for name in job.entry.shapes}
    outputs = {name: interpreter.getSessionOutput(handle, name).getNumpyData() for name in job.expected}
    states = [
        (inputs[name], interpreter.getSessionOutput(handle, output).getNumpyData())
        for name, output in job.entry.state.items()
    ]
    for name, value in job.entry.initial_state().items():
        inputs[name][...] = value

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        interpreter.runSession(handle)
        for state, updated in states:
            state[...] = updated
        return outputs

    return step


def _narrowed(value: Array) -> Array:
    """The converter makes int64 inputs int32."""
    return value.astype(np.int32) if value.dtype == np.int64 else value


def _variable(value: Array) -> expr.Var:
    value = _narrowed(value)
    variable = expr.placeholder(value.shape, expr.NCHW, ELEMENT_TYPES[value.dtype.name])
    variable.write(value)
    return variable


def _forward(
    job: Job, flags: Sequence[str], output_names: list[str], shape_mutable: bool
) -> Callable[[list[expr.Var]], list[expr.Var]]:
    """A module's call. The states come last, in its arguments and in its results."""
    pairs = job.entry.state
    forward: Callable[[list[expr.Var]], list[expr.Var]] = nn.load_module_from_file(
        _converted(job, flags),
        [*job.input_names, *pairs],
        [*output_names, *pairs.values()],
        runtime_manager=nn.create_runtime_manager((_settings(job),)),
        shape_mutable=shape_mutable,
    ).onForward
    return forward


def module(job: Job, flags: Sequence[str], shape_mutable: bool = False) -> Step:
    """Feeds the state variables straight back."""
    output_names = list(job.expected)
    forward = _forward(job, flags, output_names, shape_mutable)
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
DECODER_WAYS: dict[str, DecoderWay] = {"variables fed back": variables_fed_back}
