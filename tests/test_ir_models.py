"""Real models, converted by OpenVINO, against their ONNX files. Like test_models.py, it needs a folder of them."""

import bench  # noqa: F401, I001  (turns OpenVINO's telemetry off, so it comes first)

import legato
import numpy as np
import openvino
import pytest
from test_models import FOLDER, LIMIT, SMALL

from bench.catalog import MODELS, relative_error
from bench.oracle import run_joined

STEPS = 20
NOT_CONVERTIBLE = ("fastenhancer_t", "silero_vad_v6")
NOT_RUNNABLE = ("plcmos_v2",)  # OpenVINO's CPU plugin refuses its unknown ranks.

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="set LEGATO_MODELS to a folder of the benchmark's models")


def results(path, entry):
    rng = np.random.default_rng(0)
    stream = legato.compile(path, state=entry.state).stream()
    return run_joined(stream.run, [entry.feeds(rng) for _ in range(STEPS if entry.state else 1)]) | dict(stream.state)


def assert_agree(actual, wanted):
    assert set(actual) == set(wanted)
    errors = {output: relative_error(actual[output], wanted[output]) for output in wanted}
    assert max(errors.values()) <= LIMIT, errors


@pytest.mark.parametrize("name", [name for name in SMALL if name not in NOT_CONVERTIBLE])
def test_agrees_with_the_onnx_file(name, tmp_path):
    entry = MODELS[name]
    model = openvino.convert_model(entry.locate(FOLDER))
    openvino.save_model(model, tmp_path / "exact.xml", compress_to_fp16=False)
    assert_agree(results(tmp_path / "exact.xml", entry), results(entry.locate(FOLDER), entry))

    # Rounded weights make another model, so here the answer is OpenVINO's.
    openvino.save_model(model, tmp_path / "halved.xml", compress_to_fp16=True)
    feeds = entry.feeds(np.random.default_rng(0))
    stream = legato.compile(tmp_path / "halved.xml", state=entry.state).stream()
    states = dict(stream.state)
    actual = stream.run(feeds)
    if name in NOT_RUNNABLE:
        return
    peer = openvino.Core().compile_model(tmp_path / "halved.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    wanted = peer(feeds | states)
    assert_agree(actual, {output: wanted[output] for output in actual})
