"""The main job through each interface: Silero VAD, as its makers ship it, over a recording."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import run_onnxruntime

ROOT = Path(__file__).parents[1]
SILERO = ROOT / "build/demo/silero_vad/data/silero_vad.onnx"
CHUNKS = 40

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.skipif(not SILERO.exists(), reason="scripts/test fetches the model and builds the examples"),
]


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
    "C": [ROOT / "build/bin/detect_speech_c", SILERO],
    "Python": [sys.executable, ROOT / "examples/detect_speech.py", SILERO],
    "command": [ROOT / "build/bin/legato", "stream", SILERO, "-", "--pcm=f32le", "--chunk=512", "--context=64"],
}


def check_silero(command, audio, expected):
    printed = subprocess.run(command, input=audio.tobytes(), capture_output=True, check=True).stdout
    probabilities = [float(line.replace(b"=", b" ").split()[-1]) for line in printed.splitlines()]
    assert max(expected) > 10 * min(expected)
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("interface", COMMANDS)
def test_silero(interface, audio, expected):
    check_silero(COMMANDS[interface], audio, expected)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(
        ["cmake", "--install", ROOT / "build", "--component", "development", "--prefix", folder / "first"], check=True
    )
    return (folder / "first").rename(folder / "moved")


def test_cmake_finds_an_installed_tree(installed, tmp_path, audio, expected):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user CXX)
        find_package(legato 0.1 REQUIRED)
        add_executable(user "{ROOT}/examples/detect_speech.cpp")
        target_link_libraries(user PRIVATE legato::legato)
        get_target_property(type legato::run TYPE)
    """)
    subprocess.run(["cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}", "."], cwd=tmp_path, check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    check_silero([tmp_path / "user", SILERO], audio, expected)


def test_pkg_config_finds_an_installed_tree(installed, tmp_path, audio, expected):
    environment = os.environ | {"PKG_CONFIG_PATH": str(installed / "lib/pkgconfig")}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "legato"], env=environment, text=True).split()
    source, program = ROOT / "examples/detect_speech.c", tmp_path / "user"
    subprocess.run(
        ["cc", "-std=c99", "-pedantic", "-Werror", source, *flags, f"-Wl,-rpath,{installed}/lib", "-o", program],
        check=True,
    )
    check_silero([program, SILERO], audio, expected)
