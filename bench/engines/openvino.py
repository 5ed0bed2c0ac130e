"""OpenVINO, keeping the state itself. Swapping or copying state tensors instead was never quicker."""

from functools import partial

import openvino
from openvino._offline_transformations import apply_make_stateful_transformation
from openvino._pyopenvino import InferRequest

from bench.catalog import Arrays
from bench.engines import Way
from bench.job import Job
from bench.oracle import Step


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def shared_tensors(job: Job, snippets: str) -> Step:
    core = openvino.Core()
    model = core.read_model(job.static_path)
    if job.entry.state:
        apply_make_stateful_transformation(model, job.entry.state)
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 where the CPU has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_CPU_PINNING": False,  # the calling thread serves the other engines too
        "SNIPPETS_MODE": snippets,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    inputs = {name: request.get_tensor(name).data for name in job.input_names}
    outputs = {name: request.get_tensor(name).data for name in job.expected}
    # The native method, without the Python wrapper that spends 2 us sorting out arguments.
    infer = partial(InferRequest.infer, request, {}, True, False)  # no new inputs, share outputs, no strings

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        infer()
        return outputs

    return step


# Snippets are its generated code for fused operators: a gain of 25% on some models and a loss of 5% on others.
WAYS: dict[str, Way] = {
    "snippets": partial(shared_tensors, snippets="ENABLE"),
    "no snippets": partial(shared_tensors, snippets="DISABLE"),
}
