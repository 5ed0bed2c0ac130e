"""MNN, as a session or as a module. Which of them works, and on which conversion, differs from model to model."""

from collections.abc import Sequence
from functools import partial

import _tools  # the converter itself: the `mnnconvert` wrapper around it reports usage
import MNN
from MNN import expr, nn

from bench.catalog import Array, Arrays
from bench.engines import Way
from bench.job import Job
from bench.oracle import Step

CPU_BACKEND = 0
ELEMENT_TYPES = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}

# By default the converter turns an LSTM or GRU into a loop, which a session cannot run and a module often gets wrong.
NATIVE_RNN = ("--useOriginRNNImpl",)
PREFER_SPEED = ("--optimizePrefer=2",)


def version() -> str:
    return str(MNN.version())


def _converted(job: Job, flags: Sequence[str]) -> str:
    """Converts once, which is in the child that checks the way, since the converter can crash too."""
    path = job.scratch / f"model{''.join(flags)}.mnn"
    if not path.exists():
        files = ["--modelFile", str(job.static_path), "--MNNModel", str(path)]
        _tools.mnnconvert(["mnnconvert", "--framework", "ONNX", *files, *flags])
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


def _variable(value: Array) -> expr.Var:
    variable = expr.placeholder(value.shape, expr.NCHW, ELEMENT_TYPES[value.dtype.name])
    variable.write(value)
    return variable


def module(job: Job, flags: Sequence[str], shape_mutable: bool = False) -> Step:
    """Feeds the state variables straight back."""
    pairs, output_names = job.entry.state, list(job.expected)
    forward = nn.load_module_from_file(
        _converted(job, flags),
        [*job.input_names, *pairs],
        [*output_names, *pairs.values()],
        runtime_manager=nn.create_runtime_manager((_settings(job),)),
        shape_mutable=shape_mutable,
    ).onForward
    inputs = {name: _variable(value) for name, value in job.new_inputs().items()}
    arguments = [*inputs.values(), *map(_variable, job.entry.initial_state().values())]
    input_count, output_count = len(inputs), len(output_names)
    outputs: Arrays = {}
    results: list[expr.Var] = []

    def step(feeds: Arrays) -> Arrays:
        nonlocal results  # they own the memory that `outputs` views
        for name, value in feeds.items():
            inputs[name].write(value)
        results = forward(arguments)
        arguments[input_count:] = results[output_count:]
        for position, name in enumerate(output_names):
            outputs[name] = results[position].read()
        return outputs

    return step


WAYS: dict[str, Way] = {
    "module": partial(module, flags=PREFER_SPEED),
    "module, mutable shapes": partial(module, flags=PREFER_SPEED, shape_mutable=True),
    "module, native RNN": partial(module, flags=NATIVE_RNN),
    "session": partial(session, flags=PREFER_SPEED),
    "session, native RNN": partial(session, flags=NATIVE_RNN),
}
