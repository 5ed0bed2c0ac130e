"""Attention, the fused layers of optimised transformers, Einsum and quantization, set against ONNX Runtime."""

import legato
import numpy as np
import onnx
import pytest
from harness import Net, assert_close, check, run_onnxruntime
from onnx.reference import ReferenceEvaluator

MICROSOFT = {"domain": "com.microsoft"}


def check_with_standard(net, outputs, terms=1):
    """For the operators that ONNX Runtime lacks: the oracle is the standard's own evaluator."""
    model = net.model(outputs)
    actual = legato.compile(model, "reference").run(net.feeds)
    expected = ReferenceEvaluator(onnx.load_from_string(model)).run(None, net.feeds)
    assert_close(actual, dict(zip(actual, expected, strict=True)), terms, "of the standard")
    check(net, outputs, terms, peer=False)


def integers(values):
    return np.array(values, np.int32)


def angles(net, rows, pairs):
    turns = net.random(rows, pairs, low=-3, high=3)
    return np.cos(turns), np.sin(turns)


@pytest.mark.parametrize("key_heads", [1, 2, 4])
@pytest.mark.parametrize("options", [{}, {"is_causal": 1}, {"softcap": 0.5, "scale": 0.7}])
def test_attention_with_a_past(key_heads, options):
    net = Net(opset=24)
    new = net.input(2, 4, 3, 8), net.input(2, key_heads, 3, 8), net.input(2, key_heads, 3, 6)
    past = net.input(2, key_heads, 5, 8), net.input(2, key_heads, 5, 6)
    check(net, net.Attention(*new, net.input(2, 1, 3, 8), *past, outputs=3, **options), terms=8)


def test_attention_decodes_as_it_reads_a_whole_sequence():
    net = Net(opset=24)
    x, past_key, past_value = net.input(1, 7, 16), net.input(1, 2, 0, 4), net.input(1, 2, 0, 4)
    key, value = (net.MatMul(x, net.random(16, 8)) for _ in range(2))
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
    y, keys, values = outputs = net.Attention(x, key, value, None, past_key, past_value, outputs=3, **options)
    shapes = {x: (1, "new", 16), past_key: (1, 2, "past", 4), past_value: (1, 2, "past", 4)}
    stream = legato.compile(net.model(outputs, shapes), state={past_key: keys, past_value: values}).stream()
    steps = [stream.run({x: chunk})[y] for chunk in np.split(net.feeds[x], [3, 4, 5], axis=1)]
    expected = run_onnxruntime(net.model(outputs), net.feeds)
    assert_close({y: np.concatenate(steps, 1), keys: stream.state[past_key]}, {k: expected[k] for k in (y, keys)}, 16)


PADDING_MASKS = {
    "none": lambda total: None,
    "ends": lambda total: integers([total, 2]),
    "flags": lambda total: integers([[1] * total, [1, 0] + [1] * (total - 2)]),
    "flags for each query": lambda total: integers([np.tri(3, total, 1), np.tri(3, total)]),
    "ends and starts": lambda total: integers([total, total - 1, 0, 0 if total == 3 else 2]),
}


def padding_mask(net, kind, total):
    mask = PADDING_MASKS[kind](total)
    return None if mask is None else net.feed(mask)


@pytest.mark.parametrize("mask", PADDING_MASKS)
@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_fused_self_attention(mask, past, unidirectional):
    net = Net()
    inputs = [net.input(2, 3, 10), net.random(10, 24), net.random(24), padding_mask(net, mask, past + 3)]
    if past:
        inputs.append(net.input(2, 2, 2, past, 4))
    y = net.Attention(*inputs, outputs=2 if past else 1, num_heads=2, unidirectional=unidirectional, **MICROSOFT)
    check(net, y, terms=10)


def test_fused_self_attention_with_wider_values_and_a_bias():
    net = Net()
    inputs = net.input(2, 3, 10), net.random(10, 28), net.random(28), padding_mask(net, "flags", 3)
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "scale": 0.3, "mask_filter_value": -2.0}
    check(net, net.Attention(*inputs, None, net.input(1, 2, 3, 3), **options, **MICROSOFT), terms=10)


@pytest.mark.parametrize("mask", ["none", "ends", "flags", "flags for each query"])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_a_past(mask, unidirectional):
    net = Net()
    inputs = [net.input(2, 3, 8) for _ in range(3)] + [net.random(24), padding_mask(net, mask, 7)]
    inputs += [net.input(2, 1, 3, 7), net.input(2, 2, 4, 4), net.input(2, 2, 4, 4)]
    check(net, net.MultiHeadAttention(*inputs, outputs=3, num_heads=2, unidirectional=unidirectional, **MICROSOFT), 8)


