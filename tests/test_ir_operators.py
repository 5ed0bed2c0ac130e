"""OpenVINO's operators, saved by OpenVINO and checked against its own results."""

import bench  # noqa: F401, I001  (turns OpenVINO's telemetry off, so it comes first)

import legato
import numpy as np
import openvino
import pytest
from ir_cases import CASES, Case, Fixed, f32, reals
from openvino import opset13 as ops
from openvino.utils.node_factory import NodeFactory

CORE = openvino.Core()
TOLERANCE = 2e-5

FIRST_THREE_SETS = """
    Abs Acos Add Asin Atan AvgPool BatchNormInference BatchToSpace BinaryConvolution Broadcast Bucketize
    CTCGreedyDecoder Ceiling Clamp Concat Convert ConvertLike Convolution ConvolutionBackpropData Cos Cosh CumSum
    DeformableConvolution DeformablePSROIPooling DepthToSpace DetectionOutput Divide Elu EmbeddingBagOffsetsSum
    EmbeddingBagPackedSum EmbeddingSegmentsSum Equal Erf Exp ExtractImagePatches FakeQuantize Floor FloorMod GRN Gather
    GatherTree Gelu Greater GreaterEqual GroupConvolution GroupConvolutionBackpropData HardSigmoid Interpolate LRN Less
    LessEqual Log LogicalAnd LogicalNot LogicalOr LogicalXor MVN MatMul MaxPool Maximum Minimum Mod Multiply Negative
    NonMaxSuppression NonZero NormalizeL2 NotEqual OneHot PRelu PSROIPooling Pad Power PriorBox PriorBoxClustered
    Proposal ROIAlign ROIPooling Range ReduceLogicalAnd ReduceLogicalOr ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum RegionYolo Relu ReorgYolo Reshape Reverse ReverseSequence ScatterElementsUpdate ScatterUpdate Select Selu
    ShapeOf ShuffleChannels Sigmoid Sign Sin Sinh Softmax SpaceToBatch SpaceToDepth Split Sqrt SquaredDifference Squeeze
    StridedSlice Subtract Tan Tanh Tile TopK Transpose Unsqueeze VariadicSplit Xor
"""
TESTED_ELSEWHERE = "Assign Constant GRUCell LSTMCell LSTMSequence Parameter RNNCell ReadValue Result TensorIterator"


def constant(value):
    array = np.asarray(value.array if isinstance(value, Fixed) else value)
    return ops.constant(array.astype(np.float32) if array.dtype == np.float64 else array)


def model_of(case, open_inputs=()):
    parameters, arguments = [], []
    for i, value in enumerate(case.inputs):
        if isinstance(value, np.ndarray):
            shape = [-1] * value.ndim if i in open_inputs else value.shape
            parameters.append(ops.parameter(shape, value.dtype, name=f"x{i}"))
        arguments.append(parameters[-1] if isinstance(value, np.ndarray) else constant(value))
    if case.type == "BinaryConvolution":
        bits = case.inputs[1].array
        arguments[1] = openvino.op.Constant(openvino.Type.u1, openvino.Shape(bits.shape), bits.ravel().tolist())
    node = NodeFactory(f"opset{case.opset}").create(case.type, arguments, case.attributes)
    return openvino.Model(node.outputs(), parameters)


def saved(model, folder):
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"


def run_openvino(model, feeds):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "SNIPPETS_MODE": "DISABLE"}
    return list(CORE.compile_model(model, "CPU", settings)(feeds).to_tuple())


def expected_outputs(case, model, feeds):
    if case.by_specification:
        return [case.by_specification(*feeds.values())]
    if case.by_evaluation:
        results = [openvino.Tensor(output.element_type, output.shape) for output in model.outputs]
        assert model.evaluate(results, [openvino.Tensor(value) for value in feeds.values()])
        return [result.data.copy() for result in results]
    results = run_openvino(model, feeds)
    if case.type == "NonMaxSuppression" and case.opset < 5:  # The plugin leaves out the rows of -1 that are specified.
        missing = model.output().shape[0] - len(results[0])
        return [np.pad(results[0], [(0, missing), (0, 0)], constant_values=-1)]
    return results


