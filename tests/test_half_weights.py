"""Weights that are kept as f16, because they were asked to be or already are."""

import legato
import numpy as np
import onnx
import pytest
from harness import BACKENDS, Net, assert_close, check, compile_for, reloaded

from bench.catalog import relative_error


def product(rows, depth, columns):
    return lambda net, weights: net.MatMul(net.Relu(net.input(rows, depth)), weights(depth, columns))


def recurrent(kind, gates, size, **attributes):
    def build(net, weights):
        own = weights(2, gates * size, 40), weights(2, gates * size, size), net.random(2, 2 * gates * size)
        return getattr(net, kind)(net.input(3, 5, 40), *own, hidden_size=size, direction="bidirectional", **attributes)

    return build


LAYERS = {
    **{f"{rows} rows": product(rows, 150, 203) for rows in (1, 2, 7, 30)},
    "few columns": product(16, 300, 24),
    "deep": product(25, 1300, 70),
    "convolution": lambda net, weights: net.Conv(net.input(1, 32, 9, 9), weights(48, 16, 3, 3), group=2),
    "square convolution": lambda net, weights: net.Conv(net.input(1, 32, 12, 12), weights(32, 32, 3, 3)),
    "table": lambda net, weights: net.Gather(weights(500, 33), net.input(7, dtype=np.int64, low=-500, high=499)),
    "RNN": recurrent("RNN", 1, 70),
    "GRU": recurrent("GRU", 3, 37),
    "GRU with a bias after the product": recurrent("GRU", 3, 48, linear_before_reset=1),
    "LSTM": recurrent("LSTM", 4, 41),
}


def built(layer, keep):
    net = Net()
    return net, LAYERS[layer](net, lambda *shape: keep(net, net.random(*shape, low=-0.2, high=0.2)))


def as_halves(net, weights):
    return net.Cast(weights.astype(np.float16), to=onnx.TensorProto.FLOAT)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_files_own_halves_lose_nothing(layer):
    check(*built(layer, as_halves), terms=1500)


@pytest.mark.parametrize("layer", LAYERS)
def test_rounding_on_request_is_all_that_changes(layer):
    (net, y), (rounded, same_y) = built(layer, lambda _, weights: weights), built(layer, as_halves)
    expected = {y: legato.compile(rounded.model(same_y), "reference").run(net.feeds)[same_y]}
    for backend in [*BACKENDS, ("reference", "")]:
        assert_close(compile_for(backend, net.model(y), weights="f16").run(net.feeds), expected, 1500, str(backend))


@pytest.mark.parametrize("algorithms", ["fastest", "eager"])
@pytest.mark.parametrize("layer", ["1 rows", "deep", "convolution", "table", "LSTM"])
def test_the_file_is_half_as_large(layer, algorithms):
    def size(keep, **options):
        net, y = built(layer, keep)
        return len(legato.compile(net.model(y), device_options={"algorithms": algorithms}, **options).to_bytes())

    whole = size(lambda _, weights: weights)
    assert size(lambda _, weights: weights, weights="f16") < 0.6 * whole
    assert size(as_halves) < 0.6 * whole


@pytest.mark.parametrize("spoil", [lambda w: w.put(7, 7e4), lambda w: w.put(7, np.inf), lambda w: w.__imul__(1e-7)])
def test_a_layer_that_f16_cannot_hold_stays_in_f32(spoil):
    net = Net()
    weights = net.random(64, 64)
    spoil(weights)
    model = net.model(net.MatMul(net.input(1, 64), weights))
    (narrow,), (exact,) = (
        reloaded(legato.compile(model, weights=own)).run(net.feeds).values() for own in ("f16", "f32")
    )
    np.testing.assert_array_equal(narrow, exact)


def test_a_tied_table_is_rounded_for_both_uses():
    net = Net()
    table = net.name_of(net.random(300, 64))
    y = net.MatMul(net.Gather(table, net.feed(np.arange(40))), net.Transpose(table))
    (narrow,), (exact,) = (legato.compile(net.model(y), weights=own).run(net.feeds).values() for own in ("f16", "f32"))
    assert 1e-5 < relative_error(narrow, exact) < 1e-3


def test_other_types_are_refused():
    net, y = built("table", as_halves)
    with pytest.raises(legato.Error, match="f32 or f16, not as 'int4'"):
        legato.compile(net.model(y), weights="int4")
