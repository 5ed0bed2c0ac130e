"""Real models against ONNX Runtime. They are other people's files, so these tests need a folder of them."""

import os
from functools import cache
from pathlib import Path

import legato
import numpy as np
import pytest
from harness import BACKENDS, GPUS, assert_same, compile_for, reloaded

from bench.catalog import MODELS, SMALL_KINDS, relative_error
from bench.oracle import Oracle, run_joined

FOLDER = Path(os.environ.get("LEGATO_MODELS", Path(__file__).parents[2] / "shared" / "models"))
SMALL = [name for name, entry in MODELS.items() if entry.kind in SMALL_KINDS]
STEPS = int(os.environ.get("LEGATO_TEST_STEPS", 1000))
LIMIT = 1e-4

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="set LEGATO_MODELS to a folder of the benchmark's models")


@cache
def expected(name, steps):
    entry, rng = MODELS[name], np.random.default_rng(0)
    calls = [entry.feeds(rng) for _ in range(steps if entry.state else 1)]
    oracle = Oracle(entry, entry.locate(FOLDER))
    return calls, run_joined(oracle.run, calls) | oracle.state


@pytest.mark.parametrize("backend", [*BACKENDS, ("reference", "")], ids="".join)
@pytest.mark.parametrize("name", SMALL)
def test_agrees_with_onnxruntime(name, backend):
    entry = MODELS[name]
    calls, wanted = expected(name, STEPS // 20 if backend[0] == "emulated_cuda" else STEPS)  # It is slow.
    stream = compile_for(backend, entry.locate(FOLDER), state=entry.state).stream()
    actual = run_joined(stream.run, calls) | dict(stream.state)
    assert list(actual) == list(wanted)
    errors = {output: relative_error(actual[output], wanted[output]) for output in wanted}
    assert max(errors.values()) <= LIMIT, errors


@pytest.mark.parametrize("name", SMALL)
def test_states_are_found(name):
    assert legato.load(MODELS[name].locate(FOLDER)).find_state() == MODELS[name].state


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("name", [name for name in SMALL if MODELS[name].state])
def test_streams_in_one_call_match_streams_alone(name, device):
    entry, rng = MODELS[name], np.random.default_rng(1)
    program = legato.compile(entry.locate(FOLDER), device, state=entry.state)
    together, alone = ([program.stream() for _ in range(11)] for _ in range(2))
    for _ in range(3):
        calls = [entry.feeds(rng) for _ in alone]
        joined = program.run_streams(together, {key: np.stack([call[key] for call in calls]) for key in calls[0]})
        singles = [stream.run(call) for stream, call in zip(alone, calls, strict=True)]
        for output, value in joined.items():
            assert relative_error(value, np.stack([single[output] for single in singles])) <= 1e-5


@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed", "open"])
@pytest.mark.parametrize("name", SMALL)
def test_saving_changes_no_bit(name, is_fixed):
    entry, rng = MODELS[name], np.random.default_rng(3)
    fixed = {"shapes": entry.shapes, "constants": entry.constants} if is_fixed else {}
    program = legato.compile(entry.locate(FOLDER), state=entry.state, **fixed)
    calls = [{port.name: feeds[port.name] for port in program.inputs} for feeds in map(entry.feeds, [rng] * 3)]
    assert_same(run_joined(reloaded(program).stream().run, calls), run_joined(program.stream().run, calls))


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", SMALL)
def test_scratch_is_close_to_what_is_alive_at_once(name):
    entry = MODELS[name]
    plan = legato.compile(entry.locate(FOLDER), state=entry.state).plan(entry.feeds(np.random.default_rng(0)))
    assert plan.alive_bytes <= plan.scratch_bytes - plan.temporary_bytes <= 1.1 * plan.alive_bytes


def test_silero_takes_both_rates_and_any_batch_from_one_program():
    entry, rng = MODELS["silero_vad_v6"], np.random.default_rng(2)
    path = entry.locate(FOLDER)
    stream, oracle = legato.compile(path, state="auto").stream(), Oracle(entry, path)
    for rate, batch, length in ((8000, 3, 288), (16000, 5, 576), (8000, 1, 288)):
        stream.reset()
        oracle.state = {"state": np.zeros((2, batch, 128), np.float32)}
        calls = [{"input": rng.uniform(-0.5, 0.5, (batch, length)).astype(np.float32), "sr": np.array(rate)}] * 5
        assert relative_error(run_joined(stream.run, calls)["output"], run_joined(oracle.run, calls)["output"]) <= LIMIT
