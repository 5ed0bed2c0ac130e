"""A pytest plug-in that keeps small models which the tests make, as seeds under $LEGATO_SEEDS."""

import contextlib
import hashlib
import io
import os
from pathlib import Path

import legato
import numpy as np
import pytest
from legato import _core

LARGEST = 1 << 14
STORED = Path(__file__).parents[1] / "stored"


def keep(parser, kind, content):
    """One of each kind is enough."""
    path = Path(os.environ["LEGATO_SEEDS"], parser, hashlib.sha1(repr(kind).encode()).hexdigest())
    path.parent.mkdir(parents=True, exist_ok=True)
    if len(content) <= LARGEST and (not path.exists() or len(content) < path.stat().st_size):
        path.write_bytes(content)


@pytest.fixture(autouse=True)
def keep_models(monkeypatch, tmp_path_factory):
    load_bytes, load_file, compile_model, programs = _core.load_bytes, _core.load_file, _core.compile_model, []

    def kept(model, content, weights):
        is_ir = content.startswith(b"<")
        keep("ir" if is_ir else "onnx", sorted(model.operators), content + b"\0" + weights if is_ir else content)
        return model

    def loading_bytes(content, weights):
        return kept(load_bytes(content, weights), content, weights)

    def loading_file(path, weights):
        model, beside = load_file(path, weights), Path(path).with_suffix(".bin")
        is_ours = Path(path).is_relative_to(tmp_path_factory.getbasetemp())
        return kept(model, Path(path).read_bytes(), beside.read_bytes()) if is_ours and beside.exists() else model

    def compiling(model, options):
        program = compile_model(model, options)
        if program.device.startswith("cpu") and not programs:
            programs.append((sorted(model.operators), program))
        return program

    monkeypatch.setattr(_core, "load_bytes", loading_bytes)
    monkeypatch.setattr(_core, "load_file", loading_file)
    monkeypatch.setattr(_core, "compile_model", compiling)
    yield
    for kind, program in programs:
        with contextlib.suppress(legato.Error):
            keep("compiled", kind, program.to_bytes())


def pytest_sessionfinish():
    for number, name in enumerate(["stream", "fixed"]):
        fresh = legato.load_program(STORED / f"{name}_1.legato").stream().snapshot()
        for age, snapshot in enumerate([fresh, (STORED / f"{name}_1.snapshot").read_bytes()]):
            keep("snapshot", (name, age), bytes([number]) + snapshot)
    for dtype, order, shape in ("<f4", "C", (2, 3)), (">i8", "F", (2, 1, 3)), ("?", "C", ()), ("<f2", "F", (0, 4)):
        for version in (1, 0), (2, 0), (3, 0):
            np.lib.format.write_array(file := io.BytesIO(), np.ones(shape, dtype, order), version)
            keep("npy", (dtype, version), file.getvalue())
