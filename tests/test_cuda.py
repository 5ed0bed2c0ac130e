"""What is particular to the cuda device, on its emulation and on any real GPU. The layer tests cover its operators."""

import ctypes.util
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import legato
import numpy as np
import pytest
from harness import BACKENDS, GPUS, Net, assert_close, check

from bench.catalog import relative_error

END = 2**63 - 1


@pytest.fixture(params=[device for device in GPUS if (device, "") in BACKENDS])
def gpu(request):
    return request.param


class Courier:
    """Moves arrays to and from a GPU through Legato alone: outputs stay there once one input is there."""

    def __init__(self, device):
        self.device = device

    def there(self, array):
        if self.device == "cuda":
            return pytest.importorskip("torch").from_numpy(array).cuda()
        net = Net()
        return legato.compile(net.model(net.Identity(net.feed(array))), self.device).run([Claimed(array)])[
            "Identity0_0"
        ]

    def back(self, remote, like):
        assert remote.__dlpack_device__() == (2, 0)
        net = Net()
        model = net.model(net.Identity(net.feed(like, "kept")))
        stream = legato.compile(model, self.device, state={"kept": "Identity0_0"}).stream()
        stream.state["kept"] = remote
        return stream.state["kept"]


class Claimed:
    """A NumPy array that says that it is on a GPU."""

    def __init__(self, array, gpu=0):
        self.array, self.gpu = array, gpu

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream):
        assert stream == 1
        return self.array.__dlpack__()


def recurrent_net(size=96):
    """A look-up that can fail, an LSTM and a cache that slides."""
    net = Net()
    x = net.Add(net.input(1, 1, 40), net.Gather(net.random(10, 40), net.feed([3], "token")))
    h, c = (net.feed(np.zeros((1, 1, size), np.float32), name) for name in "hc")
    weights = net.random(1, 4 * size, 40) / 4, net.random(1, 4 * size, size) / 4
    net.LSTM(x, *weights, None, None, h, c, hidden_size=size, outputs=["", "next_h", "next_c"])
    both = net.Concat(net.feed(np.zeros((1, 5, size), np.float32), "past"), "next_h", axis=1)
    net.Slice(both, [1], [END], [1], outputs=["next_past"])
    net.Softmax(net.MatMul(both, net.random(size, 64)), outputs=["y"])
    state = {name: f"next_{name}" for name in ("h", "c", "past")}
    return net, net.model(["y", *state.values()]), state


def draw(net, *leading):
    return {"x0": net.random(*leading, 1, 1, 40), "token": net.random(*leading, 1, dtype=np.int64, low=0, high=9)}


def image_net():
    net = Net()
    x = net.Relu(net.Conv(net.input(2, 3, 20, 20), net.random(16, 3, 3, 3) / 4, net.random(16), pads=[1] * 4))
    y = net.Relu(net.Add(net.Conv(x, net.random(16, 16, 3, 3) / 8, net.random(16), pads=[1] * 4), x))
    y = net.Clip(net.Conv(net.MaxPool(y, kernel_shape=[2, 2]), net.random(16, 1, 3, 3), group=16), 0.0, 6.0)
    y = net.Transpose(net.Reshape(net.Conv(y, net.random(64, 16, 1, 1) / 4), [2, 64, -1]), perm=[0, 2, 1])
    y = net.LayerNormalization(y, net.random(64), net.random(64))
    heads = net.Transpose(net.Reshape(net.MatMul(y, net.random(64, 64) / 8), [2, -1, 4, 16]), perm=[0, 2, 1, 3])
    scores = net.Softmax(net.MatMul(heads, net.Transpose(heads, perm=[0, 1, 3, 2])))
    return net, net.Reshape(net.Transpose(net.MatMul(scores, heads), perm=[0, 2, 1, 3]), [2, -1, 64])


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="this machine has NVIDIA's driver")
def test_without_a_driver_it_is_an_error():
    net = Net()
    assert "cuda" not in legato.devices()
    with pytest.raises(legato.Error, match=r"device 'cuda' (needs NVIDIA's driver|was not built)"):
        legato.compile(net.model(net.Relu(net.input(3))), "cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_options": {"gpu": 999}}, "there is no GPU 999; this machine has"),
        ({"device_options": {"gpu": "first"}}, "the option 'gpu' is a number from 0 up, not 'first'"),
        (
            {"device_options": {"libraries": "on"}},
            "the option 'libraries' is one of auto, always, never, insist, not 'on'",
        ),
        ({"device_options": {"host": "off"}}, r"node 'rank' \(TopK\): it would run on the host"),
        ({"precision": "int4"}, "has no precision 'int4'; it has f32, tf32, f16, bf16"),
    ],
)
def test_wrong_options(gpu, options, message):
    net = Net()
    with pytest.raises(legato.Error, match=message):
        legato.compile(net.model(net.TopK(net.input(9), [2], outputs=2, name="rank")), gpu, **options)


