import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray

from ._states import States

class _GpuArray(Protocol):
    """With one of these among the inputs, the outputs are such objects too, whatever their declared type."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...

_Inputs: TypeAlias = Mapping[str, ArrayLike | _GpuArray] | Sequence[ArrayLike | _GpuArray]
_Outputs: TypeAlias = dict[str, NDArray[Any]]

version: str

class Error(RuntimeError):
    """Every failure. The message names the file, node or tensor, and the cause."""

class Port:
    """An input, output or state."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str:
        """NumPy's name for the element type."""
    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """An open axis is its name, or None. The whole is None if even the rank is unknown."""

    @property
    def time_axis(self) -> int | None:
        """Where it has one, in a program compiled with `time_axis`."""
    @property
    def scale(self) -> float | None:
        """In a fixed-point program: the integer steps that make 1."""

class Node:
    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def outputs(self) -> list[Port]:
        """One has no shape where that takes a call to tell, or the node cannot be read."""

    @property
    def bodies(self) -> dict[str, list[Node]]:
        """Of a loop or a branch."""

class Model:
    """A graph as its file describes it. It is immutable: each edit gives another, which shares the weights."""

    @property
    def metadata(self) -> dict[str, str]:
        """ONNX's `metadata_props`, or an IR's `rt_info`."""
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def operators(self) -> dict[str, int]:
        """How often each operator occurs, branches included."""
    def find_state(self) -> dict[str, str]:
        """The pairs that state="auto" would use."""

    @property
    def states(self) -> list[Port]:
        """Those that are part of the model. Each of its programs has them."""

    @property
    def nodes(self) -> list[Node]:
        """In running order."""

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        """Copies of the named constants, those of loops and branches included."""

    def with_weights(self, weights: Mapping[str, ArrayLike]) -> Model:
        """Each takes the place of one with the same name, type and shape."""

    def with_shapes(self, shapes: Mapping[str, Sequence[int | None]]) -> Model:
        """Other shapes for inputs or states, in which None is an open axis."""

    def with_outputs(self, tensors: Sequence[str]) -> Model:
        """Any of its tensors as the outputs. A node's name stands for its first."""

    def with_state(self, pairs: dict[str, str]) -> Model:
        """Makes each input a state that the output updates."""

class Stream:
    """One running instance of a program. One thread uses it at a time."""

    def run(self, inputs: _Inputs) -> _Outputs:
        """Advance by one step, and return fresh arrays in the model's output order."""
    def run_chunks(self, inputs: _Inputs) -> _Outputs:
        """Take consecutive steps in one call. Axis 0 of every array is the step."""

    def finish(self) -> _Outputs:
        """End the sequence: return what look-ahead held back, and the outputs that describe the end."""

    def snapshot(self) -> bytes:
        """Bytes from which `Program.stream` carries on exactly, in any process."""

    @property
    def program(self) -> Program: ...
    @property
    def state(self) -> States: ...
    @property
    def raw_state(self) -> States:
        """Like `state`, but a fixed-point program's are read as the int16 that it holds."""
    def reset(self, name: str | None = None) -> None:
        """Put one state, or all, back to what it starts as."""
    def _names(self) -> list[str]: ...
    def _read(self, name: str, is_raw: bool) -> NDArray[Any]: ...
    def _write(self, name: str, value: ArrayLike) -> None: ...

class StepProfile:
    """All the work that one kernel did for one node. What was fused counts under one of its nodes."""

    @property
    def node(self) -> str: ...
    @property
    def kernel(self) -> str: ...
    @property
    def seconds(self) -> float:
        """Summed over threads."""
    @property
    def multiply_adds(self) -> float: ...
    @property
    def bytes(self) -> float: ...
    @property
    def share_of_ceiling(self) -> float:
        """Its multiply-adds a second, over the most that a core's multiply-add units can do."""

class Profiler:
    """Records all calls on the `cpu` device in this process, until it is stopped or its `with` block ends."""

    def __init__(self) -> None: ...
    def __enter__(self) -> Profiler: ...
    def __exit__(self, *exception: object) -> None: ...
    def stop(self) -> None: ...
    @property
    def steps(self) -> list[StepProfile]: ...
    def trace(self) -> str:
        """JSON in the Trace Event Format, which Chrome and Perfetto show."""

class Plan:
    """A plan and its memory. Its lists refer to each other by position; `legato/plan_info.hpp` describes them."""

    class Buffer:
        @property
        def region(self) -> str: ...
        @property
        def offset(self) -> int: ...
        @property
        def bytes(self) -> int: ...
        @property
        def first_step(self) -> int: ...
        @property
        def last_step(self) -> int: ...

    class Step:
        @property
        def node(self) -> str: ...
        @property
        def kernel(self) -> str: ...
        @property
        def multiply_adds(self) -> int: ...
        @property
        def reads(self) -> list[int]: ...
        @property
        def writes(self) -> list[int]: ...

    class Value:
        @property
        def node(self) -> str: ...
        @property
        def operation(self) -> str: ...
        @property
        def dtype(self) -> str: ...
        @property
        def shape(self) -> list[int]: ...
        @property
        def inputs(self) -> list[int]: ...
        @property
        def buffers(self) -> list[int]: ...
        @property
        def strides(self) -> list[int]: ...
        @property
        def view_of(self) -> list[int]: ...

    @property
    def weight_bytes(self) -> int: ...
    @property
    def state_bytes(self) -> int: ...
    @property
    def scratch_bytes(self) -> int: ...
    @property
    def alive_bytes(self) -> int: ...
    @property
    def temporary_bytes(self) -> int: ...
    @property
    def buffers(self) -> list[Buffer]: ...
    @property
    def steps(self) -> list[Step]: ...
    @property
    def values(self) -> list[Value]: ...