@pytest.mark.parametrize(("key", "value"), [((2, 5, 8), (2, 5, 8)), ((2, 2, 5, 4), (2, 2, 5, 4))])
def test_multi_head_cross_attention(key, value):
    net = Net()
    inputs = net.input(2, 3, 8), net.input(*key), net.input(*value), net.random(24)
    check(net, net.MultiHeadAttention(*inputs, num_heads=2, **MICROSOFT), terms=8)


def group_query_attention(net, length, room, counts, packed=False, extras=(), **options):
    """Entry i has `counts[i]` keys after the call, and the cache has `room` rows before it."""
    batch = len(counts)
    new = [net.input(batch, length, 128), None, None] if packed else [net.input(batch, length, w) for w in (64, 32, 32)]
    is_cached = np.arange(room)[:, None] < np.reshape(counts, (-1, 1, 1, 1)) - length
    past = [net.feed(net.random(batch, 2, room, 16) * is_cached) for _ in range(2)]
    sizes = net.feed(integers(counts) - 1, "seqlens_k"), net.feed(integers(max(counts)))
    tables = angles(net, 20, 8) if options.get("do_rotary") else (None, None)
    return net.GroupQueryAttention(
        *new, *past, *sizes, *tables, *extras, outputs=3, num_heads=4, kv_num_heads=2, **options, **MICROSOFT
    )


@pytest.mark.parametrize(
    ("length", "room", "counts"),
    [(5, 0, [5]), (5, 0, [5, 5]), (1, 6, [7]), (3, 6, [9]), (1, 6, [7, 4]), (1, 12, [7]), (4, 12, [4, 4])],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "packed": True},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3},
        {"softcap": 0.5, "scale": 0.7, "smooth_softmax": 1},
    ],
)
def test_group_query_attention(length, room, counts, options):
    net = Net()
    check(net, group_query_attention(net, length, room, counts, **options), terms=16)


@pytest.mark.parametrize(("length", "room"), [(4, 0), (1, 6), (3, 6)])
def test_group_query_attention_with_positions_a_bias_and_sinks(length, room):
    net = Net()
    extras = net.input(1, length, dtype=np.int64, low=0, high=9), net.input(1, 4, length, room + length), net.random(4)
    check(net, group_query_attention(net, length, room, [room + length], extras=extras, do_rotary=1), terms=16)


def test_group_query_attention_ignores_the_padding_of_a_prompt():
    net = Net()
    y, _, _ = group_query_attention(net, 5, 0, [5, 3])
    check(net, net.Slice(y, [0], [3], [1]), terms=16)


def test_group_query_attention_refuses_to_append_after_a_gap():
    net = Net()
    program = legato.compile(net.model(group_query_attention(net, 1, 6, [7])))
    with pytest.raises(legato.Error, match="seqlens_k must count all the past keys"):
        program.run(net.feeds | {"seqlens_k": integers([4])})


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[4], [[3, 0, 5], [1, 2, 8]]])
@pytest.mark.parametrize(
    ("shape", "pairs", "options"),
    [((2, 3, 16), 4, {}), ((2, 2, 3, 8), 4, {}), ((2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4})],
)
def test_rotary_embedding(interleaved, positions, shape, pairs, options):
    net = Net()
    inputs = net.input(*shape), net.feed(positions), *angles(net, 9, pairs)
    check(net, net.RotaryEmbedding(*inputs, interleaved=interleaved, **options, **MICROSOFT))


@pytest.mark.parametrize("length", [1, 40])
def test_linear_attention(length):
    net = Net(opset=27)
    key = net.input(2, length, 8, low=-0.5, high=0.5)
    inputs = net.input(2, length, 16), key, net.input(2, length, 6), net.input(2, 2, 4, 3)
    gates = net.input(2, length, 8, high=0), net.input(2, length, 2, low=0)
    check_with_standard(net, net.LinearAttention(*inputs, *gates, outputs=2, q_num_heads=4, kv_num_heads=2), terms=16)


@pytest.mark.parametrize("tokens", [1, 9])
def test_grouped_matmul(tokens):
    net = Net(opset=29)
    groups = net.input(tokens, 2, dtype=np.int64, low=0, high=4)
    check_with_standard(net, net.GroupedMatMul(net.input(tokens, 7), net.random(5, 7, 3), groups, net.random(5, 3)), 7)


