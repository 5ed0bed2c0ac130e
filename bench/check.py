"""Checks one way of calling an engine against the oracle, in a child process, since a peer may crash or hang."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

from bench import engines
from bench.catalog import relative_error
from bench.job import Job
from bench.oracle import run_joined

TOLERANCE = 1e-4
TIME_LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    error: float | None = None  # of the worst output, if the engine got that far
    failure: str | None = None


def check(job: Job, engine: str, way: str) -> Verdict:
    # A fresh child each time: a way that corrupts memory must not take the next one down.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        try:
            return child.submit(_check_here, job, engine, way).result()
        except BrokenProcessPool:
            return Verdict(failure="crashed or hung")


def _check_here(job: Job, engine: str, way: str) -> Verdict:
    signal.alarm(TIME_LIMIT_SECONDS)  # unhandled, so it ends the process even inside native code
    with Path(os.devnull).open("w") as null:
        for descriptor in 1, 2:
            os.dup2(null.fileno(), descriptor)
    try:
        actual = run_joined(engines.load(engine).WAYS[way](job), job.calls)
        error, output = max((relative_error(actual[name], expected), name) for name, expected in job.expected.items())
    except Exception as refusal:  # each engine raises types of its own
        last_line = (str(refusal).strip() or repr(refusal)).splitlines()[-1]  # OpenVINO's reason follows a trace
        return Verdict(failure=f"failed: {last_line.lstrip('- ')}")
    return Verdict(error, f"wrong: relative error {error:.1e} in {output}" if error > TOLERANCE else None)
