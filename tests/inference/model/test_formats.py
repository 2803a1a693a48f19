import importlib
import sys

import numpy as np
import pytest

from framefit.inference import ModelError, Worker, load_model, save_model
from framefit.inference.model import formats
from framefit.inference.model.loading import loading_steps
from support import make_proto

# A whole format: a mark after four bytes, as a FlatBuffer has, and then a gain for each input.
GAINS = """
import numpy as np
import onnx

from framefit.inference.base.errors import ModelError


def recognises(head):
    return head[4:8] == b"GAIN"


def read(data, name):
    if len(data) % 4:
        raise ModelError(f"{name} is cut short.")
    gains = np.frombuffer(data[8:], "<f4")
    yield 0.5
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g (float[{gains.size}] x) => (float[{gains.size}] y)'
        "{ y = Mul(x, gains) }"
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(gains, "gains"))
    return proto
"""
WEIGHTS = np.arange(500, dtype="<f4")
FILE = b"\x08\0\0\0GAIN" + WEIGHTS.tobytes()  # Its first byte is also that of an ONNX file.


@pytest.fixture
def new_format(tmp_path):
    (folder := tmp_path / "formats").mkdir()
    (folder / "gains.py").write_text(GAINS)
    exec_again = formats.__spec__.loader.exec_module  # Unlike a reload, this keeps the package's path.
    formats.__path__.append(str(folder))
    importlib.invalidate_caches()
    exec_again(formats)
    yield
    formats.__path__.remove(str(folder))
    del sys.modules[f"{formats.__name__}.gains"], formats.gains
    exec_again(formats)


def test_one_file_adds_a_format(new_format, tmp_path):
    (tmp_path / "net.bin").write_bytes(FILE)
    save_model(load_model(FILE), tmp_path / "net.onnx")
    for source in FILE, tmp_path / "net.bin", tmp_path / "net.onnx":
        with Worker(load_model(source), "cpu") as worker:
            found = worker.schedule({"x": np.full(500, 2, "f4")}).peek_output().numpy()
        np.testing.assert_array_equal(found, 2 * WEIGHTS)
    assert next(loading_steps(FILE)) == pytest.approx(0.3)
    assert load_model(make_proto("y = Neg(x)", {"x": (2,)}).SerializeToString()).layers[0].type == "Neg"


def test_a_format_names_its_own_faults(new_format, tmp_path):
    (tmp_path / "net.bin").write_bytes(FILE[:-1])
    with pytest.raises(ModelError, match=r"^net\.bin is cut short\.$"):
        load_model(tmp_path / "net.bin")


def test_without_that_file_the_format_is_refused():
    with pytest.raises(ModelError, match="cut short or damaged"):
        load_model(FILE)
