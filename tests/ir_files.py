"""Writes IR files of any version, and runs the current ones with OpenVINO."""

import os
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import legato
import numpy as np
import pytest

import bench  # noqa: F401  (turns OpenVINO's telemetry off)

# isort: split
import openvino

REAL_FILES = Path(os.environ.get("LEGATO_IR", Path(__file__).parents[2] / "shared" / "ir"))
PRECISIONS = {"float32": "FP32", "float16": "FP16", "int32": "I32", "int64": "I64", "uint8": "U8", "bool": "BOOL"}
RNG = np.random.default_rng(0)


def real_file(name):
    if not REAL_FILES.is_dir():
        pytest.skip("set LEGATO_IR to a folder of IR models")
    return REAL_FILES / name / "model.xml"


def reals(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def element_type(precision):
    return {"FP32": "f32", "FP16": "f16", "BOOL": "boolean", "Q78": "Q78"}.get(precision, precision.lower())


class Out(NamedTuple):
    layer: int
    port: int
    shape: tuple


def element(parent, tag, **attributes):
    """Lists are joined by commas, and two underscores in a name stand for a hyphen."""
    texts = {key.replace("__", "-"): ",".join(map(str, np.ravel(value))) for key, value in attributes.items()}
    return Element(tag, texts) if parent is None else SubElement(parent, tag, texts)


class Ir:
    """A network under construction, or one of its bodies."""

    def __init__(self, version=11, outer=None, root=None):
        self.version = version
        self.weights = outer.weights if outer else bytearray()
        self.root = element(None, "net", name="test", version=version) if root is None else root
        self.layers, self.edges = element(self.root, "layers"), element(self.root, "edges")

    def layer(self, kind, /, *inputs, name=None, out=None, precision="FP32", opset=1, blobs=None, names="", **data):
        """`out` is the output's shape, or a list of shapes. An input that is only a shape gets no edge."""
        number = len(self.layers)
        own = {"version": f"opset{opset}"} if self.version >= 10 else {"precision": precision}
        layer = element(self.layers, "layer", id=number, name=name or f"{kind}{number}", type=kind, **own)
        element(layer, "data", **data)
        shapes = [getattr(source, "shape", source) for source in inputs]
        ports = element(layer, "input")
        for i, source in enumerate(inputs):
            self._port(ports, shapes[i], id=i)
            if isinstance(source, Out):
                element(
                    self.edges, "edge", from__layer=source.layer, from__port=source.port, to__layer=number, to__port=i
                )

        ports, results = element(layer, "output"), []
        for shape in out if isinstance(out, list) else [shapes[0] if out is None else out]:
            results.append(Out(number, len(inputs) + len(results), shape))
            stated = {"precision": precision, "names": names} if self.version >= 10 else {}
            self._port(ports, shape, id=results[-1].port, **stated)
        holder = element(layer, "blobs") if blobs else None
        for key, array in (blobs or {}).items():
            element(holder, key, **self.store(array))
        return results[0] if len(results) == 1 else results

    def input(self, name, *shape, precision="FP32", names=""):
        if self.version < 10:
            return self.layer("Input", name=name, out=shape, precision=precision)
        return self.layer(
            "Parameter",
            name=name,
            out=shape,
            precision=precision,
            names=names,
            element_type=element_type(precision),
            shape=shape,
        )

    def const(self, value, name=None):
        array = np.asarray(value)
        common = {"name": name, "out": array.shape, "precision": PRECISIONS[array.dtype.name]}
        if self.version < 10:
            return self.layer("Const", blobs={"custom": array}, **common)
        return self.layer(
            "Const", element_type=element_type(common["precision"]), shape=array.shape, **self.store(array), **common
        )

    def result(self, source, name=None):
        self.layer("Result", source, name=name, out=[])
        return self.layers[-1]

    def store(self, array):
        self.weights += array.tobytes()
        return {"offset": len(self.weights) - array.nbytes, "size": array.nbytes}

    def body(self, tag="body"):
        """Of the last layer."""
        return Ir(self.version, self, element(self.layers[-1], tag))

    def xml(self):
        return tostring(self.root, encoding="unicode")

    def load(self):
        return legato.load(self.xml(), bytes(self.weights))

    def run(self, **feeds):
        return legato.compile(self.load()).run(feeds)

    @staticmethod
    def _port(ports, shape, **attributes):
        port = element(ports, "port", **attributes)
        for size in shape:
            element(port, "dim").text = str(size)


def openvino_request(source, weights=b""):
    """For a file's path or its text."""
    core = openvino.Core()
    model = core.read_model(source) if isinstance(source, Path) else core.read_model(source.encode(), bytes(weights))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return core.compile_model(model, "CPU", settings).create_infer_request()


def assert_same(actual, expected, tolerance=1e-5):
    """Compares outputs by position. The tolerance is relative to the largest element."""
    actual, expected = (list(x.values()) if hasattr(x, "values") else x for x in (actual, expected))
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        scale = float(np.abs(wanted.astype(np.float64)).max(initial=0)) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)
