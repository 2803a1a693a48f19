"""The operators that ONNX Runtime's quantiser writes."""

import numpy as np
import onnx
import pytest

from support import assert_same, floats, make_proto, oracle, run_model

GIVEN, OTHER, MADE = "a, scale, zero", "b, wide, zero", "fine, offset"
NODES = [
    f"QLinearAdd({GIVEN}, {OTHER}, {MADE})",
    f"QLinearMul({GIVEN}, {OTHER}, {MADE})",
    f"QLinearSigmoid({GIVEN}, {MADE})",
    f"QLinearLeakyRelu<alpha=0.2>({GIVEN}, {MADE})",
    f"QLinearSoftmax<axis=1, opset=13>({GIVEN}, share, lowest)",
    f"QLinearSoftmax<axis=1, opset=11>({GIVEN}, share, lowest)",
    f"QLinearGlobalAveragePool<channels_last=0>({GIVEN}, {MADE})",
    f"QLinearGlobalAveragePool<channels_last=1>({GIVEN}, {MADE})",
    f"QLinearAveragePool<kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1]>({GIVEN}, {MADE})",
    f"QLinearConcat<axis=1>({MADE}, {GIVEN}, {OTHER})",
    f"QLinearWhere(flags, {GIVEN}, {OTHER}, {MADE})",
    "QGemm<transB=1, alpha=0.01>(m, scale, zero, w, scales, zeros, bias, fine, offset)",
    "QGemm<transA=1>(w, scale, zero, w, wide, zero)",
]


@pytest.mark.parametrize(("backend", "dtype"), [("gpu", "u1"), ("cpu", "u1"), ("cpu", "i1")])
def test_against_onnx_runtime(backend, dtype):
    rng, lowest = np.random.default_rng(0), np.iinfo(dtype).min
    shapes = {"a": (2, 3, 5, 4), "b": (2, 3, 5, 4), "m": (5, 6), "w": (3, 6)}
    feeds = {name: rng.integers(lowest + 68, lowest + 188, shape).astype(dtype) for name, shape in shapes.items()}
    scales = {"scale": 0.0317, "wide": 0.0541, "fine": 0.0233, "share": 1 / 256}
    zeros = {"zero": 120, "offset": 110, "lowest": 0, "zeros": np.full(3, 128)}
    constants = {name: np.float32(each) for name, each in scales.items()}
    constants |= {name: np.array(lowest + each, dtype) for name, each in zeros.items()}
    constants |= {"scales": floats(1, 2, 3), "bias": np.int32([900, -70, 0]), "flags": rng.random((5, 4)) < 0.5}
    proto = make_proto(";".join(f"y{i} = com.microsoft.{node}" for i, node in enumerate(NODES)), feeds, constants)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert_same(run_model(proto, feeds, backend), oracle(proto, feeds))


def test_what_is_not_finite_quantises_to_an_end_of_the_range(backend):
    """Calibrating on an attention mask of -infinity gives such numbers."""
    feeds = {"x": floats(np.nan, np.inf, -np.inf, 1)}
    proto = make_proto("y = QuantizeLinear(x, scale, zero)", feeds, {"scale": np.float32(0.5), "zero": np.int8(3)})
    assert run_model(proto, feeds, backend)[0].tolist() == [-128, 127, -128, 5]
