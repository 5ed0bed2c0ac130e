"""ONNX's own conformance suite, with its own tolerances. A case either passes or is refused."""

import os
import re
import warnings
from functools import cache
from pathlib import Path

import legato
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner

from tools import operator_table

DEVICES = ["cpu", "reference"]

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
ELEMENT_TYPES = {getattr(TensorProto, name) for name in ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", *INTEGERS]}
OTHER_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
TRAINING = r"test_training_dropout(?!_zero_ratio)"

# Cases that count, but that Legato refuses.
REFUSED = {
    r"test_not_\dd": "operator set 1",
    r"test_scan_sum": "the Scan of operator set 8",
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "no agreed meaning",
    r"test_tfidfvectorizer": "TfIdfVectorizer",
}

# These expect one draw of NumPy's generator, so only their types and shapes can be compared.
RANDOM = r"test_bernoulli"

# These ask for more than their own graphs can give in their element type; docs/operators.md has the errors.
# They are held to one rounding of their largest value.
BEYOND_PRECISION = r"test_(dft_inverse(_opset19)?|attention_4d_causal_fp16_expanded)$"

with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose while they are made.
    CASES = load_model_tests(kind="node") + load_model_tests(kind="simple")


@cache
def saved_model(folder):
    return onnx.load(Path(folder) / "model.onnx")


def model_of(case):
    return case.model or saved_model(case.model_dir)


def data_of(case):
    """Pairs of inputs and expected outputs."""

    def arrays(values):
        return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]

    def saved(folder, kind):
        return [onnx.load_tensor(path) for path in sorted(folder.glob(f"{kind}_*.pb"))]

    pairs = case.data_sets or [
        (saved(folder, "input"), saved(folder, "output")) for folder in Path(case.model_dir).glob("test_data_set*")
    ]
    return [(arrays(inputs), arrays(outputs)) for inputs, outputs in pairs]


def port_types(model):
    return [port.type for port in [*model.graph.input, *model.graph.output]]


def is_out_of_scope(case):
    model = model_of(case)
    types = {port.tensor_type.elem_type for port in port_types(model) if port.HasField("tensor_type")}
    return bool(
        types - ELEMENT_TYPES
        or any(node.domain in OTHER_DOMAINS or node.op_type == "ImageDecoder" for node in model.graph.node)
        or re.match(TRAINING, case.name)
    )


def reason_to_refuse(case):
    if not all(port.HasField("tensor_type") for port in port_types(model_of(case))):
        return "a sequence or optional as the model's input or output"
    return next((reason for pattern, reason in REFUSED.items() if re.match(pattern, case.name)), None)


def cases(keep):
    return pytest.mark.parametrize("case", [case for case in CASES if keep(case)], ids=lambda case: case.name)


@pytest.mark.parametrize("device", DEVICES)
@cases(lambda case: not is_out_of_scope(case) and not reason_to_refuse(case))
def test_passes(case, device):
    prepared = legato.backend.prepare(model_of(case), device)
    for inputs, expected in data_of(case):
        outputs = prepared.run(inputs)
        if re.match(RANDOM, case.name):
            assert (outputs[0].dtype, outputs[0].shape) == (expected[0].dtype, expected[0].shape)
            assert np.isin(outputs[0], [0, 1]).all()
        elif re.match(BEYOND_PRECISION, case.name):
            rounding = np.finfo(expected[0].dtype).eps * np.abs(expected[0]).max()
            Runner.assert_similar_outputs(expected, outputs, 0, rounding)
        else:
            Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)


@pytest.mark.parametrize("device", DEVICES)
@cases(lambda case: is_out_of_scope(case) or reason_to_refuse(case))
def test_is_refused(case, device):
    inputs, _ = data_of(case)[0]
    with pytest.raises(legato.Error):
        legato.backend.run_model(model_of(case), inputs, device)


@pytest.mark.parametrize("device", DEVICES if "LEGATO_SLOW_TESTS" in os.environ else ["cpu"])
@pytest.mark.parametrize("case", load_model_tests(kind="real"), ids=lambda case: case.name)
def test_real_model(case, device):
    path = Path(DATA_DIR) / "light" / Path(case.url).name
    model = onnx.load(path)
    prepared = legato.backend.prepare(model, device)
    names = {port.name for port in prepared.program.inputs}
    inputs = [Runner.generate_dummy_data(port) for port in model.graph.input if port.name in names]
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    Runner.assert_similar_outputs([expected], prepared.run(inputs), case.rtol, case.atol)


def test_run_node():
    node = helper.make_node("Clip", ["x", "", "top"], ["y"])
    outputs = legato.backend.run_node(node, [np.float32([1, 5]), np.float32(3)])
    assert outputs[0].tolist() == outputs["y"].tolist() == [1, 3]
    with pytest.raises(legato.Error, match="has 2 inputs"):
        legato.backend.run_node(node, [np.float32([1, 5])])
    with pytest.raises(legato.Error, match="operator set 1000"):
        legato.backend.run_node(node, [np.float32([1, 5]), np.float32(3)], opset_version=1000)


def test_what_the_backend_claims():
    models = {case.name: model_of(case) for case in CASES}
    assert legato.backend.is_compatible(models["test_add"])
    assert not legato.backend.is_compatible(models["test_string_concat"])
    assert legato.backend.supports_device("CPU")
    assert not legato.backend.supports_device("abacus")


def test_the_operator_table_is_current():
    assert operator_table.PAGE.read_text() == operator_table.current_page(), "run tools/operator_table.py"
