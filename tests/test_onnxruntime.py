"""`legato.onnxruntime`, called as packages call ONNX Runtime, and set against that."""

import subprocess
import sys

import legato
import numpy as np
import onnx
import onnxruntime
import pytest
from harness import Net

OURS = legato.onnxruntime


@pytest.fixture
def net():
    net = Net()
    net.feed(net.random(2, 5), "x"), net.feed(np.int64(3), "gain")
    net.Mul(net.MatMul("x", net.random(5, 4)), net.Cast("gain", to=1), outputs=["y"])
    net.ArgMax("y", axis=1, keepdims=0, outputs=["label"])
    return net


@pytest.fixture
def path(net, tmp_path):
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(net.model(["y", "label"], {"x": ["batch", 5]})))
    onnx.helper.set_model_props(model, {"character": "a\n\u4e2d"})
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def open_with(engine, source):
    options = engine.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    provider = "CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"}
    return engine.InferenceSession(source, sess_options=options, providers=[provider])


@pytest.mark.parametrize("engine", [OURS, onnxruntime])
def test_terminating_and_reports(net, path, engine):
    session, options = open_with(engine, str(path)), engine.RunOptions()
    assert (session.end_profiling(), session.get_provider_options()) == ("", {"CPUExecutionProvider": {}})
    options.terminate = True
    with pytest.raises(Exception, match="terminate flag"):
        session.run(None, net.feeds, options)


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
@pytest.mark.parametrize("names", [None, [], ["label"], ["label", "y"]])
def test_results(net, path, form, names):
    ours, theirs = (open_with(engine, form(path)).run(names, net.feeds) for engine in (OURS, onnxruntime))
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, strict=True)
        assert actual.flags.writeable


def test_descriptions(path):
    def describe(session):
        ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        return ports, session.get_modelmeta().custom_metadata_map, session.get_providers()

    assert describe(open_with(OURS, path)) == describe(open_with(onnxruntime, path))


@pytest.mark.parametrize("gain", [np.int64([3]), [3]])
def test_a_scalar_may_have_an_axis(net, path, gain):
    ours, theirs = (open_with(engine, path).run(["y"], net.feeds | {"gain": gain}) for engine in (OURS, onnxruntime))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)


def test_an_input_of_any_rank():
    net = Net()
    session = OURS.InferenceSession(net.model(net.Neg(net.input(2)), {"x0": None}))
    for x in np.float32([1, 2]), np.float32([[3], [4]]):
        np.testing.assert_array_equal(session.run(None, {"x0": x})[0], -x, strict=True)


def test_a_missing_provider_is_not_hidden(path):
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = OURS.InferenceSession(path, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == OURS.get_available_providers() == ["CPUExecutionProvider"]
    with pytest.raises(legato.Error, match="no CUDAExecutionProvider"):
        OURS.InferenceSession(path, providers=["CUDAExecutionProvider"])


def test_an_unknown_output_is_named(net, path):
    with pytest.raises(legato.Error, match="no output 'z'; the outputs are 'y', 'label'"):
        OURS.InferenceSession(path).run(["z"], net.feeds)


def test_install_takes_the_name():
    lines = (
        "import importlib.util, legato; legato.onnxruntime.install(); assert importlib.util.find_spec('onnxruntime');"
        "from onnxruntime import InferenceSession; print(InferenceSession.__module__)"
    )
    assert subprocess.check_output([sys.executable, "-c", lines], text=True) == "legato.onnxruntime\n"
