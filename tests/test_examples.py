"""The main job through each interface: Silero VAD, as its makers ship it, over a recording."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import run_onnxruntime

ROOT = Path(__file__).parents[1]
SILERO = ROOT / "build/demo/silero_vad/data/silero_vad.onnx"
CHUNKS = 40

pytestmark = pytest.mark.skipif(not SILERO.exists(), reason="scripts/test fetches the model and builds the examples")


@pytest.fixture(scope="module")
def audio():
    """Half silence, and half a buzz whose pitch and loudness move like a voice's."""
    time = np.arange(CHUNKS * 512) / 16000
    phase = 2 * np.pi * (120 * time + 4 * np.sin(9 * time))
    buzz = sum(np.sin(k * phase) / (1 + abs(k - 5)) for k in range(1, 25)) * np.sin(14 * time) ** 2
    return (0.1 * buzz * (time > time[-1] / 2)).astype(np.float32)


@pytest.fixture(scope="module")
def expected(audio):
    padded, state, probabilities = np.pad(audio, (64, 0))[None], np.zeros((2, 1, 128), np.float32), []
    for start in range(0, audio.size, 512):
        feeds = {"input": padded[:, start : start + 576], "state": state, "sr": np.array(16000)}
        probability, state = run_onnxruntime(SILERO, feeds).values()
        probabilities.append(probability.item())
    return probabilities


COMMANDS = {
    "C++": [ROOT / "build/bin/detect_speech", SILERO],
    "Python": [sys.executable, ROOT / "examples/detect_speech.py", SILERO],
    "command": [ROOT / "build/bin/legato", "stream", SILERO, "-", "--pcm=f32le", "--chunk=512", "--context=64"],
}


@pytest.mark.parametrize("interface", COMMANDS)
def test_silero(interface, audio, expected):
    printed = subprocess.run(COMMANDS[interface], input=audio.tobytes(), capture_output=True, check=True).stdout
    probabilities = [float(line.replace(b"=", b" ").split()[-1]) for line in printed.splitlines()]
    assert max(expected) > 10 * min(expected)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
