import numpy as np
import onnx
import pytest

from framefit.assets import MODELS
from framefit.inference import load_model
from support import assert_same, normal, oracle, run_python

MODEL = MODELS / "brushwork.onnx"


def convert(*arguments, status=0):
    return run_python("-m", "framefit.cli", "convert", *arguments, status=status)


def test_it_fixes_shapes_and_quantises(tmp_path):
    out, image = tmp_path / "small.onnx", {"image": np.abs(normal(1, 3, 16, 24)) / 3}
    assert "small.onnx" in convert(MODEL, out, "--quantize", "float16", "--shape", "image=1X3x16x24").stdout
    model = load_model(out)
    assert [info.shape for info in (*model.inputs, *model.outputs)] == [(1, 3, 16, 24)] * 2
    assert out.stat().st_size < 0.55 * MODEL.stat().st_size
    assert_same(oracle(onnx.load(out), image), oracle(onnx.load(MODEL), image), 1e-2)


@pytest.mark.parametrize(
    ("out", "flags", "message"),
    [
        ("out.onnx", ["--quantize", "int3"], "'float16' or 'uint8'"),
        ("out.onnx", ["--shape", "1x4x8x8"], "was given the shape"),
        ("m.onnx", ["--quantize", "uint8"], "is the model itself"),
    ],
)
def test_a_mistake_writes_nothing(out, flags, message, tmp_path):
    (tmp_path / "m.onnx").write_bytes(MODEL.read_bytes())
    assert message in convert(tmp_path / "m.onnx", tmp_path / out, *flags, status=2).stderr
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [MODEL.read_bytes()]
