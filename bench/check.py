"""Checks one way of calling an engine against the oracle, in a child process, since a peer may crash or hang."""

import multiprocessing
import os
import signal
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import engines
from bench.catalog import SMALL_KINDS, Array, relative_error
from bench.decoding import generate_with_logits
from bench.job import Job
from bench.oracle import run_joined

SMALL_TOLERANCE = 1e-4
LARGE_TOLERANCE = 1e-3
TIME_LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    error: float | None = None  # of the worst output, if the engine got that far
    failure: str | None = None


def compare(actual: Mapping[str, Array], expected: Mapping[str, Array], tolerance: float) -> Verdict:
    for name, exact in expected.items():
        if actual[name].shape != exact.shape:
            return Verdict(failure=f"wrong: {name} has shape {actual[name].shape}, not {exact.shape}")
        if np.issubdtype(exact.dtype, np.integer) and (differing := np.count_nonzero(actual[name] != exact)):
            return Verdict(failure=f"wrong: {differing} of {exact.size} values differ in {name}")
    error, output = max((relative_error(actual[name], exact), name) for name, exact in expected.items())
    return Verdict(error, f"wrong: relative error {error:.1e} in {output}" if error > tolerance else None)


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
        step = engines.ways(engine, job.entry, generate_with_logits)[way](job)
        tolerance = SMALL_TOLERANCE if job.entry.kind in SMALL_KINDS else LARGE_TOLERANCE
        return compare(run_joined(step, job.calls), job.expected, tolerance)
    except Exception as refusal:  # each engine raises types of its own
        last_line = (str(refusal).strip() or repr(refusal)).splitlines()[-1]  # OpenVINO's reason follows a trace
        return Verdict(failure=f"failed: {last_line.lstrip('- ')}")
