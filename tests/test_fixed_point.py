"""The precision "fixed", and its images for microcontrollers."""

import shutil
import subprocess
from pathlib import Path

import legato
import numpy as np
import pytest
from harness import BACKENDS, Net, assert_same, compile_for, reloaded
from ir_files import real_file
from test_ir_legacy import two_memories
from test_models import FOLDER

from bench.catalog import MODELS, relative_error
from bench.oracle import run_joined

CORTEX_M = Path(__file__).with_name("cortex_m")
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


def like(feeds, count, seed=1):
    net = Net(seed=seed)
    return [{name: net.random(*x.shape) for name, x in feeds.items()} for _ in range(count)]


def fixed(model, samples, device="cpu", **options):
    return legato.compile(model, device, precision="fixed", samples=samples, **options)


def joined(program, calls):
    return run_joined(program.stream().run, calls)


def worst_error(actual, expected):
    return max(relative_error(actual[name], expected[name]) for name in expected)


def c_array(array):
    return "{" + ",".join(map(str, np.ravel(array))) + "}"


def checking_program(program, calls):
    """C that steps an image through the calls, and returns 0 if it gives the program's numbers and saturations."""

    def saturations():
        return sum(count for layer, count in program.saturations.items() if not layer.startswith("input"))

    before = saturations()
    expected = joined(program, calls)
    arrays, arguments, checks = [], [], []
    for i, port in enumerate(program.inputs):
        x = np.stack([call[port.name] for call in calls])
        kind = "int16_t" if x.dtype == np.float32 else f"{x.dtype}_t"
        steps = np.clip(np.rint(x * np.float32(port.scale)), -32768, 32767).astype(int)
        arrays.append(f"static const {kind} x{i}[] = {c_array(steps)};")
        arguments.append(f", x{i} + call * MODEL_INPUT_{i}_SIZE")
    for i, port in enumerate(program.outputs):
        arrays.append(
            f"static const int16_t wanted{i}[] = {c_array(np.rint(expected[port.name] * port.scale).astype(int))};"
        )
        arrays.append(f"static int16_t y{i}[MODEL_OUTPUT_{i}_SIZE];")
        arguments.append(f", y{i}")
        size = f"MODEL_OUTPUT_{i}_SIZE"
        checks.append(f"for (int k = 0; k < {size}; ++k) {{ wrong += y{i}[k] != wanted{i}[call * {size} + k]; }}")
    return f"""#include "model.h"
        {" ".join(arrays)}
        static model_memory memory;
        int main(void) {{
          int wrong = 0;
          uint32_t saturated = 0;
          model_reset(&memory);
          for (int call = 0; call < {len(calls)}; ++call) {{
            saturated += model_run(&memory{"".join(arguments)});
            {" ".join(checks)}
          }}
          return wrong > 0 ? 10 : saturated != {saturations() - before} ? 11 : 0;
        }}
        """


def write_image(program, calls, folder):
    image = legato.export_embedded(program, shapes={name: x.shape for name, x in calls[0].items()})
    for name, text in (image.files | {"main.c": checking_program(program, calls)}).items():
        (folder / name).write_text(text)
    return image, [folder / name for name in ("main.c", "model.c", "legato_runtime.c")]


def check_image_here(program, calls, folder):
    _, sources = write_image(program, calls, folder)
    subprocess.run(["cc", *STRICT, *sources, "-o", folder / "main"], check=True)
    assert subprocess.run([folder / "main"], check=False).returncode == 0


def recurrent(kind, gates, *more, **attributes):
    def build(n):
        weights = n.random(2, gates * 9, 5), n.random(2, gates * 9, 9) / 2, n.random(2, 2 * gates * 9)
        given = [n.random(*shape) if shape else None for shape in more]
        return getattr(n, kind)(
            n.input(4, 2, 5), *weights, *given, hidden_size=9, direction="bidirectional", outputs=2, **attributes
        )

    return build


def long_loop(n):
    weights = n.random(6, 6) / 3
    x = n.input(1, 6)
    body = n.subgraph(
        [(7, []), (9, []), (1, [1, 6])], lambda _, goes_on, h: [goes_on, n.Tanh(n.Add(n.MatMul(h, weights), x))]
    )
    return n.Loop(np.int64(40), None, x, body=body)


