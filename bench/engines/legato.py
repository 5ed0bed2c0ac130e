"""Legato, through its ordinary Python calls."""

import importlib.metadata

import legato

from bench.engines import Way
from bench.job import Job
from bench.oracle import Step


def version() -> str:
    return f"{importlib.metadata.version('legato')} ({legato.cpu_targets()[0]})"


def run(job: Job) -> Step:
    entry = job.entry
    program = legato.compile(
        job.path, threads=job.threads, shapes=entry.shapes, constants=entry.constants, state=entry.state
    )
    step: Step = program.stream().run if entry.state else program.run
    return step


WAYS: dict[str, Way] = {"run": run}
