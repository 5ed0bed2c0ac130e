"""Live streams in a Ray actor, which carry on with the same output after its process dies.

The caller keeps a snapshot of each stream and the steps since, and repeats those on a new actor.
"""

from typing import Any

import legato
import ray
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Step = tuple[list[str], Arrays]

STEPS_BETWEEN_SNAPSHOTS = 32


class Worker:
    def __init__(self, program: legato.Program, snapshots: dict[str, bytes]) -> None:
        self.program = program
        self.streams = {name: program.stream(snapshot) for name, snapshot in snapshots.items()}

    def run(self, steps: list[Step]) -> Arrays:
        """Returns the outputs of the last step."""
        for names, inputs in steps:
            self.streams |= {name: self.program.stream() for name in names if name not in self.streams}
            outputs = self.program.run_streams([self.streams[name] for name in names], inputs)
        return outputs

    def snapshots(self, ended: set[str]) -> dict[str, bytes]:
        self.streams = {name: stream for name, stream in self.streams.items() if name not in ended}
        return {name: stream.snapshot() for name, stream in self.streams.items()}


class Shard:
    """Some of a service's streams, each with a name that is never used again. Make one for each core."""

    def __init__(self, program: legato.Program) -> None:
        self.program = ray.put(program)
        self.snapshots: dict[str, bytes] = {}
        self.since: list[Step] = []
        self.ended: set[str] = set()
        self.worker = self._new_worker()

    def _new_worker(self) -> Any:
        return ray.remote(Worker).remote(self.program, self.snapshots)

    def step(self, names: list[str], inputs: Arrays) -> Arrays:
        """Advances these streams, and starts those that are new. Axis 0 of every array is the stream."""
        step = list(names), {name: array.copy() for name, array in inputs.items()}
        try:
            return self._advance([step])
        except ray.exceptions.RayActorError:
            self.worker = self._new_worker()
            return self._advance([*self.since, step])

    def end(self, name: str) -> None:
        self.ended.add(name)

    def _advance(self, steps: list[Step]) -> Arrays:
        outputs: Arrays = ray.get(self.worker.run.remote(steps))
        if len(self.since) < STEPS_BETWEEN_SNAPSHOTS:
            self.since.append(steps[-1])
        else:
            self.snapshots = ray.get(self.worker.snapshots.remote(self.ended))
            self.since, self.ended = [], set()
        return outputs