LAYERS = {
    "affine": lambda n: n.Relu(n.Gemm(n.input(3, 70), n.random(20, 70), n.random(20), transB=1)),
    "weights on the left": lambda n: n.MatMul(n.random(2, 5, 8), n.input(8, 17)),
    "product of inputs": lambda n: n.MatMul(n.input(2, 4, 33), n.input(33, 3)),
    "diagonal": lambda n: n.Sub(n.random(9), n.Div(n.Add(n.input(4, 9), n.random(4, 1)), n.random(9, low=1, high=2))),
    "sums": lambda n: n.Sub(n.Add(n.input(3, 8), n.Mul(n.input(8), 40.0)), n.Mul(n.input(3, 1), n.input(3, 8))),
    "convolution": lambda n: n.Clip(
        n.Conv(n.input(2, 4, 9, 8), n.random(6, 4, 3, 2), n.random(6), strides=[2, 1], pads=[1, 0, 2, 1]), 0.0, 2.0
    ),
    "groups": lambda n: n.Conv(n.input(1, 6, 12), n.random(4, 3, 3), group=2, dilations=[3], pads=[4, 0]),
    "depthwise": lambda n: n.Conv(n.input(1, 5, 6, 6), n.random(5, 1, 3, 3), group=5),
    "transposed": lambda n: n.ConvTranspose(n.input(1, 3, 7), n.random(3, 2, 4), strides=[2], pads=[1, 1]),
    "max pooling": lambda n: n.MaxPool(
        n.Sub(n.input(1, 3, 7, 7), 3.0), kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4
    ),
    "average pooling": lambda n: n.AveragePool(n.input(1, 3, 7, 7), kernel_shape=[3, 3], pads=[1] * 4),
    "reductions": lambda n: [n.ReduceMean(n.input(3, 4, 5), [0, 1]), n.ReduceMin(n.input(3, 9, 2), [1])],
    "extremes": lambda n: n.Max(n.Min(n.input(4, 6), n.random(6)), n.input(4, 1)),
    "slopes": lambda n: n.PRelu(n.input(4, 6), n.random(6)),
    "copies": lambda n: n.Pad(
        n.Transpose(n.Concat(n.input(3, 4), n.Mul(n.input(3, 2), 50.0), n.random(3, 1), axis=1)), [1, 0, 0, 2]
    ),
    "activations": lambda n: [
        getattr(n, f)(n.Mul(n.input(50), 4.0))
        for f in ("Elu", "Gelu", "HardSwish", "Softsign", "LeakyRelu", "Abs", "Mish")
    ],
    "RNN": recurrent("RNN", 1, activations=["Relu", "Softsign"]),
    "GRU": recurrent("GRU", 3),
    "GRU with a bias after the product": recurrent("GRU", 3, None, (2, 2, 9), linear_before_reset=1),
    "LSTM": recurrent("LSTM", 4, None, (2, 2, 9), (2, 2, 9), (2, 27), clip=1.5),
    "coupled LSTM": recurrent("LSTM", 4, input_forget=1),
    "loop": long_loop,
}


@pytest.mark.parametrize(("bits", "error"), [(16, 1e-3), (8, 2e-2)])
@pytest.mark.parametrize("layer", LAYERS)
def test_layers_are_near_f32_and_the_same_everywhere(layer, bits, error, tmp_path):
    net = Net()
    model = net.model(LAYERS[layer](net))
    samples, calls = like(net.feeds, 30), like(net.feeds, 3, seed=2)
    reference = fixed(model, samples, "reference", weight_bits=bits)
    expected = joined(reference, calls)
    assert worst_error(expected, joined(legato.compile(model, "reference"), calls)) < error
    assert reference.saturations == {}
    program = reloaded(reference, device="cpu")
    stacked = {name: np.stack([call[name] for call in calls]) for name in net.feeds}
    for target in legato.cpu_targets():
        own = reloaded(program, device_options={"target": target})
        assert_same(joined(own, calls), expected, target)
        assert_same(own.run_streams([own.stream() for _ in calls], stacked), expected, target)
    assert "reference" not in {step.kernel for step in program.plan(calls[0]).steps}
    check_image_here(program, [*calls, {name: 9 * x for name, x in calls[0].items()}], tmp_path)


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
def test_sums_are_exact_at_the_extremes(backend):
    net = Net()
    a, b = net.feed(np.full((1, 4099), -1, np.float32)), net.feed(np.full((4099, 2), -1, np.float32))
    net.feeds[b][:, 1] = 32767 / 32768
    options = {"precision": "fixed", "samples": [net.feeds], "input_scales": {a: 32768, b: 32768}}
    (y,) = compile_for(backend, net.model(net.MatMul(a, b)), **options).run(net.feeds).values()
    np.testing.assert_array_equal(y, [[4099, -4098.75]])


