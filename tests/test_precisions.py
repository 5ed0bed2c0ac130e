"""bf16, int16 and int8 without calibration, and `quantize`, which chooses among them."""

import legato
import numpy as np
import pytest
from harness import BACKENDS, Net, assert_same, compile_for, reloaded
from test_half_weights import LAYERS, built
from test_large_layers import encoder

from bench.catalog import relative_error

CPUS = [backend for backend in BACKENDS if backend[0] == "cpu"]
EAGER = [backend for backend in CPUS if "eager" in backend[1]]
ERRORS = {"int16": 2e-3, "bf16": 1e-2, "int8": 3e-2}

pytestmark = pytest.mark.skipif(not CPUS, reason="only the cpu device has these precisions")


def only(outputs):
    return next(iter(outputs.values()))


def kernels(program, feeds):
    return {step.kernel for step in program.plan(feeds).steps}


@pytest.mark.parametrize("precision", ERRORS)
@pytest.mark.parametrize("layer", LAYERS)
def test_layers_stay_near_f32_and_survive_saving(layer, precision):
    net, y = built(layer, lambda _, weights: weights)
    model = net.model(y)
    expected = only(legato.compile(model, "reference").run(net.feeds))
    for backend in CPUS:
        program = compile_for(backend, model, precision=precision)
        actual = program.run(net.feeds)
        assert relative_error(only(actual), expected) < ERRORS[precision], backend
        assert_same(reloaded(program).run(net.feeds), actual, str(backend))
    assert relative_error(only(reloaded(program, device="reference").run(net.feeds)), expected) < ERRORS[precision]


@pytest.mark.parametrize("backend", EAGER, ids=str)
@pytest.mark.parametrize("precision", ERRORS)
def test_each_row_has_a_scale_of_its_own(backend, precision):
    net = Net()
    x, weights = net.random(7, 900), net.random(900, 33)
    x *= np.float32([1, 1e-20, 1e25, 0, 1, 1, 1])[:, None]
    x[4, 17], x[5, 800] = np.nan, np.inf
    program = compile_for(backend, net.model(net.MatMul(net.feed(x), weights)), precision=precision)
    y = only(program.run(net.feeds))
    for row in 0, 1, 2, 3, 6:
        assert relative_error(y[row], x[row].astype(np.float64) @ weights) < ERRORS[precision], row
    assert np.isnan(y[4]).all()
    assert not np.isfinite(y[5]).any()


@pytest.mark.parametrize("backend", EAGER, ids=str)
@pytest.mark.parametrize("depth", [2, 767, 768, 5000])
def test_int16_sums_cannot_overflow(backend, depth):
    net = Net()
    signs = np.sign(net.random(depth))
    program = compile_for(
        backend, net.model(net.MatMul(net.feed(signs[None]), np.stack([signs, -signs], 1))), precision="int16"
    )
    assert kernels(program, net.feeds) >= {"int16 product"}
    np.testing.assert_allclose(only(program.run(net.feeds)), [[depth, -depth]], rtol=1e-3)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(3, 1, 1), (70, 64, 131), (200, 801, 40)])
def test_an_operand_that_is_computed_is_packed_during_the_run(rows, depth, columns):
    net = Net()
    right = net.random(2, 1, depth, columns) * np.float32(10) ** net.random(columns, low=-25, high=25)
    model = net.model(net.MatMul(net.input(2, 3, rows, depth), net.feed(right)))
    expected = only(legato.compile(model, "reference").run(net.feeds))
    for backend in EAGER:
        program = compile_for(backend, model, precision="int16")
        assert "pack" in kernels(program, net.feeds)
        y = only(program.run(net.feeds))
        assert max(relative_error(y[..., n], expected[..., n]) for n in range(columns)) < 2e-3
        assert_same(reloaded(program).run(net.feeds), program.run(net.feeds))


def test_attention_in_bands():
    net = Net()
    model = net.model(encoder(net, side=700))
    program = legato.compile(model, precision="int16", threads=2, device_options={"algorithms": "eager"})
    assert relative_error(only(program.run(net.feeds)), only(legato.compile(model).run(net.feeds))) < 2e-3


def recurrent_model():
    """A state, a layer that can be narrow, and one whose output is the small difference of large terms."""
    net = Net()
    x, h = net.feed(net.random(1, 128), "x"), net.feed(np.zeros((1, 128), np.float32), "h")
    hidden = net.Tanh(net.MatMul(net.Concat(x, h, axis=1), net.random(256, 128) / 8, name="sturdy"), outputs=["next"])
    weights = net.random(128, 128)
    frail = np.concatenate([weights + net.random(128, 128) / 20, -weights])
    return net.model([net.MatMul(net.Concat(hidden, hidden, axis=1), frail, name="frail"), hidden])


