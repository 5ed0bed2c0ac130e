"""OpenVINO, keeping the state itself. For one stream, swapping or copying state tensors was never quicker."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import openvino
from openvino._offline_transformations import apply_make_stateful_transformation
from openvino._pyopenvino import InferRequest

from bench.catalog import Array, Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, LoadWay, StreamsWay, Way
from bench.engines.turns import in_turn, through_buffers, with_alternating_states
from bench.job import Job
from bench.oracle import Step


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def _settings(job: Job, snippets: str = "ENABLE") -> dict[str, object]:
    return {
        "INFERENCE_PRECISION_HINT": "bf16"
        if job.precision == "bf16"
        else "f32",  # the default is bf16 where the CPU has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "KV_CACHE_PRECISION": "f32",  # the default is 8 bits
        "ENABLE_CPU_PINNING": False,  # the calling thread serves the other engines too
        "SNIPPETS_MODE": snippets,
    }


def _compiled(job: Job, model: openvino.Model, snippets: str) -> openvino.CompiledModel:
    return openvino.Core().compile_model(model, "CPU", _settings(job, snippets))


def _infer(request: InferRequest) -> Callable[[], object]:
    """The native method, without the Python wrapper that spends 2 us sorting out arguments."""
    return partial(InferRequest.infer, request, {}, True, False)  # no new inputs, share outputs, no strings


def _static_model(core: openvino.Core, job: Job, keeps_state: bool = True) -> openvino.Model:
    model = core.read_model(job.static_path)
    if keeps_state and job.entry.state:
        apply_make_stateful_transformation(model, job.entry.state)
    return model


def _static(job: Job, snippets: str, keeps_state: bool) -> openvino.CompiledModel:
    return _compiled(job, _static_model(openvino.Core(), job, keeps_state), snippets)


def shared_tensors(job: Job, snippets: str) -> Step:
    return _stepping(job, _static(job, snippets, keeps_state=True))


def _stepping(job: Job, compiled: openvino.CompiledModel) -> Step:
    request = compiled.create_infer_request()
    inputs = {name: request.get_tensor(name).data for name in job.input_names}
    for name, joined in job.expected.items():
        request.get_tensor(name).shape = joined.shape[1:]  # one that depends on the data has no memory until then
    outputs = {name: request.get_tensor(name).data for name in job.expected}
    infer = _infer(request)

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        infer()
        return outputs

    return step


def from_ir(job: Job, snippets: str) -> Step:
    """Maps the weights from an IR, which the child that checks the way writes."""
    path = job.scratch / "static.xml"
    if not path.exists():
        openvino.save_model(openvino.Core().read_model(job.static_path), path, compress_to_fp16=False)
    return shared_tensors(replace(job, static_path=path), snippets)


def _started_core() -> openvino.Core:
    """Loading its CPU plug-in is left out, like the import of any engine."""
    core = openvino.Core()
    core.get_versions("CPU")
    return core


def from_cache(job: Job) -> Callable[[], Step]:
    core, path = _started_core(), job.scratch / "cached.xml"
    if not path.exists():
        openvino.save_model(_static_model(core, job), path, compress_to_fp16=False)
    core.set_property({"CACHE_DIR": str(job.scratch / "cache")})
    return lambda: _stepping(job, core.compile_model(path, "CPU", _settings(job)))


def from_onnx(job: Job) -> Callable[[], Step]:
    core = _started_core()
    return lambda: _stepping(job, core.compile_model(_static_model(core, job), "CPU", _settings(job)))


def _infer_on(compiled: openvino.CompiledModel, arrays: Arrays) -> Callable[[], object]:
    """The call of a new request that reads and writes those arrays where they lie. The caller keeps them alive."""
    request = compiled.create_infer_request()
    for name, array in arrays.items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    return _infer(request)


def request_per_stream(job: Job, count: int, snippets: str) -> Step:
    compiled = _static(job, snippets, keeps_state=True)
    return in_turn(job, count, lambda inputs, outputs: _infer_on(compiled, inputs | outputs))


def two_requests_per_stream(job: Job, count: int, snippets: str) -> Step:
    compiled = _static(job, snippets, keeps_state=False)

    def new_stream(inputs: Arrays, outputs: Arrays) -> Callable[[], object]:
        sides = with_alternating_states(job, inputs, outputs)
        turns = itertools.cycle([(_infer_on(compiled, read | written), sides) for read, written in sides])
        return lambda: next(turns)[0]()

    return in_turn(job, count, new_stream)


def states_copied(job: Job, count: int, snippets: str) -> Step:
    inputs, outputs = with_alternating_states(job, job.new_inputs(), job.new_outputs())[0]
    infer = _infer_on(_static(job, snippets, keeps_state=False), inputs | outputs)
    return through_buffers(job, count, inputs, outputs, infer)


def stateful_decoder(job: Job, snippets: str) -> Decoder:
    model, pairs = openvino.Core().read_model(job.path), job.entry.state
    # A state starts with its open axes empty, so all but the one that grows must be fixed.
    model.reshape({name: [size or -1 for size in job.entry.shapes[name]] for name in pairs})
    apply_make_stateful_transformation(model, pairs)
    request = _compiled(job, model, snippets).create_infer_request()
    infer = _infer(request)

    def advance(tokens: Array) -> Array:
        request.set_tensor("input_ids", openvino.Tensor(tokens))
        infer()
        logits: Array = request.get_tensor("logits").data
        return logits

    def start(context: Arrays) -> Advance:
        request.reset_state()
        for name, value in context.items():
            request.set_tensor(name, openvino.Tensor(value, shared_memory=True))
        return advance

    return start


def tensors_fed_back(job: Job, snippets: str) -> Decoder:
    """Two requests take turns, each reading the other's caches where they lie."""
    compiled = _compiled(job, openvino.Core().read_model(job.path), snippets)
    requests = [compiled.create_infer_request() for _ in range(2)]
    pairs = job.entry.state

    def advance(tokens: Array) -> Array:
        request, following = requests
        request.set_tensor("input_ids", openvino.Tensor(tokens))
        _infer(request)()
        for name, output in pairs.items():
            following.set_tensor(name, request.get_tensor(output))
        requests.reverse()
        logits: Array = request.get_tensor("logits").data
        return logits

    def start(context: Arrays) -> Advance:
        for request in requests:
            for name, value in context.items():
                request.set_tensor(name, openvino.Tensor(value, shared_memory=True))
        for name, value in job.entry.initial_state().items():
            requests[0].set_tensor(name, openvino.Tensor(value))
        return advance

    return start


