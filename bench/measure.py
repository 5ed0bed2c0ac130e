"""Checks and times one model on every engine."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from bench import engines
from bench.catalog import Arrays, Entry
from bench.check import Trial, check
from bench.decoding import GENERATED_TOKENS, generate, generate_with_logits
from bench.job import Job
from bench.oracle import Step
from bench.timing import Reading, Runner, best_microseconds

EngineAndWay = tuple[str, str]
Timer = Callable[[Mapping[EngineAndWay, Runner]], Mapping[EngineAndWay, Reading]]


@dataclass(frozen=True)
class Contender:
    """One way of calling an engine, which is timed if it passes its trial."""

    trial: Trial
    load: Callable[[], Step]
    calls: list[Arrays]
    parts: int = 1  # the tokens, streams or chunks that share a call's time

    @classmethod
    def timed_as_checked(cls, trial: Trial, parts: int) -> Self:
        return cls(trial, trial.load, trial.calls, parts)


Contenders = dict[EngineAndWay, Contender]


@dataclass(frozen=True)
class Timing:
    microseconds: float  # per call, or per part of one
    latencies: dict[str, float]
    way: str
    relative_error: float | None


@dataclass(frozen=True)
class Result:
    model: str
    kind: str
    timings: dict[str, Timing]  # by engine
    failures: dict[str, str]  # for the engines that have no timing, why
    figures: dict[str, float] = field(default_factory=dict)  # whatever else a benchmark measures

    @property
    def fastest_peer(self) -> str | None:
        peers = [engine for engine in self.timings if engine in engines.PEERS]
        return min(peers, key=lambda peer: self.timings[peer].microseconds, default=None)

    def ratio(self, engine: str | None, other: str) -> float | None:
        """One engine's time over another's."""
        if engine is None or engine not in self.timings or other not in self.timings:
            return None
        return self.timings[engine].microseconds / self.timings[other].microseconds

    @property
    def speedup(self) -> float | None:
        return self.ratio(self.fastest_peer, "legato")


def one_stream_contenders(job: Job, engine_names: Sequence[str], parts: int = 1, title: str = "legato") -> Contenders:
    """Legato's go by `title`, so that it can enter more than once."""
    entry, contenders = job.entry, {}
    for engine in engine_names:
        checked = engines.ways(engine, entry, generate_with_logits)
        for label, way in engines.ways(engine, entry, generate).items():
            trial = Trial(partial(checked[label], job), job.calls, job.expected, entry.kind)
            contenders[title if engine == "legato" else engine, label] = Contender(
                trial, partial(way, job), job.calls, GENERATED_TOKENS if entry.kind == "decoder" else parts
            )
    return contenders


def measure(entry: Entry, contenders: Contenders, time_heat: Timer, time_final: Timer) -> Result:
    verdicts = {key: check(contender.trial) for key, contender in contenders.items()}
    runners = {
        key: Runner(contender.load(), contender.calls, contender.parts)
        for key, contender in contenders.items()
        if verdicts[key].failure is None
    }

    # A heat picks each engine's way. The final is timed afresh, so that having more ways brings no more luck.
    heat = time_heat(runners)
    finalists: dict[str, str] = {}
    for engine, way in sorted(heat, key=lambda key: heat[key].microseconds):
        finalists.setdefault(engine, way)
    final = time_final({key: runners[key] for key in finalists.items()})

    timings = {
        engine: Timing(reading.microseconds, reading.latencies, way, verdicts[engine, way].error)
        for (engine, way), reading in final.items()
    }
    failures: dict[str, str] = {}
    nearest_first = sorted(verdicts.items(), key=lambda item: item[1].error or math.inf)
    for (engine, _), verdict in nearest_first:
        if verdict.failure and engine not in timings:
            failures.setdefault(engine, verdict.failure)
    return Result(entry.name, entry.kind, timings, failures)


def measure_in_bursts(entry: Entry, contenders: Contenders, seconds: float) -> Result:
    heat, final = partial(best_microseconds, seconds=seconds / 2), partial(best_microseconds, seconds=seconds)
    return measure(entry, contenders, heat, final)


def mean_speedups(results: Iterable[Result]) -> dict[str, tuple[float, int]]:
    """For each kind of model, the geometric mean of the speedups and how many went into it."""
    by_kind: dict[str, list[float]] = {}
    for result in results:
        if result.speedup is not None:
            by_kind.setdefault(result.kind, []).append(result.speedup)
    return {kind: (statistics.geometric_mean(speedups), len(speedups)) for kind, speedups in by_kind.items()}
