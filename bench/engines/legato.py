"""Legato, through its ordinary Python calls."""

from functools import partial

import legato

from bench.catalog import Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, StreamsWay, Way
from bench.job import Job
from bench.oracle import Step


def version() -> str:
    return f"{legato.__version__} ({legato.cpu_targets()[0]})"


def compiled(job: Job) -> legato.Program:
    entry = job.entry
    return legato.compile(
        job.path, threads=job.threads, shapes=entry.shapes, constants=entry.constants, state=entry.state
    )


def run(job: Job) -> Step:
    program = compiled(job)
    step: Step = program.stream().run if job.entry.state else program.run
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
    return decoder_of(legato.compile(job.path, threads=job.threads, state=job.entry.state))


WAYS: dict[str, Way] = {"run": run}
DECODER_WAYS: dict[str, DecoderWay] = {"stateful": stateful_decoder}
STREAMS_WAYS: dict[str, StreamsWay] = {"run_streams": run_streams}
