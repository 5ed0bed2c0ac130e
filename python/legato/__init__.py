"""Legato: a fast inference engine for streaming models."""

import importlib
import os
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Literal

from numpy.typing import ArrayLike

from . import _core
from ._core import Error, Model, Port, Program, Stream, cpu_targets, devices, operators

__all__ = ["Error", "Model", "Port", "Program", "Stream", "compile", "cpu_targets", "devices", "load", "operators"]
__version__ = _core.version

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


def __getattr__(name: str) -> ModuleType:
    """Import `legato.backend` on first use, since it needs the package `onnx`."""
    if name != "backend":
        raise AttributeError(f"module 'legato' has no attribute {name!r}")
    return importlib.import_module("legato.backend")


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


def compile(
    model: Model | Source,
    device: str = "cpu",
    *,
    threads: int | None = None,
    precision: str = "f32",
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    state: Mapping[str, str] | Literal["auto"] | None = None,
    time_axis: Mapping[str, int] | None = None,
) -> Program:
    """Compile a model, or whatever `load` takes, for a device.

    `threads` is the most that one call may use. `shapes` fixes open axes; None leaves one open.
    `constants` fixes inputs. `state` maps each input that is a state to the output that updates it.
    `time_axis` makes a model for whole sequences take chunks of any length, along these axes of these inputs.
    """
    if isinstance(state, str) and state != "auto":
        raise Error(f"state must be 'auto' or a mapping from inputs to outputs, not {state!r}")
    if time_axis is not None and not isinstance(time_axis, Mapping):
        raise Error(f"time_axis must map inputs to axes, as in {{'input': 2}}, not be {time_axis!r}")
    return _core.compile_model(
        model if isinstance(model, Model) else load(model),
        device,
        threads or 0,
        precision,
        {name: [-1 if size is None else size for size in shape] for name, shape in (shapes or {}).items()},
        dict(constants or {}),
        {} if isinstance(state, str) else dict(state or {}),
        isinstance(state, str),
        dict(time_axis or {}),
    )
