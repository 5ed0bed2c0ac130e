"""Checks and times one model on every engine."""

import math
import statistics
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import engines
from bench.catalog import Entry
from bench.check import check
from bench.decoding import GENERATED_TOKENS, generate
from bench.job import prepare
from bench.timing import best_microseconds


@dataclass(frozen=True)
class Timing:
    microseconds: float  # per call, or per token of a decoder
    way: str
    relative_error: float | None


@dataclass(frozen=True)
class Result:
    model: str
    kind: str
    timings: dict[str, Timing]  # by engine
    failures: dict[str, str]  # for the engines that have no timing, why

    @property
    def speedup(self) -> float | None:
        """The fastest peer's time over Legato's."""
        peers = [timing.microseconds for engine, timing in self.timings.items() if engine in engines.PEERS]
        return min(peers) / self.timings["legato"].microseconds if peers and "legato" in self.timings else None


def measure(entry: Entry, path: Path, engine_names: Sequence[str], threads: int, seconds: float) -> Result:
    with tempfile.TemporaryDirectory() as scratch, engines.silenced():
        job = prepare(entry, path, threads, Path(scratch))
        ways = {
            (engine, way): load
            for engine in engine_names
            for way, load in engines.ways(engine, entry, generate).items()
        }
        verdicts = {key: check(job, *key) for key in ways}
        steps = {key: load(job) for key, load in ways.items() if verdicts[key].failure is None}

        # A heat picks each engine's way. The final is timed afresh, so that having more ways brings no more luck.
        heat = best_microseconds(steps, job.calls, seconds / 2)
        finalists: dict[str, str] = {}
        for engine, way in sorted(heat, key=heat.__getitem__):
            finalists.setdefault(engine, way)
        final = best_microseconds({key: steps[key] for key in finalists.items()}, job.calls, seconds)

    parts = GENERATED_TOKENS if entry.kind == "decoder" else 1
    timings = {engine: Timing(time / parts, way, verdicts[engine, way].error) for (engine, way), time in final.items()}
    failures: dict[str, str] = {}
    nearest_first = sorted(verdicts.items(), key=lambda item: item[1].error or math.inf)
    for (engine, _), verdict in nearest_first:
        if verdict.failure and engine not in timings:
            failures.setdefault(engine, verdict.failure)
    return Result(entry.name, entry.kind, timings, failures)


def mean_speedups(results: Iterable[Result]) -> dict[str, tuple[float, int]]:
    """For each kind of model, the geometric mean of the speedups and how many went into it."""
    by_kind: dict[str, list[float]] = {}
    for result in results:
        if result.speedup is not None:
            by_kind.setdefault(result.kind, []).append(result.speedup)
    return {kind: (statistics.geometric_mean(speedups), len(speedups)) for kind, speedups in by_kind.items()}