class Report:
    """Errors are relative L2 errors of the worst output, against the program in f32."""

    class Layer:
        @property
        def name(self) -> str: ...
        @property
        def precision(self) -> str: ...
        @property
        def errors(self) -> dict[str, float]:
            """What it adds when it alone is narrowed, for each precision that would make it cheaper."""
        @property
        def saturations(self) -> int: ...

    @property
    def layers(self) -> list[Layer]: ...
    @property
    def error(self) -> float: ...
    @property
    def held_out_error(self) -> float | None: ...
    @property
    def drift(self) -> list[float]:
        """In consecutive parts of one stream of `drift_steps`, which repeats the samples that were held out."""
    @property
    def drift_steps(self) -> int: ...

class EmbeddedImage:
    @property
    def files(self) -> dict[str, str]: ...
    @property
    def flash_bytes(self) -> int: ...
    @property
    def state_bytes(self) -> int: ...
    @property
    def scratch_bytes(self) -> int: ...

class Program:
    """A model compiled for one device. It is immutable, and any threads may share it."""

    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def states(self) -> list[Port]: ...
    @property
    def device(self) -> str:
        """The device and what it runs on, such as "cpu (avx512)"."""
    @property
    def final_outputs(self) -> list[Port]:
        """What `Stream.finish` gives."""

    @property
    def saturations(self) -> dict[str, int]:
        """How many values each layer of a fixed-point program has saturated so far, if any."""
    @property
    def report(self) -> Report | None:
        """Of a program that `quantize` gave."""
    @property
    def delay(self) -> int:
        """With a time axis, the input frames that go in before every output has begun."""

    @property
    def metadata(self) -> dict[str, str]: ...
    def plan(self, inputs: _Inputs) -> Plan:
        """What a new stream's call with these inputs would do, and in which memory."""

    def save(self, path: str | os.PathLike[str], target: str | None = None) -> None:
        """Write a compiled file. It runs on any machine, and starts soonest on this kind or else on `target`."""

    def to_bytes(self, target: str | None = None) -> bytes: ...
    def stream(self, snapshot: bytes | bytearray | memoryview | None = None) -> Stream:
        """A new stream, or one that carries on from a snapshot."""

    def run(self, inputs: _Inputs) -> _Outputs:
        """Run a program that has no state."""
    def run_async(self, inputs: _Inputs) -> Future[_Outputs]:
        """Copy the inputs, and run on another thread. Many such requests at once take a core each."""
    def run_streams(self, streams: Iterable[Stream], inputs: _Inputs) -> dict[str, Any]:
        """Advance each stream by one step. Axis 0 of every array is the stream.

        With a time axis, each output is a list with an array for each stream.
        """

def devices() -> list[str]:
    """The devices that work on this machine."""

def operators() -> list[str]:
    """The ONNX operators that can be imported. Those outside the default domain have theirs in front."""

def available_threads() -> int:
    """The cores that the affinity mask and the control group's quota leave to this process."""

def cpu_targets() -> list[str]:
    """The instruction sets that the cpu device can use here, best first."""

def device_options(device: str) -> dict[str, str]:
    """The options that a device takes, each with what it does."""

class Builder:
    def __init__(self, opset: int, /) -> None: ...
    @staticmethod
    def operators() -> list[str]: ...
    def input(self, name: str, dtype: str, shape: list[int], /) -> Port: ...
    def constant(self, value: ArrayLike, name: str, /) -> Port: ...
    def node(
        self, type: str, inputs: list[Port], texts: dict[str, str], bodies: dict[str, Model], name: str, /
    ) -> list[Port]: ...
    def read_state(self, name: str, initial: Port, /) -> Port: ...
    def assign_state(self, name: str, value: Port, /) -> None: ...
    def model(self, outputs: list[Port], /) -> Model: ...

class FixedOptions: ...

class Options:
    def __init__(
        self,
        device: str,
        threads: int,
        precision: str,
        shapes: dict[str, Sequence[int | None]],
        constants: dict[str, ArrayLike],
        state: dict[str, str],
        auto_state: bool,
        time_axis: dict[str, int],
        device_options: dict[str, str],
        weights: str,
        /,
    ) -> None: ...
    @property
    def fixed(self) -> FixedOptions: ...
    def add_sample(self, sample: dict[str, ArrayLike], /) -> None: ...
    def add_format(
        self, name: str, dtype: str | None, layout: str, model_layout: str, mean: list[float], scale: list[float]
    ) -> None: ...

def load_file(path: str | os.PathLike[str], weights: str | os.PathLike[str] | None) -> Model: ...
def load_bytes(model: bytes, weights: bytes, /) -> Model: ...
def load_program(
    source: bytes | str | os.PathLike[str], device: str | None, threads: int | None, device_options: dict[str, str]
) -> Program: ...
def compile_model(model: Model, options: Options, /) -> Program: ...
def quantize(model: Model, options: Options, max_error: float, progress: Callable[[int, int], None], /) -> Program: ...
def export_embedded(program: Program, name: str = "model", shapes: Mapping[str, Sequence[int]] = ...) -> EmbeddedImage:
    """A fixed-point program as C sources. `shapes` are those of any inputs with open axes."""

def unsupported_nodes(model: Model, options: Options, /) -> dict[str, str]: ...