@pytest.mark.parametrize(("kind", "function"), [("Sigmoid", lambda x: 1 / (1 + np.exp(-x))), ("Tanh", np.tanh)])
@pytest.mark.parametrize("error", [1e-4, 5e-4, 1e-2])
def test_tables_meet_their_error_on_every_input(kind, function, error):
    net = Net()
    x = np.arange(-32768, 32768, dtype=np.float32) / 2048
    model = net.model(getattr(net, kind)(net.feed(x, "x")))
    program = fixed(model, [net.feeds], input_scales={"x": 2048}, table_error=error, table_segments=128)
    (y,) = program.run([x]).values()
    exact = function(x.astype(np.float64))
    assert error / 2 < np.abs(y - exact).max() / np.ptp(exact) <= error + 2**-15
    assert exact.min() - 1e-4 <= y.min() <= y.max() <= 1
    assert program.saturations == {}
    with pytest.raises(legato.Error, match=f"{kind}.*more than 3 segments"):
        fixed(model, [net.feeds], table_error=error, table_segments=3)


def counter():
    net = Net()
    total = net.Add(
        net.feed(np.ones((1, 4), np.float32), "x"),
        net.feed(np.zeros((1, 4), np.float32), "sum"),
        outputs=["next"],
        name="adder",
    )
    return net.model([net.Mul(total, 0.5, outputs=["y"]), total]), {"x": net.feeds["x"]}


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_saturation_is_counted_by_layer(device):
    model, feeds = counter()
    program = fixed(model, [feeds], device, state={"sum": "next"}, state_ranges={"sum": 100})
    stream = program.stream()
    for _ in range(127):
        stream.run(feeds)
    assert (program.saturations, stream.state["sum"][0, 0]) == ({}, 127)
    stream.run(feeds)
    stream.run({"x": np.float32([[np.nan, -1e30, -1, -1]])})
    assert sorted(program.saturations.values()) == [2, 4]
    assert program.saturations["input 'x'"] == 2


def test_a_state_that_keeps_growing_is_cut_short_only_where_that_is_harmless():
    net = Net()
    total = net.Add(net.feed(np.float32([1, 0.001]), "x"), net.feed(np.zeros(2, np.float32), "sum"), outputs=["next"])
    samples = [{"x": net.feeds["x"]}] * 500
    for output, scale in (net.Tanh(total), 2048), (net.Identity(total), 32):
        assert fixed(net.model([output, total]), samples, state={"sum": "next"}).states[0].scale == scale


def test_states_read_and_write_as_reals_or_as_they_are():
    model, feeds = counter()
    program = fixed(model, [feeds], state={"sum": "next"}, state_ranges={"sum": 100})
    assert [(port.dtype, port.scale) for port in program.states] == [("int16", 256)]
    stream = program.stream()
    stream.state["sum"] = [[1.5, -128, 0.001, 100]]
    np.testing.assert_array_equal(stream.raw_state["sum"], np.int16([[384, -32768, 0, 25600]]), strict=True)
    stream.raw_state["sum"] = [1, 2, 3, -256]
    for bad in 128, np.nan:
        with pytest.raises(legato.Error, match=r"state 'sum'.*would saturate"):
            stream.state["sum"] = [0, 0, 0, bad]
    np.testing.assert_array_equal(stream.state["sum"], np.float32([[1, 2, 3, -256]]) / 256, strict=True)

    moved = reloaded(program).stream(stream.snapshot())
    assert_same(moved.run_chunks({"x": np.stack([feeds["x"]] * 3)}), run_joined(stream.run, [feeds] * 3))
    with pytest.raises(legato.Error, match="another program"):
        fixed(model, [feeds], state={"sum": "next"}, state_ranges={"sum": 1000}).stream(stream.snapshot())


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"samples": like({"x": np.zeros((1, 200))}, 5)}, {"input_scales": {"x": 16384}}],
    ids=["samples", "options"],
)
def test_two_memories_pass_their_state_checks(options, is_saved):
    program = legato.compile(two_memories().load(), precision="fixed", **options)
    stream = (reloaded(program) if is_saved else program).stream()
    assert list(stream.state) == ["r_1-3", "c_1-3"]
    stream.state["r_1-3"] = stream.state["c_1-3"] = np.full((1, 200), 13, np.float32)
    stream.reset("r_1-3")
    assert [np.unique(state).tolist() for state in stream.state.values()] == [[0], [13]]
    x, r, c = (Net(seed=seed).random(1, 200) for seed in range(3))
    stream.state["r_1-3"], stream.state["c_1-3"] = r, c
    stream.run([x])
    np.testing.assert_allclose(stream.state["c_1-3"], x * r * c, atol=2e-3)
    np.testing.assert_allclose(stream.state["r_1-3"], 1 / (1 + np.exp(-x * r * c)), atol=2e-3)


