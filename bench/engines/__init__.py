"""One module per engine. Each is imported only when asked for, so that the others need not be installed."""

import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, cast

from bench.catalog import Arrays, Entry
from bench.decoding import Decoder
from bench.job import Job
from bench.oracle import Step

PEERS = ("onnxruntime", "openvino", "mnn")
ENGINES = ("legato", *PEERS)

# Loads a job's model, and returns the call that steps a new stream of it.
Way = Callable[[Job], Step]
# Writes whatever file it starts from, and returns what loads that.
LoadWay = Callable[[Job], Callable[[], Step]]
DecoderWay = Callable[[Job], Decoder]
# Loads it for that many streams, and returns the call that steps them all. Axis 0 of every array is the stream.
StreamsWay = Callable[[Job, int], Step]


class Engine(Protocol):
    # No one way of calling a peer is the quickest on every model, or even right, so all are tried.
    WAYS: Mapping[str, Way]
    LEAN_WAYS: Mapping[str, Way]  # that may take less memory than those, and are not timed
    LOAD_WAYS: Mapping[str, LoadWay]
    ONNX_WAYS: Mapping[str, LoadWay]
    DECODER_WAYS: Mapping[str, DecoderWay]
    STREAMS_WAYS: Mapping[str, StreamsWay]

    def version(self) -> str: ...


@contextmanager
def silenced() -> Iterator[None]:
    """Drops what native code prints. MNN has no setting for that."""
    sys.stdout.flush()
    saved = os.dup(1)
    with Path(os.devnull).open("w") as null:
        os.dup2(null.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def load(name: str) -> Engine:
    with silenced():
        return cast(Engine, importlib.import_module(f"{__name__}.{name}"))


def _generating(generate: Callable[[Decoder, Arrays], Arrays], way: DecoderWay, job: Job) -> Step:
    return partial(generate, way(job))


def ways(name: str, entry: Entry, generate: Callable[[Decoder, Arrays], Arrays]) -> Mapping[str, Way]:
    """An engine's ways of calling a model. One call of a decoder is one `generate`."""
    engine = load(name)
    if entry.kind != "decoder":
        return engine.WAYS
    return {label: partial(_generating, generate, way) for label, way in engine.DECODER_WAYS.items()}
