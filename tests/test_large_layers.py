"""What only large layers get: Winograd's forms, crossed products, bands and threads."""

import json
import os
import threading
from concurrent.futures import wait

import legato
import numpy as np
import pytest
from harness import Net, assert_close, check

EAGER = {"algorithms": "eager"}
SEEDS = int(os.environ.get("LEGATO_TEST_SEEDS", 60))


def conv(net, x, outputs, inputs, *kernel, **attributes):
    weights = net.random(outputs, inputs, *kernel) * np.float32((3 / (inputs * np.prod(kernel))) ** 0.5)
    attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
    return net.Conv(x, weights, net.random(outputs), **attributes)


def dense(net, x, inputs, outputs, **attributes):
    return net.Add(
        net.MatMul(x, net.random(inputs, outputs) / np.float32(inputs**0.5), **attributes), net.random(outputs)
    )


def inverted_residuals(net, side=56, batch=1):
    x = net.Relu(conv(net, net.input(batch, 3, 2 * side, 2 * side), 24, 3, 3, 3, strides=[2, 2]))
    for kernel in 3, 5:
        wide = net.Clip(conv(net, x, 144, 24, 1, 1), 0.0, 6.0)
        wide = conv(net, wide, 144, 1, kernel, kernel, group=144)
        x = net.Add(x, conv(net, net.Mul(wide, net.Sigmoid(wide)), 24, 144, 1, 1))
    return net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def residual_block(net, side=40, batch=1):
    x = conv(net, net.input(batch, 8, side, side + 3), 72, 8, 1, 1)
    y = net.Relu(net.Add(conv(net, net.Relu(conv(net, x, 72, 72, 3, 3)), 72, 72, 3, 3), x))
    return [y, net.GlobalAveragePool(y)]


def encoder(net, side=300, batch=1):
    x = net.LayerNormalization(net.input(batch, side, 96), net.random(96), net.random(96))
    q, k, v = (net.Transpose(net.Reshape(dense(net, x, 96, 96), [0, 0, 3, 32]), perm=[0, 2, 1, 3]) for _ in range(3))
    scores = net.Softmax(net.Add(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])), net.input(batch, 1, 1, side)))
    mixed = net.MatMul(net.Where(net.IsNaN(scores), 0.0, scores), v)
    x = net.Add(x, dense(net, net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 96]), 96, 96))
    wide = dense(net, x, 96, 520)
    return net.Add(x, dense(net, net.Mul(net.Mul(wide, net.Add(net.Erf(net.Div(wide, 2**0.5)), 1.0)), 0.5), 520, 96))


