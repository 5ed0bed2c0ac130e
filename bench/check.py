"""Checks one way of calling an engine against the oracle, in a child process, since a peer may crash or hang."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from bench import engines
from bench.catalog import SMALL_KINDS, Array, Arrays, relative_error
from bench.oracle import Step, run_joined

Answer = TypeVar("Answer")

CRASHED = "crashed or hung"
SMALL_TOLERANCE = 1e-4
LARGE_TOLERANCE = 1e-3
TIME_LIMIT_SECONDS = 120
# Importing these takes longer than most checks. One that is not installed is passed over.
PRELOADED = [__name__, *(f"{engines.__name__}.{name}" for name in engines.ENGINES)]


@dataclass(frozen=True)
class Trial:
    load: Callable[[], Step]  # goes to the child, so it must pickle
    calls: list[Arrays]
    expected: Arrays  # joined over `calls`
    kind: str  # of the model, which sets the tolerance
    tolerance: float | None = None  # in place of that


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


def in_child(work: Callable[[], Answer], start_method: str = "forkserver") -> Answer | None:
    """None if it crashes or hangs. A fresh child each time: a way that corrupts memory must not take the next down."""
    context = multiprocessing.get_context(start_method)
    context.set_forkserver_preload(PRELOADED)
    with ProcessPoolExecutor(1, context, _quieten_and_limit) as child:
        try:
            return child.submit(work).result()
        except BrokenProcessPool:
            return None


def check(trial: Trial) -> Verdict:
    return in_child(partial(_check_here, trial)) or Verdict(failure=CRASHED)


def _quieten_and_limit() -> None:
    signal.alarm(TIME_LIMIT_SECONDS)  # unhandled, so it ends the process even inside native code
    with Path(os.devnull).open("w") as null:
        for descriptor in 1, 2:
            os.dup2(null.fileno(), descriptor)


def _check_here(trial: Trial) -> Verdict:
    try:
        tolerance = trial.tolerance or (SMALL_TOLERANCE if trial.kind in SMALL_KINDS else LARGE_TOLERANCE)
        return compare(run_joined(trial.load(), trial.calls), trial.expected, tolerance)
    except Exception as refusal:  # each engine raises types of its own
        last_line = (str(refusal).strip() or repr(refusal)).splitlines()[-1]  # OpenVINO's reason follows a trace
        return Verdict(failure=f"failed: {last_line.lstrip('- ')}")
