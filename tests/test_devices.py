"""Devices' options, what they support, and plug-ins."""

import os
from pathlib import Path

import legato
import pytest
from harness import Net, assert_close

needs_plugin = pytest.mark.skipif("example" not in legato.devices(), reason="scripts/test builds the example device")


@pytest.fixture
def net():
    net = Net()
    product = net.MatMul(net.input(2, 3), net.random(3, 4), name="product")
    net.Relu(net.Sigmoid(net.Transpose(product), name="gate"), name="floor", outputs=["y"])
    return net


def test_an_unknown_option_is_an_error(net):
    assert list(legato.device_options("cpu")) == ["algorithms", "target"]
    assert legato.compile(net.model("y"), device_options={"target": "sse2"}).device == "cpu (sse2)"
    with pytest.raises(legato.Error, match="device 'cpu' has no option 'taget'; its options are algorithms, target"):
        legato.compile(net.model("y"), device_options={"taget": "sse2"})
    with pytest.raises(legato.Error, match="the option 'target' is 'mmx', but this machine has"):
        legato.compile(net.model("y"), device_options={"target": "mmx"})
    with pytest.raises(legato.Error, match="there is no option 'shape'; the options are threads"):
        legato.compile(net.model("y"), shape={})


def test_the_environment_chooses_the_instruction_set(net, monkeypatch):
    monkeypatch.setenv("LEGATO_CPU_TARGET", "sse2")
    assert legato.compile(net.model("y")).device == "cpu (sse2)"


@needs_plugin
def test_a_plugin_says_which_nodes_it_cannot_run(net):
    model, strict = net.model("y"), {"device_options": {"fallback": "off"}}
    assert legato.unsupported_nodes(model, "example") == legato.unsupported_nodes(model) == {}
    assert list(legato.unsupported_nodes(model, "example", **strict)) == [
        "node 'floor' (Relu)",
        "node 'gate' (Sigmoid)",
    ]
    with pytest.raises(legato.Error, match=r"device 'example' cannot run node 'floor' .*; node 'gate' .*no kernel"):
        legato.compile(model, "example", **strict)
    with pytest.raises(legato.Error, match="'fallback' is 'on' or 'off', not '1'"):
        legato.compile(model, "example", device_options={"fallback": 1})
    head = legato.load(model).with_outputs(["product"])
    assert_close(legato.compile(head, "example", **strict).run(net.feeds), legato.compile(head).run(net.feeds))


@needs_plugin
def test_plugins_come_only_from_their_path(net, tmp_path, monkeypatch):
    (tmp_path / "liblegato_mine.so").symlink_to(Path(os.environ["LEGATO_PLUGIN_PATH"]) / "liblegato_example.so")
    (tmp_path / "liblegato_broken.so").write_text("not a library")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEGATO_PLUGIN_PATH", ":")
    assert set(legato.devices()) - {"cuda"} == {"cpu", "reference"}
    monkeypatch.setenv("LEGATO_PLUGIN_PATH", f"{tmp_path / 'absent'}:{tmp_path}")
    assert set(legato.devices()) - {"cuda"} == {"cpu", "reference", "mine"}
    assert legato.compile(net.model("y"), "mine").device == "example"
    with pytest.raises(legato.Error, match=r"cannot load the device: .*liblegato_broken\.so"):
        legato.compile(net.model("y"), "broken")