@pytest.mark.parametrize(("op", "parameters"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)])
@pytest.mark.parametrize("skip", [(2, 3, 20), (3, 20)])
@pytest.mark.parametrize("options", [{}, {"epsilon": 0.1}])
def test_skip_normalization(op, parameters, skip, options):
    net = Net()
    inputs = net.input(2, 3, 20), net.input(*skip), *(net.random(20) for _ in range(parameters))
    getattr(net, op)(*inputs, outputs=["y", "", "", "sum"], **options, **MICROSOFT)
    check(net, ["y", "sum"], terms=20)


def test_simplified_layer_normalization():
    net = Net()
    check(net, net.SimplifiedLayerNormalization(net.input(2, 3, 20), net.random(20), epsilon=0.1, axis=-1), terms=20)


@pytest.mark.parametrize("has_options", [False, True])
def test_embed_layer_normalization(has_options):
    net = Net()
    ids, segments, positions = (net.input(2, 5, dtype=np.int32, low=0, high=high) for high in (10, 1, 6))
    mask = net.feed(integers([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]]))
    inputs = [ids, None, net.random(11, 12), net.random(7, 12), None, net.random(12), net.random(12)]
    if has_options:
        inputs[1], inputs[4] = segments, net.random(2, 12)
        inputs += [mask, positions]
    check(net, net.EmbedLayerNormalization(*inputs, outputs=3, **MICROSOFT), terms=12)


