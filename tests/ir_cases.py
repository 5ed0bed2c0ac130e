"""One OpenVINO layer at a time. Arrays are fed to it; numbers, lists and `Fixed` arrays are constants."""

# ruff: noqa: C408, SIM905  (attributes read best as keywords, and lists of layers as words)

from dataclasses import dataclass, field
from itertools import product

import numpy as np

RNG = np.random.default_rng(0)


@dataclass
class Fixed:
    array: np.ndarray


@dataclass
class Case:
    type: str
    opset: int
    inputs: tuple
    attributes: dict
    # Gives the outputs where OpenVINO cannot.
    by_specification: object = None
    # Whether to ask OpenVINO's plain evaluation, where its CPU plugin departs from that.
    by_evaluation: bool = False
    # The inputs whose axes are left open in a second model.
    open_inputs: tuple = field(default=(0,))

    def opening(self, *inputs):
        self.open_inputs = inputs

    def defined_as(self, formula):
        self.by_specification = formula
        return self


CASES = []


def case(layer, *inputs, **attributes):
    name, _, opset = layer.partition("-")
    CASES.append(Case(name, int(opset or 1), inputs, attributes))
    return CASES[-1]


def reals(*shape, low=-2, high=2):
    return RNG.uniform(low, high, shape).astype(np.float32)


def positives(*shape):
    return reals(*shape, low=0.1, high=0.9)


def integers(*shape, low=-9, high=9, dtype=np.int32):
    return RNG.integers(low, high, shape, endpoint=True).astype(dtype)


def flags(*shape):
    return RNG.random(shape) < 0.5


def weights(*shape):
    return Fixed(reals(*shape))


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def corners(*shape, extent=1.0):
    low = reals(*shape, 2, low=0, high=0.6 * extent)
    return np.concatenate([low, low + reals(*shape, 2, low=0.1 * extent, high=0.4 * extent)], -1)


def functions_of_one():
    for layer in "Abs Atan Ceiling Cos Cosh Erf Exp Floor Negative Relu Sigmoid Sign Sin Sinh Tanh Gelu-2".split():
        case(layer, reals(3, 5))
    for layer in "Asinh-4 HSwish-4 Mish-4 SoftPlus-4 Swish-4 HSigmoid-5 SoftSign-9 Identity-16".split():
        case(layer, reals(3, 5) * 2)
    for layer in "Acos Asin Log Sqrt Tan Atanh-4".split():
        case(layer, positives(3, 5))
    case("Acosh-4", positives(4) + 1)
    case("Swish-4", reals(7), 1.7)
    case("Elu", reals(7), alpha=0.6)
    case("Selu", reals(7), [1.5], [0.8])
    case("HardSigmoid", reals(9) * 3, 0.3, 0.4)
    case("Clamp", reals(9), min=-0.5, max=1.25)
    case("Clamp", integers(30), min=-2.5, max=3.5)
    case("Clamp", integers(30, low=0, dtype=np.uint8), min=-5.0, max=1e9)
    case("LogicalNot", flags(6))
    for mode in ("erf", "tanh"):
        case("Gelu-7", reals(9), approximation_mode=mode)
    for mode in ("half_to_even", "half_away_from_zero"):
        case("Round-5", f32([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.6]), mode=mode)
    for slope in ((3,), (1,), (3, 1, 1), (2, 3)):
        case("PRelu", reals(2, 3, 2, 3), weights(*slope))
    case("PRelu", reals(2, 3, 4), weights(4)).opening()
    odd = f32([0, np.inf, -np.inf, np.nan, 1])
    case("IsNaN-10", odd)
    case("IsFinite-10", odd)
    case("IsInf-10", odd, detect_negative=False, detect_positive=True)
    for target in ("i32", "boolean", "i8"):
        case("Convert", reals(9) * 9, destination_type=target)
    case("Convert", integers(9), destination_type="f32")
    for x in (integers(6), flags(6)):
        case("BitwiseNot-13", x)