@pytest.mark.parametrize(("dtype", "scale"), [(np.int16, 32768), (np.uint8, 255)])
def test_inputs_may_be_integers(dtype, scale, tmp_path):
    net = Net()
    model = net.model(net.Conv(net.input(1, 3, 8), net.random(4, 3, 3)))
    formats = {"x0": legato.Format(dtype, "NWC", scale=scale)}
    calls = [{"x0": net.random(1, 8, 3, dtype=dtype, low=-scale, high=scale - 1)} for _ in range(9)]
    program = fixed(model, calls, formats=formats)
    assert worst_error(joined(program, calls), joined(legato.compile(model, formats=formats), calls)) < 1e-3
    check_image_here(program, calls, tmp_path)


@pytest.mark.parametrize(("kind", "low", "high"), [("Sigmoid", -14, -10), ("Sigmoid", -9, -6), ("Tanh", -1e-4, 1e-4)])
def test_a_function_of_which_only_a_tail_is_used(kind, low, high):
    net = Net()
    model = net.model(getattr(net, kind)(net.input(1, 4)))
    samples = [{"x0": net.random(1, 4, low=low, high=high)} for _ in range(40)]
    assert worst_error(joined(fixed(model, samples), samples), joined(legato.compile(model), samples)) < 2e-3


def test_a_model_that_sixteen_bits_would_ruin_is_refused():
    net = Net()
    model = net.model(
        net.MaxPool(net.Pad(net.input(1, 2, 6), [0, 0, 1, 0, 0, 1], -1e4), kernel_shape=[3], outputs=["y"])
    )
    with pytest.raises(legato.Error, match=r"'y' has a relative error of 0\.\d+ on the samples"):
        fixed(model, like(net.feeds, 20))
    assert legato.quantize(model, precision="fixed", samples=like(net.feeds, 20), max_error=0.9).report.error > 0.1


def test_open_axes_stay_open():
    net = Net()
    model = net.model(
        net.Tanh(net.Conv(net.input(1, 2, 20), net.random(3, 2, 3), pads=[1, 1], strides=[2])), {"x0": ["n", 2, "time"]}
    )
    program, longer = fixed(model, like(net.feeds, 9)), [{"x0": net.random(2, 2, 77)}]
    assert worst_error(joined(program, longer), joined(legato.compile(model), longer)) < 1e-3
    with pytest.raises(legato.Error, match="an image needs its shape"):
        legato.export_embedded(program)


