"""What Legato costs between steps: the memory of a stream, and the CPU time of an idle program."""

import ctypes
import gc
import sys
import time

import legato

from bench.engines.legato import compiled, run_streams
from bench.job import Job

STREAMS_PER_CALL = 64
MOST_STREAMS = 4096
MOST_STATE_BYTES = 256 * 2**20
IDLE_STREAMS = 1024


class _Mallinfo2(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def _heap_bytes() -> int:
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _Mallinfo2
    heap = mallinfo2()
    return int(heap.uordblks + heap.hblkhd)  # in use in the arenas, and in blocks that are mapped on their own


def state_bytes(job: Job) -> int:
    return sum(state.nbytes for state in job.entry.initial_state().values())


def bytes_beyond_state(job: Job) -> float:
    """Per stream that has taken a step."""
    program, feeds = compiled(job), job.new_inputs(STREAMS_PER_CALL)

    def stepped_streams() -> list[legato.Stream]:
        streams = [program.stream() for _ in range(STREAMS_PER_CALL)]
        program.run_streams(streams, feeds)
        return streams

    calls = max(1, min(MOST_STREAMS, MOST_STATE_BYTES // state_bytes(job)) // STREAMS_PER_CALL)
    first = stepped_streams()  # also makes the program's workspace, which is no stream's
    gc.collect()  # or a peer's garbage might be freed between the two readings
    before = _heap_bytes()
    kept = [stepped_streams() for _ in range(calls)]
    on_heap = (_heap_bytes() - before) / (len(kept) * STREAMS_PER_CALL)
    return on_heap + sys.getsizeof(first[0]) - state_bytes(job)  # Python keeps small objects outside that heap


def idle_cpu_seconds(job: Job) -> float:
    """Of the whole process, in the second after a large call. No peer may have started a thread yet."""
    step = run_streams(job, IDLE_STREAMS)
    step(job.new_inputs(IDLE_STREAMS))
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start
