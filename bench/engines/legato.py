"""Legato, through its ordinary Python calls."""

import os
from collections.abc import Callable
from functools import partial
from typing import Unpack

import legato

from bench.catalog import Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, LoadWay, StreamsWay, Way
from bench.job import Job
from bench.oracle import Step


def version() -> str:
    return f"{legato.__version__} ({os.environ.get('LEGATO_CPU_TARGET') or legato.cpu_targets()[0]})"


def compiled_with(job: Job, **options: Unpack[legato.Options]) -> legato.Program:
    options |= {"threads": job.threads, "state": job.entry.state, "device_options": {"algorithms": job.algorithms}}
    options |= {"precision": job.precision, "weights": job.weights}
    return legato.compile(job.path, **options)


def compiled(job: Job) -> legato.Program:
    return compiled_with(job, shapes=job.entry.shapes, constants=job.entry.constants)


def run(job: Job) -> Step:
    program = compiled(job)
    step: Step = program.stream().run if job.entry.state else program.run
    return step


def from_file(job: Job) -> Callable[[], Step]:
    path = job.scratch / "model.legato"
    if not path.exists():
        compiled(job).save(path)
    return lambda: legato.load_program(path).stream().run


def from_onnx(job: Job) -> Callable[[], Step]:
    return partial(run, job)


def profile(job: Job) -> list[legato.StepProfile]:
    """Of a call that is not the first."""
    step = run(job)
    step(job.calls[0])
    with legato.Profiler() as profiler:
        step(job.calls[0])
    return profiler.steps


def run_async(job: Job, count: int) -> Step:
    """Makes the same request that many times at once, and waits for all."""
    program = compiled(job)

    def step(feeds: Arrays) -> Arrays:
        requests = [program.run_async(feeds) for _ in range(count)]
        return [request.result() for request in requests][-1]

    return step


def run_streams(job: Job, count: int) -> Step:
    program = compiled(job)
    return partial(program.run_streams, [program.stream() for _ in range(count)])


def run_chunks(job: Job) -> Step:
    step: Step = compiled(job).stream().run_chunks
    return step


def decoder_of(program: legato.Program) -> Decoder:
    stream = program.stream()

    def start(context: Arrays) -> Advance:
        stream.reset()
        return lambda tokens: stream.run(context | {"input_ids": tokens})["logits"]

    return start


def stateful_decoder(job: Job) -> Decoder:
    return decoder_of(compiled_with(job))


WAYS: dict[str, Way] = {"run": run}
LEAN_WAYS: dict[str, Way] = {}
LOAD_WAYS: dict[str, LoadWay] = {"compiled file": from_file}
ONNX_WAYS: dict[str, LoadWay] = {"compile": from_onnx}
DECODER_WAYS: dict[str, DecoderWay] = {"stateful": stateful_decoder}
STREAMS_WAYS: dict[str, StreamsWay] = {"run_streams": run_streams}
