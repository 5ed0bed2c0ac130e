"""The part of ONNX Runtime's Python interface that packages call. After `install()`, `import onnxruntime` gives it.

Settings that only tune ONNX Runtime are taken and have no effect.
"""

import enum
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import legato

__version__ = "1.32.0"  # Of the interface, which packages compare before they use newer parts of it.

_CPU = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}

Provider = str | tuple[str, Mapping[str, object]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Open axes cost no speed."""


@dataclass
class RunOptions:
    terminate: bool = False
    log_severity_level: int = -1

    def add_run_config_entry(self, key: str, value: str) -> None:
        """None applies."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


def _node_arg(port: legato.Port) -> NodeArg:
    return NodeArg(port.name, f"tensor({_TYPE_NAMES.get(port.dtype, port.dtype)})", list(port.shape or ()))


def _check_providers(providers: Sequence[Provider] | None) -> None:
    names = [provider if isinstance(provider, str) else provider[0] for provider in providers or [_CPU]]
    missing = ", ".join(name for name in names if name != _CPU)
    if _CPU not in names:
        raise legato.Error(f"there is no {missing}; the only provider is {_CPU}")
    if missing:
        warnings.warn(f"there is no {missing}, so the model runs on {_CPU}", stacklevel=3)


class InferenceSession:
    """Any threads may share one."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **_: object,
    ) -> None:
        _check_providers(providers)
        self._options = sess_options or SessionOptions()
        self._model = legato.load(path_or_bytes)
        self._inputs = [_node_arg(port) for port in self._model.inputs]
        self._outputs = [_node_arg(port) for port in self._model.outputs]
        # A file need not give an input's rank, and a program has just one.
        self._unranked = [port.name for port in self._model.inputs if port.shape is None]
        self._scalars = [port.name for port in self._model.inputs if port.shape is not None and not port.shape]
        self._programs: dict[tuple[int, ...], legato.Program] = {}
        if not self._unranked:
            self._program_for({})

    def _program_for(self, feeds: Mapping[str, ArrayLike]) -> legato.Program:
        ranks = tuple(np.ndim(feeds.get(name, ())) for name in self._unranked)
        if ranks not in self._programs:
            shapes = {name: [None] * rank for name, rank in zip(self._unranked, ranks, strict=True)}
            threads = max(self._options.intra_op_num_threads, 0)
            self._programs[ranks] = legato.compile(self._model, threads=threads, shapes=shapes)
        return self._programs[ranks]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        if run_options and run_options.terminate:
            raise legato.Error("the run options' terminate flag is set")
        program = self._program_for(input_feed) if self._unranked else self._programs[()]
        for name in self._scalars:  # ONNX Runtime also takes those with axes of 1.
            if isinstance(value := input_feed.get(name), np.ndarray) and value.ndim and value.size == 1:
                input_feed = {**input_feed, name: value.reshape(())}
            elif isinstance(value, list) and len(value) == 1:
                input_feed = {**input_feed, name: value[0]}
        results = program.run(input_feed)
        try:
            return [results[name] for name in output_names or [output.name for output in self._outputs]]
        except KeyError as name:
            raise legato.Error(f"there is no output {name}; the outputs are {', '.join(map(repr, results))}") from None

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def end_profiling(self) -> str:
        """The name of the profile, which is empty, since none is written."""
        return ""

    def set_providers(self, providers: Sequence[Provider] | None = None, provider_options: object = None) -> None:
        _check_providers(providers)


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def _without_effect(*_: object) -> None:
    """Legato has no telemetry and no log."""


disable_telemetry_events = enable_telemetry_events = _without_effect
set_default_logger_severity = set_default_logger_verbosity = _without_effect


def install() -> None:
    """Make `import onnxruntime` give this module from now on. Modules that have imported the real one keep it."""
    sys.modules["onnxruntime"] = sys.modules[__name__]
