from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _core


def dtype_name(dtype: DTypeLike) -> str:
    return dtype if isinstance(dtype, str) else np.dtype(dtype).name


@dataclass(frozen=True)
class Format:
    """How the caller holds an input or output, where that differs from the model.

    A layout has a letter for each axis, such as "NHWC". The model's is NC, NCW, NCHW or NCDHW unless it is given.
    The model gets (input - mean) / scale, each of which is one number or one for each channel.
    """

    dtype: DTypeLike | None = None
    layout: str = ""
    model_layout: str = ""
    mean: ArrayLike = ()
    scale: ArrayLike = ()


class Options(TypedDict, total=False):
    threads: int | None
    """The most that one call may use."""
    precision: str
    """By default "f32"; "bf16", "int16" or "int8" on the cpu device; or "fixed"."""
    weights: Literal["f32", "f16"]
    """With "f16", the weights of layers are rounded to that, unless they are out of its range. Sums stay in f32."""
    shapes: Mapping[str, Sequence[int | None]] | None
    """Fixes open axes; None leaves one open."""
    constants: Mapping[str, ArrayLike] | None
    """Fixes inputs."""
    state: Mapping[str, str] | Literal["auto"] | None
    """Maps each input that is a state to the output that updates it."""
    time_axis: Mapping[str, int] | None
    """Makes a model for whole sequences take chunks of any length, along these axes of these inputs."""
    formats: Mapping[str, Format] | None
    """By the name of an input or output."""
    device_options: Mapping[str, object] | None
    samples: Iterable[Mapping[str, ArrayLike]] | None
    """The inputs of consecutive calls of one stream, for quantizing and for fixed point."""
    input_scales: Mapping[str, float]
    """For fixed point, like the rest: the steps that make 1."""
    state_ranges: Mapping[str, float]
    """The largest magnitude that each must hold."""
    weight_bits: Literal[16, 8]
    table_error: float
    """Of an activation's table, as a share of the function's range."""
    table_segments: int


def to_core(device: str, **options: Unpack[Options]) -> _core.Options:
    if unknown := options.keys() - Options.__annotations__:
        raise _core.Error(f"there is no option {min(unknown)!r}; the options are {', '.join(Options.__annotations__)}")
    state, time_axis = options.get("state") or {}, options.get("time_axis")
    if isinstance(state, str) and state != "auto":
        raise _core.Error(f"state must be 'auto' or a mapping from inputs to outputs, not {state!r}")
    if time_axis is not None and not isinstance(time_axis, Mapping):
        raise _core.Error(f"time_axis must map inputs to axes, as in {{'input': 2}}, not be {time_axis!r}")
    result = _core.Options(
        device,
        options.get("threads") or 0,
        options.get("precision", "f32"),
        dict(options.get("shapes") or {}),
        dict(options.get("constants") or {}),
        {} if isinstance(state, str) else dict(state),
        isinstance(state, str),
        dict(time_axis or {}),
        {name: str(value) for name, value in (options.get("device_options") or {}).items()},
        options.get("weights", "f32"),
    )
    for name, held in (options.get("formats") or {}).items():
        dtype = None if held.dtype is None else dtype_name(held.dtype)
        mean, scale = (np.ravel(numbers).astype(float).tolist() for numbers in (held.mean, held.scale))
        result.add_format(name, dtype, held.layout, held.model_layout, mean, scale)
    samples = options.get("samples")
    for number, sample in enumerate(() if samples is None else samples):
        if not isinstance(sample, Mapping):
            raise _core.Error(f"sample {number} must map input names to arrays, not be of {type(sample).__name__}")
        result.add_sample(dict(sample))
    for name, value in options.items():
        if hasattr(result.fixed, name):
            try:
                setattr(result.fixed, name, dict(value) if isinstance(value, Mapping) else value)
            except TypeError:
                raise _core.Error(f"{name} cannot be {value!r}") from None
    return result
