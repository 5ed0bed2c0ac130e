"""`legato check`, on models whose f32 arithmetic is known to be good or bad."""

import subprocess
import sys
from pathlib import Path

import legato
import numpy as np
import pytest
from harness import Net


@pytest.fixture
def check(tmp_path):
    def run(model, *arguments):
        (tmp_path / "model.onnx").write_bytes(model)
        command = [Path(sys.executable).with_name("legato"), "check", "model.onnx", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def errors(result):
    return {line.split()[0]: float(line.split()[-1]) for line in result.stdout.splitlines()[1:]}


def test_a_sound_model_passes_with_its_open_axes_sized(check):
    net = Net()
    y = net.Conv(net.input(1, 2, 100), net.random(3, 2, 100), outputs=["y"])
    result = check(net.model(y, shapes={"x0": [None, 2, None]}))
    assert (result.returncode, result.stderr) == (0, "")
    assert 0 < errors(result)["y"] < 1e-5


def test_a_precision_is_checked_against_f32(check):
    net = Net()
    model = net.model(net.MatMul(net.input(64, 64), net.random(64, 64), outputs=["y"]))
    assert "device 'cpu' has no precision 'f16'" in check(model, "--precision", "f16").stderr
    if "emulated_cuda" not in legato.devices():
        pytest.skip("scripts/test builds the emulated GPU")
    result = check(model, "--device", "emulated_cuda", "--precision", "f16", "--tolerance", "1e-2")
    assert result.returncode == 0
    assert 1e-4 < errors(result)["y"] < 1e-3


def test_the_first_node_to_diverge_is_named(check, tmp_path):
    net = Net()
    x = net.Abs(net.input(1, 3), name="sound")
    # In f32 the small middle term is lost between two that cancel.
    y = net.Tanh(net.MatMul(x, np.float32([[1e9], [1], [-1e9]]), name="cancelling"), name="later")
    np.save(tmp_path / "x.npy", np.ones((1, 3), np.float32))
    result = check(net.model(y), "x.npy")
    assert result.returncode == 1
    assert errors(result) == {y: 1}
    assert "first to diverge is node 'cancelling' (MatMul)" in result.stderr
    assert check(net.model(y), "x.npy", "--tolerance", "2").returncode == 0


def test_error_that_builds_up_in_a_state_shows_over_a_long_stream(check):
    net = Net()
    x, state = net.input(8), net.feed(np.zeros(8, np.float32), "state")
    # A chaotic recurrence doubles any difference at each step.
    following = net.Sin(net.Add(net.Mul(state, 5.0), x), outputs=["state_out"])
    model = net.model([net.Neg(following), following])
    assert check(model, "--steps", "2").returncode == 0
    result = check(model)
    assert result.returncode == 1
    assert "over 1000 steps" in result.stdout
    assert errors(result)["state"] > 0.1
    assert "builds up in the states" in result.stderr
