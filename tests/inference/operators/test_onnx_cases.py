"""The onnx package's own operator cases. A fixed sample runs by default, and all with `--all-cases`."""

import warnings
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from framefit.inference import InputError, ModelError
from framefit.inference.model.onnx_types import NUMPY_TYPES
from support import run_model

SAMPLE_ONE_IN = 6
# Their expected values come from NumPy's random generator, or from decoding an image.
NOT_COMPARABLE = ("test_bernoulli", "test_training_dropout", "test_image_decoder")


def listed():
    """Each name in refused_cases.txt, with its kind."""
    lines = Path(__file__).with_name("refused_cases.txt").read_text().splitlines()
    return {line.split()[1]: line.split()[0] for line in lines if line and not line.startswith("#")}


@cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        everything = load_model_tests(kind="node")
    return {
        case.name: case
        for case in everything
        if not case.name.startswith(NOT_COMPARABLE)
        and all(
            each.type.tensor_type.elem_type in NUMPY_TYPES
            for each in (*case.model.graph.input, *case.model.graph.output)
        )
        and all(opset.domain in ("", "ai.onnx") for opset in case.model.opset_import)
    }


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        one_in = 1 if metafunc.config.getoption("--all-cases") else SAMPLE_ONE_IN
        metafunc.parametrize(
            "name", [name for name in sorted(cases()) if zlib.crc32(name.encode()) % one_in == 0 or name in LISTED]
        )


LISTED = listed()


def test_case(name, backend):
    case = cases()[name]
    inputs, expected = (
        [onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each) for each in side]
        for side in case.data_sets[0]
    )
    feeds = {declared.name: array for declared, array in zip(case.model.graph.input, inputs, strict=False)}
    if LISTED.get(name) == "refused" or (name in LISTED and backend == "gpu"):
        with pytest.raises((ModelError, InputError)):
            run_model(case.model, feeds, backend, cpu_fallback=LISTED[name] != "fallback")
        if LISTED[name] != "fallback":
            return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*run on the CPU")
        actual = run_model(case.model, feeds, backend, cpu_fallback=name in LISTED)

    halves = any(array.dtype == np.float16 for array in (*inputs, *expected))
    for got, want in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind == "f":
            # The cases' own absolute tolerance is finer than a sum of 32-bit floats can meet.
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            floor = max(case.atol, 1e-5, 1e-6 * largest, 2e-3 * halves)
            np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), max(case.rtol, 4e-3 * halves), floor)
        else:
            np.testing.assert_array_equal(got, want)


def test_the_list_names_only_real_cases():
    assert set(LISTED) <= set(cases())