def functions_of_several():
    for layer in "Add Subtract Multiply Divide Maximum Minimum SquaredDifference Mod FloorMod".split():
        case(layer, reals(2, 1, 4), reals(3, 1)).opening(0, 1)
    for layer in "Equal NotEqual Less LessEqual Greater GreaterEqual BitwiseAnd-13 BitwiseOr-13 BitwiseXor-13".split():
        case(layer, integers(4, 5, low=-2, high=2), integers(5, low=-2, high=2))
    for layer in "LogicalAnd LogicalOr LogicalXor Xor BitwiseXor-13".split():
        case(layer, flags(4, 5), flags(5))
    for layer in ("BitwiseLeftShift-15", "BitwiseRightShift-15"):
        case(layer, integers(8, low=0), integers(8, low=0))
    case("Power", positives(3, 4), reals(4))
    case("Add", reals(2, 3), reals(2, 3), auto_broadcast="none")
    case("Add", reals(2, 3, 4), reals(2, 3), auto_broadcast="pdpd")
    case("Select", flags(2, 3), reals(2, 3), reals(2, 3), auto_broadcast="none")
    case("Add-6", reals(2, 3), reals(3))
    dividends, divisors = i32([7, -7, 7, -7, 6, -6, 0]), i32([2, 2, -2, -2, 3, 3, -4])
    case("Divide", dividends, divisors, m_pythondiv=True)
    case("Divide", dividends, divisors, m_pythondiv=False)
    case("Mod", dividends, divisors)
    case("FloorMod", dividends, divisors)
    case("Select", flags(3, 1), reals(2, 3, 4), reals(4))
    case("ConvertLike", reals(5) * 9, integers(1))
    for a, b in (("i4", "f4"), ("u1", "i1"), ("u1", "i4"), ("?", "i1"), ("i4", "i8")):
        case("ConvertPromoteTypes-14", np.ones(2, a), np.ones(3, b), promote_unsafe=True)
    low = reals(1, 3, 1, 1, high=-1)
    for levels in (4, 255, 256):
        case("FakeQuantize", reals(2, 3, 4, 5), Fixed(low), Fixed(-low), -3.0, 5.0, levels=levels)
    case("FakeQuantize", reals(2, 3, 4, 5), low, -low, low, -low, levels=16)
    case("FakeQuantize", f32([-1, 0, 0.25, 0.5, 2]), 0.25, 0.25, 0.0, 1.0, levels=2)
    case("FakeQuantize", f32([0.5, 1.5, 2.5, 3.5]), 0.0, 4.0, 0.0, 4.0, levels=5)


def shapes():
    case("ShapeOf", reals(2, 3, 4))
    case("ShapeOf-3", reals(2, 3, 4), output_type="i32")
    case("Reshape", reals(2, 3, 4), [0, -1], special_zero=True)
    case("Reshape", reals(2, 0, 4), [0, 5], special_zero=False)
    case("Reshape", reals(2, 3, 4), i32([4, -1]), special_zero=False)
    case("Squeeze", reals(1, 3, 1), [-1])
    case("Squeeze", reals(1, 3, 1)).opening()
    case("Squeeze", reals(1, 3, 1), [0, 1]).opening()
    case("Squeeze-15", reals(1, 3, 1), [1], allow_axis_skip=True)
    case("Unsqueeze", reals(2, 3), [-1, 0])
    case("Unsqueeze", reals(2, 3), 1)
    case("Transpose", reals(2, 3, 4), [1, 2, 0])
    case("Transpose", reals(2, 3, 4), Fixed(i32([])))
    case("Broadcast", reals(3, 1), [2, 3, 4], 0, mode="numpy")
    case("Broadcast", reals(2, 4), [2, 3, 4], [0, 2], mode="explicit")
    case("Broadcast-3", reals(3, 1), i32([2, 3, 4]), mode="numpy")
    case("Broadcast-3", reals(2, 3, 1), [1, 4], mode="bidirectional")
    for repeats in ([2], [2, 1, 3]):
        case("Tile", reals(2, 3), repeats)
    case("Range", i32(9), i32(-3), i32(-4))
    case("Range", f32(0.5), f32(3), f32(0.75))
    case("Range-4", i32(1), i32(8), i32(2), output_type="f32")
    case("Range-4", f32(1), f32(8), 3.0, output_type="i32")
    case("Eye-9", i32(3), 4, 1, [2], output_type="f32")
    for mode in ("blocks_first", "depth_first"):
        case("DepthToSpace", reals(2, 12, 2, 3), mode=mode, block_size=2)
        case("DepthToSpace", reals(1, 16, 2, 1, 3), mode=mode, block_size=2)
        case("SpaceToDepth", reals(2, 2, 6, 3), mode=mode, block_size=3)
        case("SpaceToDepth", reals(1, 3, 4, 2, 6), mode=mode, block_size=2)
    case("BatchToSpace-2", reals(12, 2, 3, 2), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 2, 1])
    case("SpaceToBatch-2", reals(2, 2, 3, 5), [1, 2, 2, 3], [0, 0, 1, 0], [0, 0, 2, 1])
    case("ShuffleChannels-3", reals(2, 6, 2, 2), axis=1, group=3)
    case("ShuffleChannels", reals(2, 3, 8), axis=-1, group=2)
    case("ReorgYolo-2", reals(2, 8, 4, 6), stride=[2, 2])