def test_all_that_cannot_be_expressed_is_named_at_once():
    net = Net()
    x = net.Relu(net.Softmax(net.input(2, 8), name="soft"), name="fine")
    model = net.model([net.Div(x, net.input(2, 8), name="ratio"), net.ArgMax(x, name="best")])
    with pytest.raises(legato.Error, match=r"cannot express .*soft.*ratio.*best") as caught:
        fixed(model, [net.feeds])
    assert "fine" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[
            ({"input_scales": {"x": bad}}, "scale of input 'x' must be positive and finite")
            for bad in (0, -1, np.inf, np.nan)
        ],
        *[({"state_ranges": {"sum": bad}}, "range of state 'sum' must be positive and finite") for bad in (0, np.inf)],
        *[({"table_error": bad}, "table's error must be") for bad in (0, 1e-9, np.nan, 1)],
        ({"input_scales": {"z": 1}}, "no input 'z'"),
        ({"state_ranges": {"x": 1}}, "no state 'x'"),
        ({"weight_bits": 4}, "8 or 16 bits"),
        ({"weight_bits": "many"}, "weight_bits cannot be 'many'"),
        ({"table_segments": 0}, "0 segments"),
        ({"samples": None}, "needs samples, or else a scale for input 'x'"),
        ({"samples": [{}]}, "sample 0: input 'x' is missing"),
        ({"samples": [{"x": np.full((1, 4), np.nan, np.float32)}]}, "sample 0: input 'x' reaches nan"),
        ({"precision": "int16"}, "for the precision 'fixed'"),
        ({"time_axis": {"x": 0}}, "time axis"),
    ],
)
def test_bad_options_are_explained(options, message):
    model, feeds = counter()
    with pytest.raises(legato.Error, match=message):
        legato.compile(model, **{"precision": "fixed", "samples": [feeds], "state": {"sum": "next"}} | options)


def test_names_stay_text_in_an_image(tmp_path):
    net = Net()
    model = net.model(net.Relu(net.feed(net.random(3), '"\n#error */ ??/ \\ é')))
    program = fixed(model, [net.feeds])
    check_image_here(program, [net.feeds], tmp_path)
    with pytest.raises(legato.Error, match="cannot start C names"):
        legato.export_embedded(program, "../x")
    with pytest.raises(legato.Error, match="precision 'fixed'"):
        legato.export_embedded(legato.compile(model))


def real_case(name):
    if name not in MODELS:
        return real_file(name), {}, like({"data": np.zeros((1, 10, 16))}, 140)
    if not FOLDER.is_dir():
        pytest.skip("set LEGATO_MODELS to a folder of the benchmark's models")
    entry, rng = MODELS[name], np.random.default_rng(0)
    return entry.locate(FOLDER), {"state": entry.state}, [entry.feeds(rng) for _ in range(140)]


REAL = ["firered_vad_stream", "g1_policy", "mnist", "dtln_1", "bidirectional_gru_v6"]


@pytest.mark.parametrize("name", REAL)
def test_real_models(name):
    path, options, calls = real_case(name)
    program = fixed(path, calls[:100], **options)
    actual = joined(program, calls[100:])
    assert worst_error(actual, joined(legato.compile(path, **options), calls[100:])) < 1e-2
    assert_same(
        joined(reloaded(program, device="reference"), calls[100:105]), {key: y[:5] for key, y in actual.items()}
    )


@pytest.mark.skipif(
    not all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])),
    reason="needs gcc-arm-none-eabi and qemu-system-arm",
)
@pytest.mark.parametrize("name", [*REAL, "GRU"])
def test_a_cortex_m_gives_the_same_bits(name, tmp_path, monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # A sanitizer would check qemu too.
    net = Net()
    path, options, calls = real_case(name) if name in REAL else (net.model(LAYERS[name](net)), {}, like(net.feeds, 40))
    program = reloaded(fixed(path, calls, weight_bits=8 if name == "g1_policy" else 16, **options))
    image, sources = write_image(program, calls[:4], tmp_path)
    build = ["arm-none-eabi-gcc", *STRICT, "-mcpu=cortex-m3", "-mthumb", "-Os", "-ffreestanding", "-nostdlib"]
    # With no library at all, any use of floating point or the heap would fail to link.
    subprocess.run(
        [*build, "-T", CORTEX_M / "board.ld", CORTEX_M / "start.c", *sources, "-o", tmp_path / "image"], check=True
    )
    board = [
        "qemu-system-arm",
        "-M",
        "mps2-an385",
        "-nographic",
        "-semihosting",
        "-nic",
        "none",
        "-kernel",
        tmp_path / "image",
    ]
    assert subprocess.run(board, stdin=subprocess.DEVNULL, timeout=60, check=False).returncode == 0

    subprocess.run([*build, "-r", *sources[1:], "-o", tmp_path / "own.o"], check=True)
    flash = int(subprocess.check_output(["arm-none-eabi-size", tmp_path / "own.o"]).splitlines()[1].split()[0])
    assert 0 < flash - image.flash_bytes < 1500
