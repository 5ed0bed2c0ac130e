"""Legato, through its ordinary Python calls."""

import legato

from bench.catalog import Arrays
from bench.decoding import Advance, Decoder
from bench.engines import DecoderWay, Way
from bench.job import Job
from bench.oracle import Step


def version() -> str:
    return f"{legato.__version__} ({legato.cpu_targets()[0]})"


def run(job: Job) -> Step:
    entry = job.entry
    program = legato.compile(
        job.path, threads=job.threads, shapes=entry.shapes, constants=entry.constants, state=entry.state
    )
    step: Step = program.stream().run if entry.state else program.run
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