def slicing():
    def strided(begin, end, strides, /, **masks):
        names = ("begin", "end", "new_axis", "shrink_axis", "ellipsis")
        case("StridedSlice", reals(4, 5, 6), begin, end, strides, **{f"{k}_mask": masks.get(k, []) for k in names})

    strided([1, -4], [3, 100], [1, 2])
    strided([1, 1, 1], [2, 2, 2], [1, -1, -2], begin=[0, 1], end=[1, 0])
    strided(
        [0, 0, -2],
        [0, 0, 0],
        [1, 1, 1],
        begin=[0] * 3,
        end=[0] * 3,
        new_axis=[1, 0, 0],
        ellipsis=[0, 1, 0],
        shrink_axis=[0, 0, 1],
    )
    strided(
        [2, 0, 1, 0],
        [3, 0, 4, 0],
        [1, 1, 1, 1],
        begin=[0] * 4,
        end=[0] * 4,
        shrink_axis=[1, 0, 0, 0],
        ellipsis=[0, 1, 0, 0],
        new_axis=[0, 0, 0, 1],
    )
    case("Slice-8", reals(4, 5, 6), [1, -1], [2**62, -(2**62)], [2, -2], [0, -1])
    case("Slice-8", reals(4, 5), i32([1, 0]), i32([3, -1]), [1, 1])
    case("SliceScatter-15", reals(4, 5), reals(4, 2), [1], [5], [2], [1])
    case("Split", reals(2, 6), -1, num_splits=3)
    case("VariadicSplit", reals(2, 7), 1, [2, -1, 1])
    case("Concat", reals(2, 3), reals(2, 1), weights(2, 2), axis=-1)
    for mode in ("constant", "edge", "reflect", "symmetric"):
        case("Pad", reals(3, 4), [1, 2], [2, 0], pad_mode=mode)
        case("Pad-12", reals(3, 4), [2, -1], [-1, 3], pad_mode=mode)
    case("Pad", reals(3, 4), [1, 2], [2, 0], 1.5, pad_mode="constant")
    case("Reverse", reals(2, 3, 4), [0, 2], mode="index")
    case("Reverse", reals(2, 3, 4), [False, True, True], mode="mask")
    case("Roll-7", reals(3, 5), [-1, 7], [0, -1])
    case("Roll-7", reals(3, 5), i32(2), [0, 1]).defined_as(lambda x, shift: np.roll(x, shift, (0, 1)))