def test_a_network_of_library_steps_and_kernels():
    check(*image_net(), terms=2048)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_run_is_one_graph_with_few_nodes(precision):
    if "emulated_cuda" not in GPUS:
        pytest.skip("only the emulation counts them")
    net, y = image_net()
    program = legato.compile(net.model(y), "emulated_cuda", precision=precision)
    for _ in range(2):
        program.run(net.feeds)
    plugin = ctypes.CDLL(Path(os.environ["LEGATO_PLUGIN_PATH"], "liblegato_emulated_cuda.so"))
    # The call's table, six steps on images, the norm, a product, two copies of heads, attention in three, two copies.
    assert plugin.nodes_of_last_graph() == 16


@pytest.mark.parametrize("options", [{"libraries": "never"}, {"gpu": 1}], ids=["by choice", "when they refuse"])
def test_kernels_stand_in_for_the_libraries(gpu, options):
    if gpu == "cuda" and "gpu" in options:
        pytest.skip("only the emulation has libraries that refuse")
    net, y = image_net()
    program = legato.compile(net.model(y), gpu, device_options=options | {"host": "off"})
    assert_close(program.run(net.feeds), legato.compile(net.model(y), "reference").run(net.feeds), 2048)


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("f32", 0, 2e-6), ("tf32", 0, 4e-3), ("f16", 5e-5, 4e-3), ("bf16", 4e-4, 3e-2)]
)
def test_precisions(gpu, precision, least, most):
    net, y = image_net()
    program = legato.compile(net.model(y), gpu, precision=precision, device_options={"libraries": "insist"})
    result, again = (program.run(net.feeds)[y] for _ in range(2))
    np.testing.assert_array_equal(again, result)
    assert result.dtype == np.float32
    assert least <= relative_error(result, legato.compile(net.model(y), "reference").run(net.feeds)[y]) <= most


@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_mask_is_not_narrowed(gpu, precision, is_constant):
    net, lowest = Net(), np.finfo(np.float32).min
    mask = np.full(64, lowest) if is_constant else net.feed(np.where(np.tri(64, k=-1), np.float32(0), lowest))
    model = net.model(net.Softmax(net.Add(net.MatMul(net.input(64, 16), net.input(16, 64)), mask), outputs=["y"]))
    expected = legato.compile(model, "reference").run(net.feeds)["y"]
    narrow = legato.compile(model, gpu, precision=precision).run(net.feeds)["y"]
    assert relative_error(narrow, expected) < 2e-2


def test_a_spectrum_is_not_narrowed(gpu):
    net = Net()
    model = net.model(net.DFT(net.input(40, 512, 1, low=0, high=300)))
    expected = legato.compile(model, "reference").run(net.feeds)
    assert_close(legato.compile(model, gpu, precision="f16").run(net.feeds), expected, 512)


def test_a_weight_is_never_clipped(gpu):
    net = Net()
    model = net.model(net.MatMul(net.input(64, 64), np.full((64, 64), 1e5, np.float32), name="big"))
    with pytest.raises(legato.Error, match=r"node 'big' .*the weight 100000 is too large for f16; use bf16"):
        legato.compile(model, gpu, precision="f16")


