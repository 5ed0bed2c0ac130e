"""What the peers share for stepping many streams, which they can only do one call after another."""

from collections.abc import Callable

from bench.catalog import Arrays
from bench.job import Job
from bench.oracle import Step

# From the arrays that hold a new stream's inputs and outputs, to the call that steps it.
NewStream = Callable[[Arrays, Arrays], Callable[[], object]]


def with_alternating_states(job: Job, inputs: Arrays, outputs: Arrays) -> list[tuple[Arrays, Arrays]]:
    """What even calls read and write, and what odd ones do. Two sets of states swap roles, so none is copied."""
    states = job.entry.initial_state(), job.entry.initial_state()
    return [
        (inputs | old, outputs | {output: new[name] for name, output in job.entry.state.items()})
        for old, new in (states, states[::-1])
    ]


def _row(arrays: Arrays, index: int) -> Arrays:
    return {name: array[index] for name, array in arrays.items()}


def in_turn(job: Job, count: int, new_stream: NewStream) -> Step:
    """Each stream works on its own rows of arrays that are made once."""
    inputs, outputs = job.new_inputs(count), job.new_outputs(count)
    streams = [new_stream(_row(inputs, index), _row(outputs, index)) for index in range(count)]

    def step(feeds: Arrays) -> Arrays:
        for name, value in feeds.items():
            inputs[name][...] = value
        for advance in streams:
            advance()
        return outputs

    return step


def through_buffers(job: Job, count: int, read: Arrays, written: Arrays, run: Callable[[], object]) -> Step:
    """Copies each stream into and out of the one set of arrays, states included, that `run` works on."""

    def new_stream(inputs: Arrays, outputs: Arrays) -> Callable[[], None]:
        states = job.entry.initial_state()
        updated = {output: states[name] for name, output in job.entry.state.items()}
        before = [(read[name], own) for name, own in (inputs | states).items()]
        after = [(own, written[name]) for name, own in (outputs | updated).items()]

        def advance() -> None:
            for target, source in before:
                target[...] = source
            run()
            for target, source in after:
                target[...] = source

        return advance

    return in_turn(job, count, new_stream)