def indexing():
    case("Gather", reals(3, 4, 2), integers(2, 2, low=0, high=3), 1)
    case("Gather-7", reals(2, 3, 4), integers(2, 5, low=0, high=3), 2, batch_dims=1)
    case("Gather-8", reals(2, 3, 4), integers(2, 5, low=-3, high=2), [-2], batch_dims=-1)
    case("GatherElements-6", reals(3, 4), integers(3, 6, low=0, high=3), axis=-1)
    for opset in (5, 8):
        case(f"GatherND-{opset}", reals(2, 3, 4, 5), integers(2, 3, 2, 2, low=0, high=3), batch_dims=2)
    case("ScatterUpdate-3", reals(2, 5, 3), i32([[4, 0], [1, 3]]), reals(2, 2, 2, 3), 1)
    case("ScatterUpdate-3", reals(2, 5), i32([1]), reals(2, 1), [-1])
    case("ScatterElementsUpdate-3", reals(2, 4), i32([[3, 0], [1, 2]]), reals(2, 2), 1)
    for how, keeps in product(("sum", "prod", "min", "max", "mean"), (True, False)):
        places = i32([[3, 0, 3], [1, -3, 2]])
        case("ScatterElementsUpdate-12", reals(2, 4), places, reals(2, 3), 1, reduction=how, use_init_val=keeps)
    case("ScatterNDUpdate-4", reals(3, 4, 2), i32([[2, 1], [0, 3]]), reals(2, 2))
    for how in ("sum", "sub", "prod", "min", "max"):
        case("ScatterNDUpdate-15", reals(3, 2), i32([[2], [0], [2]]), reals(3, 2), reduction=how)
    case("OneHot", i32([[0, 2], [5, -1]]), 3, 2.0, -1.0, axis=1)
    case("OneHot-16", i32([0, -1, -3]), 3, 2.0, -1.0, axis=-1, negative_indices_mode="normalize")
    case("ReverseSequence", reals(4, 2, 3), i32([4, 1, 3]), batch_axis=2, seq_axis=0)
    table, rows = reals(5, 2, 3), i32([0, 2, 3, 4, 2])
    case("EmbeddingBagPackedSum-3", table, integers(3, 2, low=0, high=4), reals(3, 2))
    case("EmbeddingBagPacked-15", table, integers(3, 2, low=0, high=4), reduction="mean")
    case("EmbeddingBagOffsetsSum-3", table, rows, i32([0, 2, 2])).opening(1, 2)
    case("EmbeddingBagOffsetsSum-3", table, rows, i32([0, 2, 2, 4]), i32(1), reals(5))
    case("EmbeddingBagOffsets-15", table, rows, i32([0, 2, 2]), i32(-1), reduction="mean")
    case("EmbeddingSegmentsSum-3", table, rows, i32([0, 0, 2, 2, 2]), i32(4))
    case("EmbeddingSegmentsSum-3", table, rows, i32([0, 0, 2, 2, 2]), i32(4), i32(3), reals(5))


PADDINGS = ("explicit", "valid", "same_upper", "same_lower")


def convolutions():
    for padding in PADDINGS:
        window = dict(strides=[2, 1], dilations=[1, 2], pads_begin=[1, 2], pads_end=[0, 1], auto_pad=padding)
        case("Convolution", reals(2, 3, 8, 7), weights(4, 3, 3, 2), **window)
        case("GroupConvolution", reals(1, 4, 8, 7), weights(2, 3, 2, 3, 2), **window)
        for extra in ([0, 0], [1, 0]):
            back = window | {"output_padding": extra}
            case("ConvolutionBackpropData", reals(1, 3, 4, 5), weights(3, 2, 3, 2), **back)
            case("ConvolutionBackpropData", reals(1, 3, 4, 5), weights(3, 2, 3, 2), [8, 4], **back)
        case("GroupConvolutionBackpropData", reals(1, 4, 4, 5), weights(2, 2, 3, 3, 2), **back)
    line = dict(strides=[1], dilations=[1], pads_begin=[2], pads_end=[0])
    case("Convolution", reals(1, 3, 8), reals(4, 3, 3), **line)
    case("Convolution", reals(1, 3, 8), weights(4, 3, 3), **(line | {"pads_end": [-1]}))
    case("Convolution", integers(1, 3, 8), Fixed(integers(4, 3, 3)), **line)
    plain = dict(strides=[1, 1], dilations=[1, 1], pads_begin=[1, 1], pads_end=[1, 1])
    for border in (-1.0, 0.0, 1.0):
        bits, kernel = f32(flags(1, 8, 4, 5)), Fixed(flags(3, 8, 3, 3))
        case("BinaryConvolution", bits, kernel, mode="xnor-popcount", pad_value=border, **plain)
    x, offsets, kernel = reals(2, 4, 5, 6), reals(2, 24, 5, 7), weights(6, 2, 3, 2)
    deformable = plain | {"group": 2, "deformable_group": 2}
    case("DeformableConvolution", x, offsets, kernel, **deformable)
    case("DeformableConvolution", x, offsets[..., :6], kernel, **deformable, auto_pad="same_lower")
    for pads in (True, False):
        mask = positives(2, 12, 5, 7)
        case("DeformableConvolution-8", x, offsets, kernel, mask, **deformable, bilinear_interpolation_pad=pads)
    for padding in PADDINGS[1:]:
        case("ExtractImagePatches-3", reals(2, 2, 8, 7), sizes=[3, 2], strides=[2, 3], rates=[1, 3], auto_pad=padding)
    case("Col2Im-15", reals(8, 12), [4, 5], [2, 2], **(plain | {"pads_begin": [0, 0], "pads_end": [0, 0]}))