# Snippets are its generated code for fused operators: a gain of 25% on some models and a loss of 5% on others.
WAYS: dict[str, Way] = {
    "snippets": partial(shared_tensors, snippets="ENABLE"),
    "no snippets": partial(shared_tensors, snippets="DISABLE"),
}
LEAN_WAYS: dict[str, Way] = {
    "IR, snippets": partial(from_ir, snippets="ENABLE"),
    "IR, no snippets": partial(from_ir, snippets="DISABLE"),
}
LOAD_WAYS: dict[str, LoadWay] = {"cache": from_cache}
ONNX_WAYS: dict[str, LoadWay] = {"static shapes": from_onnx}
DECODER_WAYS: dict[str, DecoderWay] = {
    "stateful, snippets": partial(stateful_decoder, snippets="ENABLE"),
    "stateful, no snippets": partial(stateful_decoder, snippets="DISABLE"),
    "tensors fed back, snippets": partial(tensors_fed_back, snippets="ENABLE"),
    "tensors fed back, no snippets": partial(tensors_fed_back, snippets="DISABLE"),
}
STREAMS_WAYS: dict[str, StreamsWay] = {
    f"{label}, {form}": partial(way, snippets=snippets)
    for label, way in {
        "request per stream": request_per_stream,
        "two requests per stream": two_requests_per_stream,
        "states copied": states_copied,
    }.items()
    for form, snippets in {"snippets": "ENABLE", "no snippets": "DISABLE"}.items()
}