@pytest.mark.parametrize("count", [1, 3, 100, 3100])
def test_any_number_of_streams(gpu, count):
    net, model, state = recurrent_net(64)
    programs = [legato.compile(model, device, state=state) for device in (gpu, "cpu")]
    crowds = [[program.stream() for _ in range(count + 2)] for program in programs]
    for _ in range(3):
        chosen, feeds = net.rng.permutation(count + 2)[:count], draw(net, count)
        ours, expected = (
            p.run_streams([all[i] for i in chosen], feeds) for p, all in zip(programs, crowds, strict=True)
        )
        assert_close(ours, expected, 4096)
    for ours, expected in zip(crowds[0][-5:], crowds[1][-5:], strict=True):
        assert_close(dict(ours.state), dict(expected.state), 4096)


def test_a_snapshot_moves_a_live_stream(gpu):
    net, model, state = recurrent_net()
    here, there = (legato.compile(model, device, state=state) for device in ("cpu", gpu))
    settled, wanderer = here.stream(), here.stream()
    for program in (here, there, here, there):
        before = dict(wanderer.state)
        wanderer = program.stream(wanderer.snapshot())
        assert all(np.array_equal(value, wanderer.state[name]) for name, value in before.items())
        for feeds in (draw(net) for _ in range(3)):
            assert_close(wanderer.run(feeds), settled.run(feeds), 4096)


@pytest.mark.parametrize("count", [3, 32771], ids=["one group", "two"])
def test_a_failure_leaves_every_state(gpu, count):
    net, model, state = recurrent_net(2)
    program = legato.compile(model, gpu, state=state)
    streams = [program.stream() for _ in range(count)]
    for _ in range(3):
        program.run_streams(streams, draw(net, count))
    before = [stream.snapshot() for stream in streams]
    feeds = draw(net, count)
    feeds["token"][-1] = 10
    with pytest.raises(legato.Error, match=r"\(Gather\): index 10 is outside an axis of length 10"):
        program.run_streams(streams, feeds)
    assert [stream.snapshot() for stream in streams] == before
    assert np.isfinite(program.run_streams(streams, draw(net, count))["y"]).all()


@pytest.mark.parametrize(("place", "divisor", "message"), [(4, 1, "index 4 is outside"), (0, 0, "divided by zero")])
def test_failures_on_the_host_and_in_chains_leave_the_state(gpu, place, divisor, message):
    net = Net()
    update = net.Div(net.feed([8], "value"), net.feed([1], "divisor"))
    later = net.ScatterND(net.Add(net.feed([0] * 4, "table"), 1), net.feed([[0]], "place"), update)
    stream = legato.compile(net.model(later), gpu, state={"table": later}).stream()
    for _ in range(3):
        stream.run({"value": [8], "divisor": [2], "place": [[1]]})
    with pytest.raises(legato.Error, match=message):
        stream.run({"value": [8], "divisor": [divisor], "place": [[place]]})
    stream.run({"value": [8], "divisor": [1], "place": [[0]]})
    assert stream.state["table"].tolist() == [8, 5, 4, 4]


def test_graphs_outlive_a_move_of_scratch_memory(gpu):
    net = Net()
    weights = net.random(64, 64)
    y = net.Relu(net.MatMul(net.Neg(net.input(1, 64)), weights))
    program = legato.compile(net.model(y, shapes={"x0": [None, 64]}), gpu)
    for rows in (2, 2, 2, 5000, 2, 2, 2, 5000, 5000):  # The large one takes several pieces each way.
        x = net.random(rows, 64)
        assert_close(program.run([x]), {y: np.maximum(-x @ weights, 0)}, 64)