def pooling():
    window = dict(kernel=[3, 2], strides=[2, 2], pads_begin=[1, 0], pads_end=[0, 0])
    for padding, rounding in product(PADDINGS, ("floor", "ceil")):
        settings = window | {"auto_pad": padding, "rounding_type": rounding}
        case("MaxPool", reals(1, 2, 7, 5), **settings)
        for excludes in (True, False):
            case("AvgPool", reals(1, 2, 7, 5), **settings, **{"exclude-pad": excludes})
    for axis in (0, 2):
        case("MaxPool-8", reals(2, 2, 7, 5), **window, dilations=[1, 2], axis=axis, index_element_type="i32")
    overhanging = dict(kernel=[2], strides=[2], pads_begin=[1], pads_end=[1])
    for length in (5, 6):
        case("MaxPool-14", reals(1, 2, length), **overhanging, dilations=[1], rounding_type="ceil_torch")
        for rounding, excludes in product(("ceil", "ceil_torch"), (True, False)):
            case("AvgPool-14", reals(1, 2, length), **overhanging, rounding_type=rounding, **{"exclude-pad": excludes})
    case("AvgPool", reals(1, 2, 4), **(overhanging | {"kernel": [3]}), rounding_type="ceil", **{"exclude-pad": False})
    case("MaxPool", reals(1, 2, 6), **overhanging, rounding_type="ceil")
    case("AvgPool-16", reals(1, 2, 7, 5), **window, dilations=[2, 1], **{"exclude-pad": True})
    for size in ([1, 1], [3, 4]):
        case("AdaptiveAvgPool-8", reals(1, 2, 7, 5), size)
        case("AdaptiveMaxPool-8", reals(2, 2, 7, 5), size, index_element_type="i32")


def reductions():
    for layer in "ReduceSum ReduceProd ReduceMin ReduceMax ReduceMean ReduceL1-4 ReduceL2-4".split():
        case(layer, reals(2, 3, 4), [0, -1], keep_dims=False)
        case(layer, reals(2, 3, 4), 1, keep_dims=True)
    case("ReduceSum", reals(2, 3), Fixed(i32([])), keep_dims=False)
    for layer in ("ReduceLogicalAnd", "ReduceLogicalOr"):
        case(layer, flags(9, 2), [1], keep_dims=False)
    for exclusive, reverse in product((False, True), repeat=2):
        case("CumSum-3", reals(3, 4), -1, exclusive=exclusive, reverse=reverse)
    case("Softmax", reals(2, 3, 4), axis=1)
    case("Softmax-8", reals(2, 3, 4), axis=-1)
    case("LogSoftmax-5", reals(2, 3, 4), axis=-2)
    for across, scales in product((False, True), repeat=2):
        case("MVN-2", reals(2, 3, 4, 5), across_channels=across, normalize_variance=scales, eps=0.1)
    for axes, mode in product(([-1], [1], [0, 2]), ("inside_sqrt", "outside_sqrt")):
        case("MVN-6", reals(2, 3, 4), axes, normalize_variance=True, eps=0.1, eps_mode=mode)
    for axes, mode in product(([1], [1, 2, 3]), ("add", "max")):
        case("NormalizeL2", reals(2, 3, 2, 2), axes, eps=2.0, eps_mode=mode)
    case("GRN", reals(2, 3, 2, 2), bias=0.3)
    for axes in ([1], [2, 3]):
        case("LRN", reals(1, 5, 4, 4), axes, alpha=0.4, beta=0.7, bias=2.0, size=3)
    x, scale, shift, mean, variance = reals(2, 3, 4), weights(3), weights(3), weights(3), Fixed(positives(3))
    case("BatchNormInference", scale, shift, x, mean, variance, epsilon=0.01).opening(2)
    case("BatchNormInference-5", x, scale, shift, mean, variance, epsilon=0.01)
    case("GroupNormalization-12", reals(2, 6, 3), weights(6), weights(6), num_groups=2, epsilon=0.01)


