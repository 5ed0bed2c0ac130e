"""With a workspace, nothing that an audio thread does to a stream allocates, locks or calls the system."""

import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import Net
from test_examples import SILERO
from test_models import FOLDER
from test_time_axis import look_ahead

from bench.catalog import MODELS

PROBE = Path(__file__).parents[1] / "build/tests/real_time_probe"
ALLOCATION, LOCK, NO_FILTER = 1, 2, 64

pytestmark = [pytest.mark.unsanitized, pytest.mark.skipif(not PROBE.exists(), reason="scripts/test builds the probe")]


def probe(path, *words):
    result = subprocess.run([PROBE, path, *words], capture_output=True, text=True, check=False)
    if result.returncode == NO_FILTER:
        pytest.skip("this system cannot filter system calls")
    assert not result.stderr
    return result.returncode, result.stdout


def shape_word(name, shape):
    return f"{name}={','.join(map(str, shape))}"


@pytest.mark.skipif(not FOLDER.is_dir(), reason="set LEGATO_MODELS to a folder of the benchmark's models")
@pytest.mark.parametrize("name", [name for name, entry in MODELS.items() if entry.kind == "stateful" or entry.causal])
def test_real_models(name):
    entry = MODELS[name]
    words = [f"{name}:{value.item()}" for name, value in entry.constants.items()]
    if entry.causal:
        words += [f"{name}@{axis}" for name, axis in entry.axes_named("time").items()]
        entry = entry.resized({"time": entry.causal.chunk})
    words += [shape_word(name, shape) for name, shape in entry.shapes.items() if name not in entry.state]
    assert probe(entry.locate(FOLDER), *words) == (0, "")


def test_silero_from_its_package():
    assert probe(SILERO, "input=1,576", "sr:16000") == (0, "")


@pytest.mark.parametrize("frames", [1, 2, 7])
def test_a_time_axis_from_the_start_of_its_sequence(frames, tmp_path):
    (tmp_path / "model.onnx").write_bytes(look_ahead()[1])
    assert probe(tmp_path / "model.onnx", f"x0=3,16,{frames}", "x0@2") == (0, "")


def test_the_probe_notices():
    assert probe(SILERO, "input=1,576", "sr:16000", "no-workspace")[0] == ALLOCATION + LOCK
    assert probe(SILERO, "input=1,576", "sr:16000", "system-call")[0] == -signal.SIGSYS


def test_a_workspace_names_what_would_allocate(tmp_path):
    net = Net()
    total = net.Add(
        net.Atan(net.input(4), name="slow"), net.feed(np.zeros(4, np.float32), "state"), outputs=["state_out"]
    )
    (tmp_path / "model.onnx").write_bytes(net.model([total, net.Neg(total)]))
    status, obstacles = probe(tmp_path / "model.onnx", "x0=4")
    assert status != 0
    assert "node 'slow' (Atan), which has no kernel" in obstacles