def test_calls_from_many_threads(gpu):
    net, model, state = recurrent_net(32)
    program = legato.compile(model, gpu, state=state)
    calls = [[draw(net) for _ in range(10)] for _ in range(7)]

    def live(own):
        stream = program.stream()
        return [stream.run(feeds) for feeds in own][-1]

    with ThreadPoolExecutor(len(calls)) as pool:
        for together, own in zip(list(pool.map(live, calls)), calls, strict=True):
            assert_close(together, live(own))


def stateless(net):
    net.Relu(net.Add(net.input(3, 50), net.input(3, 50)), outputs=["y"])


def shaped_by_a_value(net):
    net.Reshape(net.input(3, 50), net.feed([10, 15]), outputs=["y"])


def shaped_by_data(net):
    net.NonZero(net.Relu(net.input(3, 50)), outputs=["y"])


@pytest.mark.parametrize("build", [stateless, shaped_by_a_value, shaped_by_data])
def test_arrays_on_the_gpu_go_in_and_out(gpu, build):
    net, courier = Net(), Courier(gpu)
    build(net)
    program = legato.compile(net.model("y"), gpu)
    expected = program.run(net.feeds)["y"]
    remote = {name: courier.there(value) for name, value in net.feeds.items()}
    for feeds in (remote, remote, net.feeds | {"x0": remote["x0"]}):
        np.testing.assert_array_equal(courier.back(program.run(feeds)["y"], expected), expected)
    np.testing.assert_array_equal(courier.back(program.run_async(remote).result()["y"], expected), expected)


@pytest.mark.parametrize("verb", ["run_streams", "run_chunks"])
def test_stacked_arrays_on_the_gpu(gpu, verb):
    (net, model, state), courier = recurrent_net(), Courier(gpu)
    program, feeds = legato.compile(model, gpu, state=state), draw(net, 5)

    def run(given):
        streams = [program.stream() for _ in range(5)]
        return (program.run_streams(streams, given) if verb == "run_streams" else streams[0].run_chunks(given))["y"]

    expected = run(feeds)
    np.testing.assert_array_equal(
        courier.back(run({k: courier.there(v) for k, v in feeds.items()}), expected), expected
    )


def test_arrays_on_the_gpu_along_a_time_axis(gpu):
    net, courier = Net(), Courier(gpu)
    y = net.Conv(net.input(1, 8, 6), net.random(4, 8, 3), pads=[2, 0])
    program, x = legato.compile(net.model(y), gpu, time_axis={"x0": 2}), net.random(3, 1, 8, 6)
    here, there = (program.run_streams([program.stream() for _ in x], [given])[y] for given in (x, courier.there(x)))
    for expected, remote in zip(here, there, strict=True):
        np.testing.assert_array_equal(courier.back(remote, expected), expected)


def test_arrays_that_a_program_cannot_take(gpu):
    net = Net()
    model, x = net.model(net.Relu(net.input(4, 4))), net.feeds["x0"]
    with pytest.raises(legato.Error, match=r"'x0' is on GPU 0, where the program, on cpu .*, is not"):
        legato.compile(model).run([Claimed(x)])
    program = legato.compile(model, gpu)
    for given, message in (
        (Claimed(x, gpu=3), "'x0' is on GPU 3"),
        (Claimed(x.T), "'x0' is on the GPU, where it must be contiguous"),
        (Claimed(x.astype(np.complex64)), "'x0' has elements of a type that is not supported"),
        (Claimed(x.astype(np.int32)), r"input 'x0' must be float32\[4, 4\], not int32"),
    ):
        with pytest.raises(legato.Error, match=message):
            program.run([given])


def test_pytorch_shares_memory_and_order_with_it():
    if "cuda" not in GPUS:
        pytest.skip("it needs a GPU")
    torch, net = pytest.importorskip("torch"), Net()
    y = net.Neg(net.input(1024, 1024))
    program = legato.compile(net.model(y), "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(1024, 1024, device="cuda")
        for _ in range(200):  # It is still at work when the call begins.
            x = x @ torch.eye(1024, device="cuda") + 1
        result = torch.from_dlpack(program.run([x])[y])
        assert result.is_cuda
        assert bool((result == -201).all())