def in_parts(spectrum):
    return f32(np.stack([spectrum.real, spectrum.imag], -1))


def products():
    for a, b in product((False, True), repeat=2):
        case("MatMul", reals(2, 1, 4, 4), reals(3, 4, 4), transpose_a=a, transpose_b=b)
    case("MatMul", reals(4), weights(3, 4), transpose_a=True, transpose_b=True)
    case("MatMul", reals(2, 3, 4), reals(4), transpose_a=False, transpose_b=True)
    case("Einsum-7", reals(2, 3, 4), reals(4, 5), equation="aAb,bB->BaA")
    heads = reals(2, 3, 4, 8), reals(2, 3, 4, 8), reals(2, 3, 4, 8)
    case("ScaledDotProductAttention-13", *heads, causal=False).opening(0, 1, 2)
    case("ScaledDotProductAttention-13", *heads, causal=True).opening(0, 1, 2)
    case("ScaledDotProductAttention-13", *heads, flags(2, 1, 4, 4) | np.eye(4, dtype=bool), causal=False)
    first_is_blind = Fixed(np.diag(np.arange(4) > 0))
    case("ScaledDotProductAttention-13", *heads, first_is_blind, causal=False).defined_as(
        lambda q, k, v: f32(first_is_blind.array) @ v
    )
    case("ScaledDotProductAttention-13", *heads, reals(4, 4), 0.2, reals(1, 3, 1, 1), causal=False)
    case("ScaledDotProductAttention-13", reals(2, 3, 8), reals(2, 5, 8), reals(2, 5, 6), reals(3, 5), 0.2, causal=False)
    for layer in ("DFT-7", "IDFT-7", "IRDFT-9"):
        case(layer, reals(2, 4, 5, 2), [-1])
        case(layer, reals(3, 4, 5, 2), [2, 0], [5, 4])
    case("DFT-7", reals(3, 4, 5, 2), [1, 2], [-1, 3])
    case("RDFT-9", reals(2, 8), [-1])
    case("RDFT-9", reals(3, 4, 5), [2, 1], [4, 6]).defined_as(lambda x: in_parts(np.fft.rfftn(x, (4, 6), (2, 1))))
    case("STFT-15", reals(2, 40), positives(5), 8, 3, transpose_frames=True)
    case("STFT-15", reals(40), positives(8), 8, 4, transpose_frames=False)
    case("ISTFT-16", reals(2, 5, 6, 2), positives(8) + 1, 8, 2, center=True, normalized=False)
    case("ISTFT-16", reals(1, 5, 6, 2), positives(8) + 1, 8, 4, 26, center=False, normalized=True)


def resizing():
    x = reals(1, 2, 5, 7)
    for mode, aligned in product(("nearest", "linear", "cubic"), (False, True)):
        case("Interpolate", x, [8, 4], axes=[2, 3], mode=mode, align_corners=aligned, antialias=False)

    def resize(*inputs, opset=11, by="sizes", mapping="half_pixel", **attributes):
        attributes |= {"shape_calculation_mode": by, "coordinate_transformation_mode": mapping}
        return case(f"Interpolate-{opset}", x, *inputs, **attributes)

    for mapping in ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"):
        for mode in ("nearest", "linear_onnx", "cubic"):
            resize([8, 3], [2, 3], mode=mode, mapping=mapping)
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"):
        resize([2.0, 0.75], [2, 3], by="scales", mode="nearest", mapping="asymmetric", nearest_mode=rounding)
    resize([3, 4], [2, 3], mode="linear")
    resize([3, 4], [2, 3], mode="linear", antialias=True).by_evaluation = True
    for mode in ("bilinear_pillow", "bicubic_pillow"):
        resize([8, 3], [2, 3], mode=mode, cube_coeff=-0.5)
    resize([1, 2, 9, 9], mode="linear_onnx", pads_begin=[0, 0, 1, 0], pads_end=[0, 0, 0, 2])
    resize([10, 10], [2.0, 1.5], [2, 3], opset=4, by="scales", mode="linear_onnx")
    resize([10, 9], [1.0, 1.0], [2, 3], opset=4, mode="linear")
    for mode, border in (("bilinear", "zeros"), ("bicubic", "border"), ("nearest", "reflection")):
        case("GridSample-9", x, reals(1, 3, 4, 2), mode=mode, padding_mode=border, align_corners=mode == "nearest")