def assert_gives(path, device, feeds, expected):
    actual = list(legato.compile(path, device).run(feeds).values())
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for got, wanted in zip(actual, expected, strict=True):
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=TOLERANCE * scale, err_msg=device)
        else:
            np.testing.assert_array_equal(got, wanted, device)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.type}-{case.opset}/")
def test_agrees_with_openvino(case, tmp_path):
    feeds = {f"x{i}": value for i, value in enumerate(case.inputs) if isinstance(value, np.ndarray)}
    model = model_of(case)
    path = saved(model, tmp_path)
    expected = expected_outputs(case, model, feeds)
    for device in ("reference", "cpu"):
        assert_gives(path, device, feeds, expected)
    if case.open_inputs:
        assert_gives(saved(model_of(case, case.open_inputs), tmp_path), "cpu", feeds, expected)


def test_every_operator_of_the_first_three_sets_has_a_case():
    covered = {case.type for case in CASES if case.opset <= 3}
    assert covered == set(FIRST_THREE_SETS.split())
    modules = (openvino.opset1, openvino.opset2, openvino.opset3)
    offered = {name for module in modules for name, item in vars(module).items() if callable(item)}
    known = {name.lower() for name in covered | set(TESTED_ELSEWHERE.split())} | {"absolute", "ceil"}
    assert {name.replace("_", "").lower() for name in offered} <= known


def test_shape_arithmetic_serves_every_length(tmp_path):
    x = ops.parameter([-1, 4], np.float32, name="x")
    length = ops.gather(ops.shape_of(x), [0], 0)
    half = ops.divide(ops.subtract(length, np.int64(9)), np.int64(2))  # Negative for short inputs, and rounded down.
    rows = ops.strided_slice(x, half, [0], [1], begin_mask=[0], end_mask=[1])
    y = ops.reshape(rows, ops.concat([ops.floor_mod(length, np.int64(2)) + np.int64(1), constant([-1])], 0), False)
    program = legato.compile(saved(openvino.Model([y], [x]), tmp_path))
    for count in (4, 6, 9, 12):
        data = reals(count, 4)
        (actual,) = program.run({"x": data}).values()
        np.testing.assert_array_equal(actual, data[(count - 9) // 2 :].reshape(count % 2 + 1, -1))


@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_random_uniform_fills_its_range(dtype, tmp_path):
    bounds = np.array([-3, 5], np.float32 if dtype == "f32" else np.int32)
    case = Case("RandomUniform", 8, ([40, 50], bounds[:1], bounds[1:]), {"output_type": dtype, "op_seed": 7})
    (drawn,) = legato.compile(saved(model_of(case), tmp_path)).run({"x1": bounds[:1], "x2": bounds[1:]}).values()
    assert (drawn.dtype, drawn.shape) == (bounds.dtype, (40, 50))
    assert set(np.floor(drawn).ravel()) == set(range(-3, 5))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("LRN", 1, (reals(1, 4, 2, 2), [1]), {"alpha": 1.0, "beta": 1.0, "bias": 1.0, "size": 2}), "even size"),
        (Case("Interpolate", 1, (reals(1, 1, 4, 4), [2, 2]), {"axes": [2, 3], "mode": "area"}), "mode 'area'"),
        (Case("NonMaxSuppression", 9, (reals(1, 2, 4), reals(1, 1, 2), 2, 0.5, 0.0, 0.5), {}), "soft suppression"),
        (Case("Convert", 1, (f32([1, 2]),), {"destination_type": "u4"}), "u4"),
    ],
)
def test_what_is_not_supported_is_refused(case, message, tmp_path):
    with pytest.raises(legato.Error, match=message):
        legato.compile(saved(model_of(case), tmp_path))
