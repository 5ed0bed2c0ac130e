"""Legato: a fast inference engine for streaming models."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Unpack

from . import _core
from ._builder import ModelBuilder
from ._core import (
    EmbeddedImage,
    Error,
    Model,
    Node,
    Plan,
    Port,
    Profiler,
    Program,
    Report,
    StepProfile,
    Stream,
    available_threads,
    cpu_targets,
    device_options,
    devices,
    export_embedded,
    operators,
)
from ._options import Format, Options, to_core

__all__ = [
    "EmbeddedImage",
    "Error",
    "Format",
    "Model",
    "ModelBuilder",
    "Node",
    "Options",
    "Plan",
    "Port",
    "Profiler",
    "Program",
    "Report",
    "StepProfile",
    "Stream",
    "available_threads",
    "compile",
    "cpu_targets",
    "device_options",
    "devices",
    "export_embedded",
    "load",
    "load_program",
    "operators",
    "quantize",
    "unsupported_nodes",
]
__version__ = _core.version

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


def __getattr__(name: str) -> ModuleType:
    """Import the modules for other interfaces on first use. `backend` needs the package `onnx`."""
    if name not in ("backend", "onnxruntime"):
        raise AttributeError(f"module 'legato' has no attribute {name!r}")
    return importlib.import_module(f"legato.{name}")


def load(source: Source, weights: Source | None = None) -> Model:
    """Read ONNX or OpenVINO IR from a path or from its bytes. IR may also be given as XML text.

    `weights` is an IR's .bin file, in the same way. By default it lies beside the .xml file.
    """
    if isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith("<"):
        source = source.encode()
    if isinstance(source, str | os.PathLike) and isinstance(weights, str | os.PathLike | None):
        return _core.load_file(source, weights)
    if isinstance(source, bytes | bytearray | memoryview) and isinstance(
        weights, bytes | bytearray | memoryview | None
    ):
        return _core.load_bytes(bytes(source), bytes(weights or b""))
    given = " and ".join(type(part).__name__ for part in (source, weights) if part is not None)
    raise Error(f"a model is loaded from a path or from bytes, not from {given}")


def compile(model: Model | Source, device: str = "cpu", **options: Unpack[Options]) -> Program:
    """Compile a model, or whatever `load` takes, for a device. `Options` describes the options."""
    return _core.compile_model(model if isinstance(model, Model) else load(model), to_core(device, **options))


def _show_progress(done: int, total: int) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\rtrial {done} of {total}\033[K", end="\n" if done == total else "", file=sys.stderr)


def quantize(
    model: Model | Source,
    *,
    max_error: float = 1e-2,
    progress: Callable[[int, int], None] = _show_progress,
    **options: Unpack[Options],
) -> Program:
    """Compile a model with each layer as narrow as the budget allows on `samples`. `Program.report` says how it went.

    The budget is for the relative L2 error of each output. `progress` hears of the trials done and of all.
    """
    source = model if isinstance(model, Model) else load(model)
    return _core.quantize(source, to_core("cpu", **options), max_error, progress)


def load_program(
    source: Source,
    device: str | None = None,
    *,
    threads: int | None = None,
    device_options: Mapping[str, object] | None = None,
) -> Program:
    """Open what `Program.save` wrote, or the bytes of it. The options change those that it was compiled with."""
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise Error(f"a program is loaded from a path or from bytes, not from {type(source).__name__}")
    chosen = {name: str(value) for name, value in device_options.items()} if device_options else {}
    return _core.load_program(
        source if isinstance(source, str | os.PathLike) else bytes(source), device, threads, chosen
    )


def unsupported_nodes(model: Model | Source, device: str = "cpu", **options: Unpack[Options]) -> dict[str, str]:
    """The nodes that a device cannot run, each with the reason. It takes what `compile` takes."""
    return _core.unsupported_nodes(model if isinstance(model, Model) else load(model), to_core(device, **options))