@pytest.mark.parametrize(
    ("op", "has_bias", "options"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 1.0}),
    ],
)
def test_fused_activation(op, has_bias, options):
    net = Net()
    bias = [net.random(37)] if has_bias else []
    check(net, getattr(net, op)(net.input(3, 37, low=-4, high=4), *bias, **options, **MICROSOFT))


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ((2, 3, 5), (5, 4), {"alpha": 0.3}),
        ((2, 5, 3), (2, 4, 5), {"transA": 1, "transB": 1}),
        ((3, 2, 6, 5), (4, 2, 6, 5), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_fused_matmul(a, b, options):
    net = Net()
    check(net, net.FusedMatMul(net.input(*a), net.input(*b), **options, **MICROSOFT), terms=5)


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, "none"), (4, "packed"), (4, "real"), (2, "none"), (8, "none"), (8, "packed")]
)
@pytest.mark.parametrize("depth", [64, 70])
def test_matmul_n_bits(bits, zero_points, depth):
    net = Net()
    blocks = -(-depth // 32)
    zero = {
        "none": None,
        "packed": net.random(5, -(-blocks * bits // 8), dtype=np.uint8, high=255),
        "real": net.random(5, blocks, low=4, high=12),
    }[zero_points]
    weights = net.random(5, blocks, 4 * bits, dtype=np.uint8, high=255), net.random(5, blocks), zero
    sizes = {"K": depth, "N": 5, "bits": bits, "block_size": 32}
    check(net, net.MatMulNBits(net.input(2, 3, depth), *weights, None, net.random(5), **sizes, **MICROSOFT), depth)


GGUF_BLOCKS = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "iq4_nl": 18, "mxfp4": 17}
GGUF_BLOCKS |= {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210}


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_dequantize_packed(name):
    # One block at a time, since random scales are so far apart that the largest would hide errors in the others.
    for seed in range(4):
        net = Net(opset=29, seed=seed)
        block = net.random(GGUF_BLOCKS[name], dtype=np.uint8, high=255)
        block[(block & 0x7C) == 0x7C] ^= 0x40  # No pair of bytes is then an infinity or NaN.
        shape = [256 if name.endswith("_k") else 32]
        check_with_standard(net, net.DequantizePacked(net.feed(block), format=f"gguf:{name}", shape=shape))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bhwc,hkc->bhwk", [(2, 3, 4, 5), (3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ij,ij->ij", [(3, 4), (3, 1)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("bi,oij,bj->bo", [(2, 3), (5, 3, 4), (2, 4)]),
        ("iji,jk->ki", [(3, 4, 3), (4, 2)]),
        ("abc,cd->d", [(2, 3, 4), (4, 5)]),
        ("ii", [(4, 4)]),
        ("cBa", [(2, 3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    net = Net()
    y = net.Einsum(*(net.input(*shape) for shape in shapes), equation=equation)
    expected = np.asarray(np.einsum(equation, *net.feeds.values()))
    assert_close(legato.compile(net.model(y), "reference").run(net.feeds), {y: expected}, terms=24)
    check(net, y, terms=24, peer=False)


def quantized(net, dtype, *shape):
    return net.random(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(("shape", "options"), [((), {}), ((7,), {"axis": -2}), ((2, 3, 5), {"block_size": 3})])
def test_quantize_and_dequantize(dtype, shape, options):
    net = Net()
    parameters = net.random(*shape, low=0.002, high=0.02), quantized(net, dtype, *shape)
    codes = net.QuantizeLinear(net.input(2, 7, 5), *parameters, **options)
    check(net, [codes, net.DequantizeLinear(codes, *parameters, **options)])


def test_quantize_rounds_ties_to_even():
    net = Net()
    check(net, net.QuantizeLinear(net.feed(np.arange(-40, 40, dtype=np.float32)), 2.0, np.int8(3)))


def test_dynamically_quantized_matmul():
    net = Net()
    codes, scale, zero = net.DynamicQuantizeLinear(net.input(2, 3, 600, low=-0.2), outputs=3)
    weights = quantized(net, np.uint8, 600, 5), quantized(net, np.uint8, 5)
    check(net, [net.MatMulInteger(codes, weights[0], zero, weights[1]), scale])


def test_quantized_matmul_by_column():
    net = Net()
    a = net.feed(quantized(net, np.uint8, 2, 3, 20)), 0.02, np.uint8(120)
    b = quantized(net, np.uint8, 20, 5), net.random(5, low=0.01, high=0.02), quantized(net, np.uint8, 5)
    check(net, net.QLinearMatMul(*a, *b, 0.3, np.uint8(100)))


def test_quantized_convolutions():
    net = Net()
    x, weights = net.feed(quantized(net, np.uint8, 2, 4, 7, 6)), quantized(net, np.uint8, 6, 2, 3, 3)
    options = {"group": 2, "pads": [1, 0, 1, 2], "strides": [2, 1]}
    scales, bias = net.random(6, low=0.01, high=0.02), net.random(6, dtype=np.int32, low=-9000, high=9000)
    zero = np.uint8(120)
    y = net.QLinearConv(x, 0.02, zero, weights, scales, zero, 0.3, np.uint8(100), bias, **options)
    check(net, [y, net.ConvInteger(x, weights, zero, zero, **options)])


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("Attention", [(2, 3, 4, 8), (2, 2, 4, 8), (2, 2, 4, 8)], {}, "do not fit together"),
        ("Attention", [(4, 8)] * 3, {}, "do not fit together"),
        ("Attention", [(2, 4, 9)] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, "does not divide into 2 heads"),
        ("Attention", [(1, 2, 4, 8)] * 3 + [(4, 5)], {}, "longer than the 4 keys"),
        ("Attention", [(1, 3, 8), (8, 24)], {"num_heads": 2, "do_rotary": 1, **MICROSOFT}, "not supported"),
        ("Attention", [(1, 3, 8), (8, 24)], {"num_heads": 2, "qkv_hidden_sizes": [24], **MICROSOFT}, "do not fit"),
        ("MultiHeadAttention", [(1, 3, 2, 3, 4)], {"num_heads": 2, **MICROSOFT}, "packed"),
        ("GroupQueryAttention", [(1, 3, 8)], {"sliding_window_cache": 1, **MICROSOFT}, "whole cache"),
        ("RotaryEmbedding", [(1, 2, 3, 8), (1, 3, 2), (1, 3, 2)], {}, "2 angles cannot turn 8"),
        ("LinearAttention", [(1, 3, 8)] * 3, {}, "takes a decay and a beta"),
        ("CausalConvWithState", [(1, 2, 5), (2, 1, 3), (2,), (1, 2, 4)], {}, "does not hold 2 samples"),
        ("Einsum", [(2, 3)], {"equation": "ijk"}, "does not name the axes"),
        ("Einsum", [(2, 3)], {"equation": "ij,j"}, "does not name 1 inputs"),
        ("Einsum", [(2, 3)], {"equation": "ij->k"}, "no input has"),
        ("Einsum", [(2, 3)], {"equation": "ii"}, "no diagonal"),
        ("QuantizeLinear", [(2, 3), (4,)], {}, "does not fit axis 1"),
        ("DequantizeLinear", [(2, 3)], {}, "input 1 is missing"),
        ("Pack", [(4,)], {"radix": 3, "group_size": 40}, "do not fit 63 bits"),
        ("DequantizePacked", [(66,)], {"format": "gguf:iq2_xxs", "shape": [256]}, "not supported"),
    ],
)
def test_refusal(op, shapes, options, message):
    net = Net(opset=29)
    y = getattr(net, op)(*(net.input(*shape) for shape in shapes), **options)
    with pytest.raises(legato.Error, match=message):
        legato.compile(net.model(y))