def vocoder(net, side=900, batch=1):
    x = net.LeakyRelu(
        net.ConvTranspose(net.input(batch, 16, side), net.random(16, 40, 8) / 8, net.random(40), strides=[4])
    )
    for kernel, dilation in (3, 1), (7, 3), (11, 5):
        x = net.Add(x, conv(net, x, 40, 40, kernel, dilations=[dilation], pads=[kernel // 2 * dilation] * 2))
    return x


def recurrent(net, side=60, batch=5):
    x = net.Gather(net.random(50, 64), net.feed(net.random(side, batch, dtype=np.int64, low=0, high=49)))
    weights = net.random(2, 160, 64) / 8, net.random(2, 160, 40) / 8
    return net.LSTM(x, *weights, hidden_size=40, direction="bidirectional")


MODELS = [inverted_residuals, residual_block, encoder, vocoder, recurrent]


def kernels_of(program, feeds):
    with legato.Profiler() as profiler:
        program.run(feeds)
    return {step.kernel for step in profiler.steps}


@pytest.mark.parametrize("build", MODELS)
def test_blocks_of_real_models(build):
    net = Net()
    check(net, build(net, side=19, batch=2), terms=2048, open_axes=False)


@pytest.mark.parametrize("algorithms", ["fastest", "plain", "eager"])
@pytest.mark.parametrize("build", MODELS)
def test_any_number_of_threads_gives_the_same_bits(build, algorithms):
    net = Net()
    model, options = net.model(build(net)), {"algorithms": algorithms}
    alone = legato.compile(model, threads=1, device_options=options).run(net.feeds)
    assert_close(alone, legato.compile(model, device_options={"algorithms": "plain"}).run(net.feeds), 2048)
    for threads in 2, 3, 7, 16:
        shared = legato.compile(model, threads=threads, device_options=options).run(net.feeds)
        assert all(np.array_equal(shared[name], alone[name]) for name in alone), threads


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_convolutions(seed):
    net = Net(seed=seed)
    rng = net.rng
    rank, channels = rng.integers(1, 3), int(rng.choice([2, 5, 16, 21, 70]))
    x = net.input(rng.integers(1, 3), channels, *rng.integers(14, 30, rank) * (3 - rank) ** 2)
    for _ in range(3):
        kernel = [3] * rank if rng.random() < 0.4 else rng.choice([1, 2, 3, 4, 5, 6, 7, 9, 10], rank).tolist()
        dilations = rng.choice([1, 1, 1, 2, 3], rank).tolist()
        spans = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
        before = [int(rng.integers(0, span + 2)) for span in spans]
        window = {"dilations": dilations, "strides": rng.choice([1, 1, 1, 2], rank).tolist()}
        window["pads"] = before + [max(span - pad, 0) for span, pad in zip(spans, before, strict=True)]
        outputs = int(rng.choice([3, 17, 40, 66]))
        if rng.random() < 0.4:
            x = conv(net, x, channels, 1, *kernel, group=channels, **window)
        else:
            x, channels = conv(net, x, outputs, channels, *kernel, **window), outputs
        x = rng.choice([net.Relu, net.Tanh, net.LeakyRelu, lambda y: net.Add(y, net.Sin(y))])(x)
    check(net, x, terms=2048, open_axes=False)


def test_a_crossed_product_is_as_accurate_for_rows_columns_and_terms_of_any_size():
    net = Net()
    rows, terms, columns = (10 ** net.rng.uniform(-r, r, count) for r, count in ((25, (40, 1)), (4, 900), (5, 70)))
    x = (np.maximum(net.rng.normal(size=(40, 900)), 0) * rows * terms).astype(np.float32)
    weights = (net.rng.normal(size=(900, 70)) / terms[:, None] * columns).astype(np.float32)
    y = net.MatMul(net.feed(x), weights)
    program = legato.compile(net.model(y), device_options=EAGER)
    assert kernels_of(program, net.feeds) == {"crossed product"}
    error = (program.run(net.feeds)[y] - x.astype(float) @ weights) / (rows * columns * 450**0.5)
    assert np.sqrt(np.mean(error**2)) < 6e-7
    assert np.abs(error).max() < 5e-6


def test_a_crossed_product_keeps_zeros_and_what_is_not_finite_to_their_rows():
    net = Net()
    x, weights = net.random(20, 500), net.random(500, 40)
    x[1], x[2, 7], x[3, 450], weights[:, 5] = 0, np.inf, np.nan, 0
    y = net.MatMul(net.feed(x), weights)
    got = legato.compile(net.model(y), device_options=EAGER).run(net.feeds)
    assert_close(got, legato.compile(net.model(y), "reference").run(net.feeds), 500)
    assert not got[y][1].any()
    assert not got[y][4:, 5].any()


def test_weights_with_structure_are_not_crossed():
    net = Net()
    x = net.feed(net.random(64, 128) * np.repeat(np.float32([1e8, 1]), 64))
    y = net.MatMul(x, np.eye(128, dtype=np.float32)[::-1])
    assert np.array_equal(legato.compile(net.model(y), device_options=EAGER).run(net.feeds)[y], net.feeds[x][:, ::-1])


@pytest.mark.parametrize(
    "unweighted", [np.s_[7, :], np.s_[7, 1:], np.s_[1:, 1:20]], ids=["row", "most of one", "columns"]
)
def test_a_huge_input_does_not_reach_results_that_give_it_no_weight(unweighted):
    net = Net()
    x, weights = net.random(64, 384), net.random(384, 384)
    x[:, 7], weights[unweighted] = 1e24, 0
    y = net.MatMul(net.feed(x), weights)
    got = legato.compile(net.model(y), device_options=EAGER).run(net.feeds)[y]
    np.testing.assert_allclose(got[:, 1:20], x.astype(float) @ weights[:, 1:20], atol=1e-4)


@pytest.mark.parametrize("algorithms", ["fastest", "eager"])
@pytest.mark.parametrize("rows", range(3, 12))
def test_bands_whose_overlaps_cover_an_axis_only_in_the_middle(rows, algorithms):
    net, (channels, columns) = Net(), (256, 48) if algorithms == "fastest" else (8, 6)
    tokens = net.Transpose(net.MatMul(net.input(1, rows * columns, 16), net.random(16, channels)), perm=[0, 2, 1])
    y = net.Conv(net.Reshape(tokens, [1, channels, rows, columns]), net.random(4, channels, 3, 3), pads=[1] * 4)
    got = legato.compile(net.model(y), device_options={"algorithms": algorithms}).run(net.feeds)
    assert_close(got, legato.compile(net.model(y), "reference").run(net.feeds), 4096)


def test_a_request_takes_a_buffer():
    net = Net()
    y = net.Neg(net.input(3))
    request = legato.compile(net.model(y)).run_async([memoryview(net.feeds["x0"])])
    assert np.array_equal(request.result()[y], -net.feeds["x0"])


def test_large_convolutions_take_winograds_form_unless_asked_not_to():
    net = Net()
    model = net.model(residual_block(net))
    assert "winograd in" in kernels_of(legato.compile(model), net.feeds)
    plain = kernels_of(legato.compile(model, device_options={"algorithms": "plain"}), net.feeds)
    assert not plain & {"winograd in", "crossed product"}


@pytest.mark.parametrize("side", [1200, 2000, 4000])
def test_attention_never_holds_all_its_scores(side):
    net = Net()
    program = legato.compile(net.model(encoder(net, side=side)), threads=1)
    with legato.Profiler() as profiler:
        program.run(net.feeds)
    sizes = [event["args"]["bytes"] for event in json.loads(profiler.trace())["traceEvents"]]
    assert max(sizes) < side * side * 4


def test_a_profile_counts_under_the_models_own_names():
    net = Net()
    y = net.Tanh(dense(net, net.input(30, 64), 64, 48, name='first "layer"'), name="squash")
    program = legato.compile(net.model(y), threads=1)
    with legato.Profiler() as profiler:
        with pytest.raises(legato.Error, match="another profiler is already recording"):
            legato.Profiler()
        for _ in range(3):
            program.run(net.feeds)
    program.run(net.feeds)
    product, squash = profiler.steps
    assert (product.node, squash.node) == ("node 'first \"layer\"' (MatMul)", "node 'squash' (Tanh)")
    assert (product.multiply_adds, squash.multiply_adds) == (3 * 30 * 64 * 48, 0)
    assert (product.bytes, squash.bytes) == (3 * 4 * (30 * 64 + 64 * 48 + 30 * 48), 3 * 4 * 2 * 30 * 48)
    assert min(product.seconds, product.share_of_ceiling) > 0
    assert [event["name"] for event in json.loads(profiler.trace())["traceEvents"]] == [product.node, squash.node] * 3


def test_a_failure_on_another_thread_reaches_the_caller():
    net = Net()
    y = net.Gather(net.random(100, 512), net.feed(np.arange(4000) % 100), name="rows")
    program = legato.compile(net.model(y), threads=4)
    with pytest.raises(legato.Error, match=r"'rows'.*index 100 is outside"):
        program.run([np.append(np.zeros(3999, np.int64), 100)])
    assert program.run(net.feeds)[y].shape == (4000, 512)


def test_requests_run_on_copies_of_their_inputs_and_call_back():
    net = Net()
    program = legato.compile(net.model(residual_block(net)))
    x, called = net.feeds["x0"], threading.Event()
    expected, requests = [], []
    for _ in range(8):
        x += 1
        expected.append(program.run([x]))
        requests.append(program.run_async({"x0": x}))
    wrong = program.run_async([x[0]])
    wrong.add_done_callback(lambda _: called.set())
    wait(requests)
    for request, wanted in zip(requests, expected, strict=True):
        assert all(np.array_equal(request.result()[name], wanted[name]) for name in wanted)
    assert called.wait(60)
    assert isinstance(wrong.exception(), legato.Error)


def test_the_weights_of_a_large_file_are_checked_when_they_are_read(tmp_path):
    net = Net()
    weights, path = net.random(1500, 1500), tmp_path / "large.onnx"
    y = net.MatMul(net.input(1, 1500), weights)
    content = net.model(y)
    path.write_bytes(content)
    model = legato.load(path)
    program = legato.compile(model)
    expected = program.run(net.feeds)
    for changed in content.replace(weights[700].tobytes(), bytes(6000)), content[:1000]:
        path.write_bytes(changed)
        with pytest.raises(legato.Error, match=r"large\.onnx: the file has changed since it was loaded"):
            legato.compile(model)
        assert np.array_equal(program.run(net.feeds)[y], expected[y])
    path.write_bytes(content)
    path.unlink()
    assert np.array_equal(*model.weights.values(), weights)