def selection():
    case("TopK", reals(3, 6), 2, axis=-1, mode="max", sort="value")
    case("TopK-3", reals(6, 3), i32(4), axis=0, mode="min", sort="index", index_element_type="i64")
    case("TopK-11", f32(integers(2, 9, low=0, high=2)), 5, axis=1, mode="max", sort="value", stable=True)
    case("NonZero-3", integers(3, 4, low=0, high=1), output_type="i32")
    case("Unique-10", integers(12, low=0, high=5), sorted=True, index_element_type="i32", count_element_type="i64")
    for right in (False, True):
        case("Bucketize-3", f32(integers(3, 8)), [-3.0, 0.0, 1.0, 5.0], with_right_bound=right, output_type="i32")
        case("SearchSorted-15", np.sort(integers(2, 6)), integers(2, 9), right_mode=right)
    boxes, scores = corners(2, 20), positives(2, 3, 20)
    for opset, sorts in product((1, 3, 4, 5, 9), (False, True)):
        encoding = "center" if sorts else "corner"
        layer = f"NonMaxSuppression-{opset}"
        case(layer, boxes[:1], scores[:1], 5, 0.2, 0.6, box_encoding=encoding, sort_result_descending=sorts)
    case("NonMaxSuppression-9", boxes, scores, 4, 0.3, 0.1, sort_result_descending=False, output_type="i32")


def decoding():
    mask = f32(np.arange(9)[:, None] < [9, 4])
    for merges in (False, True):
        case("CTCGreedyDecoder", reals(9, 2, 3), mask, ctc_merge_repeated=merges)
        case("CTCGreedyDecoderSeqLen-6", reals(2, 9, 3), i32([9, 4]), Fixed(i32(1)), merge_repeated=merges)
    steps, parents = integers(7, 2, 3, low=0), integers(7, 2, 3, low=0, high=2)
    case("GatherTree", steps, parents, i32([7, 4]), i32(9)).opening(0, 1)


def priors():
    grid = i32([3, 4]), i32([30, 48])
    usual = dict(min_size=[4.0, 9.0], max_size=[8.0, 20.0], aspect_ratio=[2.0, 3.0, 2.0], offset=0.3, step=10.0)
    case("PriorBox", *grid, **usual, flip=True, clip=True, variance=[0.1, 0.1, 0.2, 0.2])
    case("PriorBox", *grid, **(usual | {"step": 0.0}), variance=[0.3])
    case("PriorBox-8", *map(Fixed, grid), **usual, min_max_aspect_ratios_order=False)
    for step in (-1.0, 0.25):
        case("PriorBox", *grid, min_size=[0.2, 0.4], aspect_ratio=[2.0], offset=0.5, step=step, scale_all_sizes=False)
    dense = dict(fixed_size=[9.0, 16.0], density=[2.0, 3.0], offset=0.5, step=8.0)
    case("PriorBox", *grid, **dense, fixed_ratio=[2.0])
    case("PriorBox", *grid, **dense, aspect_ratio=[2.0])
    sizes = dict(width=[5.0, 20.0], height=[8.0, 11.0], offset=0.5)
    case("PriorBoxClustered", *grid, **sizes, step=8.0, clip=False, variance=[0.1, 0.1, 0.2, 0.2])
    case("PriorBoxClustered", *grid, **sizes, step_w=7.0, step_h=9.0, clip=True, variance=[0.2])
    case("PriorBoxClustered", *grid, **sizes, clip=False, variance=[0.1])


