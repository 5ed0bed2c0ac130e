"""The onnx.backend interface. Of the package, only this module needs `onnx`.

A device is named as ONNX names it ("CPU") or as Legato does ("reference"). Other keywords are those of
`legato.compile`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper
from onnx.backend.base import namedtupledict

import legato

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | np.ndarray[Any, Any]


class Prepared:
    """A compiled model."""

    def __init__(self, program: legato.Program) -> None:
        self.program = program

    def run(self, inputs: Inputs) -> tuple[Any, ...]:
        """Take the inputs by name, in order or as one array. The outputs can be looked up by position or name."""
        results = self.program.run([inputs] if isinstance(inputs, np.ndarray) else inputs)
        names = [port.name for port in self.program.outputs]
        return namedtupledict("Outputs", names)(*(results[name] for name in names))


def _legato_name(device: str) -> str:
    return device.lower().removesuffix(":0")


def supports_device(device: str) -> bool:
    return _legato_name(device) in legato.devices()


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
    # ONNX's test runner hands its tolerances to the backend as well.
    options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
    return Prepared(legato.compile(model.SerializeToString(), _legato_name(device), **options))


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
    """Whether the model compiles."""
    try:
        prepare(model, device, **options)
    except legato.Error:
        return False
    return True


def run_model(model: onnx.ModelProto, inputs: Inputs, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[ArrayLike],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one operator on an array for each of its named inputs. The outputs' types are inferred."""
    names = [name for name in node.input if name]
    if len(names) != len(inputs):
        raise legato.Error(f"{node.op_type} has {len(names)} inputs, but {len(inputs)} were given")
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    versions = {node.domain: 1, "": opset_version or onnx.defs.onnx_opset_version()}
    model = helper.make_model(
        helper.make_graph([node], node.op_type, ports, results),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in versions.items()],
    )
    return run_model(model, feeds, device, **options)