STATE = {"h": "next"}
SAMPLES = [{"x": x} for x in np.random.default_rng(0).uniform(-1, 1, (40, 1, 128)).astype(np.float32)]


def steps(program, samples=SAMPLES):
    stream = program.stream()
    return np.stack([only(stream.run(sample)) for sample in samples])


@pytest.mark.parametrize("precision", ERRORS)
def test_streams_do_not_share_scales_and_carry_on_from_snapshots(precision):
    program = legato.compile(recurrent_model(), state=STATE, precision=precision)
    streams = [program.stream() for _ in range(5)]
    loud = np.float32([1e6, 1, 0, np.nan, 1e-6])[:, None, None]
    together = np.stack([only(program.run_streams(streams, {"x": sample["x"] * loud}))[1] for sample in SAMPLES])
    np.testing.assert_array_equal(together, steps(program))
    moved = reloaded(program).stream(streams[1].snapshot())
    assert_same(moved.run(SAMPLES[0]), streams[1].run(SAMPLES[0]))
    assert moved.state["h"].dtype == np.float32


@pytest.mark.parametrize("budget", [1e-7, 1e-3, 2e-2, 0.5])
def test_quantize_keeps_to_its_budget(budget):
    heard = []
    model = recurrent_model()
    program = legato.quantize(
        model, samples=SAMPLES, state=STATE, max_error=budget, progress=lambda *counts: heard.append(counts)
    )
    report = program.report
    assert relative_error(steps(program), steps(legato.compile(model, state=STATE))) <= budget
    assert max(report.error, report.held_out_error, *report.drift) <= budget
    assert (len(report.drift), report.drift_steps) == (8, 4096)
    assert [done for done, _ in heard] == list(range(len(heard)))
    assert heard[-1][0] == heard[-1][1]
    np.testing.assert_array_equal(steps(reloaded(program)), steps(program))

    sturdy, frail = report.layers
    assert "sturdy" in sturdy.name
    assert frail.name in str(report)
    assert frail.errors["int16"] > 3 * sturdy.errors["int16"] > 0
    narrowest = "int8" if "int8" in sturdy.errors else "int16"
    wanted = {1e-7: ["f32", "f32"], 1e-3: ["int16", "f32"], 2e-2: [narrowest, "int16"], 0.5: [narrowest] * 2}[budget]
    assert [sturdy.precision, frail.precision] == wanted
    assert kernels(program, SAMPLES[0]) >= {f"{name} product".removeprefix("f32 ") for name in wanted}


def test_quantize_chooses_the_weights_of_fixed_point():
    options = {"samples": SAMPLES, "state": STATE, "precision": "fixed"}
    program = legato.quantize(recurrent_model(), max_error=3e-2, **options)
    assert [layer.precision for layer in program.report.layers] == ["int8", "int16"]
    assert program.states[0].dtype == "int16"
    with pytest.raises(legato.Error, match="even with every layer in int16"):
        legato.quantize(recurrent_model(), max_error=1e-6, **options)
    loud = [*SAMPLES[:30], *({"x": 10 * sample["x"]} for sample in SAMPLES[30:])]
    layers = legato.quantize(recurrent_model(), max_error=10, **options | {"samples": loud}).report.layers
    assert [layer.name for layer in layers if layer.saturations > 500] == ["input 'x'"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": []}, "needs samples"),
        ({"max_error": 0}, "positive and finite"),
        ({"max_error": np.nan}, "positive and finite"),
        ({"precision": "int8"}, "chooses the precisions"),
        ({"samples": [*SAMPLES[:3], {"y": SAMPLES[0]["x"]}]}, "sample 3.*no input 'y'"),
        ({"samples": [np.zeros(3)]}, "sample 0 must map"),
    ],
)
def test_quantize_refuses(options, message):
    with pytest.raises(legato.Error, match=message):
        legato.quantize(recurrent_model(), **{"samples": SAMPLES, "state": STATE} | options)


def test_progress_can_stop_the_search():
    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        legato.quantize(recurrent_model(), samples=SAMPLES, state=STATE, progress=stop)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "sample 0: output 'y' holds NaN"), (0, "nothing but zeros")])
def test_samples_that_say_nothing_are_refused(value, message):
    net = Net()
    model = net.model(net.MatMul(net.input(1, 256), net.random(256, 256), outputs=["y"]))
    with pytest.raises(legato.Error, match=message):
        legato.quantize(model, samples=[{"x0": np.full((1, 256), value, np.float32)}] * 4)