def detection():
    def detect(opset=8, images=2, refines=False, **changes):
        count, classes = 30, 3
        settings = dict(background_label_id=0, top_k=12, keep_top_k=[10], nms_threshold=0.3, confidence_threshold=0.4)
        settings |= dict(code_type="caffe.PriorBoxParameter.CENTER_SIZE", normalized=True, share_location=True)
        settings |= changes | ({"num_classes": classes} if opset == 1 else {})
        boxes = corners(count) if settings["normalized"] else np.pad(corners(count, extent=40), [(0, 0), (1, 0)])
        rows = 1 if settings.get("variance_encoded_in_target") else 2
        given = np.stack([boxes.ravel(), positives(boxes.size) / 4])[None, :rows]
        deltas = images, count * 4 * (1 if settings["share_location"] else classes)
        first = (positives(images, count * 2), reals(*deltas)) if refines else ()
        scores = positives(images, count * classes)
        case(f"DetectionOutput-{opset}", reals(*deltas), scores, given, *first, **settings).opening(0, 1)

    detect(opset=1)
    detect(images=1, keep_top_k=[200], top_k=400)
    detect(keep_top_k=[-1], background_label_id=1, clip_after_nms=True)
    detect(keep_top_k=[-1], top_k=-1, background_label_id=-1, clip_before_nms=True)
    detect(code_type="caffe.PriorBoxParameter.CORNER", share_location=False)
    detect(normalized=False, input_height=40, input_width=50, variance_encoded_in_target=True)
    detect(decrease_label_id=True, keep_top_k=[20])
    detect(confidence_threshold=0.95)
    detect(images=1, refines=True, objectness_score=0.4)

    search = dict(base_size=8, pre_nms_topn=60, post_nms_topn=25, nms_thresh=0.4, feat_stride=8, min_size=3)
    search |= dict(ratio=[0.5, 2.0], scale=[1.0, 3.0])
    maps = positives(1, 8, 4, 5), reals(1, 16, 4, 5) / 4
    case("Proposal", *maps, f32([32, 40, 1]), **search)
    units = dict(box_size_scale=2.0, box_coordinate_scale=3.0)
    case("Proposal", *maps, f32([32, 40, 1]), **(search | {"post_nms_topn": 70}), **units, framework="tensorflow")
    search["post_nms_topn"] = 10  # OpenVINO leaves the scores of unfilled rows unset.
    case("Proposal-4", *maps, f32([32, 40, 1, 2]), **search, clip_before_nms=False, clip_after_nms=True, normalize=True)
    yolo = dict(coords=4, classes=3, axis=1, end_axis=3, anchors=[1.0, 2.0])
    case("RegionYolo", reals(2, 16, 2, 3), **yolo, num=2, do_softmax=True, mask=[])
    case("RegionYolo", reals(2, 16, 2, 3), **yolo, num=6, do_softmax=False, mask=[3, 4])


def regions():
    def listed(boxes):
        return np.concatenate([f32([[0], [1], [1], [0]]), boxes], 1)

    x, pixels, fractions = reals(2, 3, 9, 11), corners(4, extent=20), corners(4) * 1.2
    bins = dict(pooled_h=2, pooled_w=3, spatial_scale=0.5)
    ended = listed(pixels)
    ended[2, 0] = -1
    for boxes in (listed(pixels), ended):
        case("ROIPooling-2", x, boxes, **bins, output_size=[2, 3], method="max").opening(0, 1)
    case("ROIPooling-2", x, listed(fractions), **bins, output_size=[2, 3], method="bilinear")
    case("ROIPooling-2", x, listed(fractions), pooled_h=1, pooled_w=1, spatial_scale=1.0, method="bilinear")
    owners = i32([0, 1, 1, 0])
    for mode, samples in product(("avg", "max"), (0, 2)):
        case("ROIAlign-3", x, pixels, owners, **bins, mode=mode, sampling_ratio=samples).opening(0, 1, 2)
    for alignment in ("half_pixel", "half_pixel_for_nn"):
        case("ROIAlign-9", x, pixels, owners, **bins, mode="avg", sampling_ratio=2, aligned_mode=alignment)
    x = reals(2, 36, 9, 11)
    case("PSROIPooling", x, listed(pixels), output_dim=4, group_size=3, spatial_scale=0.5, mode="average")
    parts = dict(spatial_bins_x=3, spatial_bins_y=2, group_size=3)
    case("PSROIPooling", x, listed(fractions), output_dim=6, spatial_scale=0.8, mode="bilinear", **parts)
    parts |= dict(output_dim=4, spatial_scale=0.5, mode="bilinear_deformable", part_size=3, trans_std=0.3)
    case("DeformablePSROIPooling", x, listed(pixels), **parts)
    case("DeformablePSROIPooling", x, listed(pixels), reals(4, 4, 3, 3), **parts).opening(0, 1, 2)


for family in (
    *(functions_of_one, functions_of_several, shapes, slicing, indexing, convolutions, pooling, reductions),
    *(products, resizing, selection, decoding, priors, detection, regions),
):
    family()
