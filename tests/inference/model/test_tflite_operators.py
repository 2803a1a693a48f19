import re
import struct
from functools import cache

import numpy as np
import onnx
import pytest
from tflite_files import Net, litert
from tflite_networks import NETWORKS, built, detector

from framefit.inference import Worker, load_model
from framefit.inference.model.formats.tflite_file.converting import TRANSLATIONS
from framefit.inference.model.saving import whole_proto
from support import ROOT, assert_same, normal, oracle

MEDIAPIPE = "Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D Resampler"
MEDIAPIPE += " TransformTensorBilinear TransformLandmarks Landmarks2TransformMatrix"


@cache
def case(name):
    data = (net := built(name)).file()
    return load_model(data), net.feeds, litert(data, net.feeds)


def answers(model, feeds, backend="cpu"):
    with Worker(model, backend, cpu_fallback=False) as worker:
        worker.schedule(feeds)
        return [worker.peek_output(each.name).numpy() for each in model.outputs]


def assert_like_litert(name, found, expected):
    if not name.startswith("quantized"):
        return assert_same(found, expected)
    for got, wanted in zip(found, expected, strict=True):  # A half is rounded the other way.
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape) and len(np.unique(wanted)) > 2
        assert np.abs(got.astype(int) - wanted).max() <= 1


@pytest.mark.parametrize("name", NETWORKS)
def test_answers_are_litert_s(name):
    model, feeds, expected = case(name)
    assert_like_litert(name, answers(model, feeds), expected)


@pytest.mark.parametrize("name", ["quantized_i1", "detections", "control"])
def test_it_needs_no_fallback_on_the_gpu(name, gpu):
    model, feeds, expected = case(name)
    assert_like_litert(name, answers(model, feeds, "gpu"), expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_it_is_standard_onnx_that_onnx_runtime_runs(name):
    model, feeds, expected = case(name)
    onnx.checker.check_model(proto := whole_proto(model), full_check=True)
    assert_like_litert(name, oracle(proto, feeds), expected)


def test_every_operator_is_tried():
    tried = {code.customCode for name in NETWORKS for code in built(name).model.operatorCodes}
    assert tried | set(MEDIAPIPE.split()) == set(TRANSLATIONS)


def test_the_manual_lists_every_operator():
    table = (ROOT / "docs/tflite.md").read_text(encoding="utf-8").partition("| Kind | Operators |")[2]
    assert set(re.findall(r"`(\w+)`", table.partition("\n\n")[0])) == set(TRANSLATIONS)


def test_a_detector_keeps_a_score_that_equals_its_threshold_and_zeroes_spare_rows():
    detector(net := Net(), nms_score_threshold=0.5)
    data, (_, scores) = net.file(), net.feeds.values()
    scores[:] = 0
    scores[0, 7, 2] = 0.5
    boxes, classes, best, count = answers(load_model(data), net.feeds)
    assert_same([boxes[0, 0]], [litert(data, net.feeds)[0][0, 0]])
    assert (classes.tolist(), best.tolist(), count.tolist()) == ([[1, 0, 0, 0, 0]], [[0.5, 0, 0, 0, 0]], [1])
    assert not boxes[0, 1:].any()


def by_hand(net, *outputs):
    """LiteRT has few of MediaPipe's operators, so these networks state their shapes."""
    model = load_model(net.gives(*outputs).packed())
    found = answers(model, net.feeds)
    assert_same(oracle(whole_proto(model), net.feeds), found)
    return found


@pytest.mark.parametrize(("padding", "size"), [(1, (6, 8)), (2, (8, 9))])
def test_mediapipe_s_transposed_convolution(padding, size):
    net = Net()
    inputs = net.input(normal(1, 3, 4, 2)), normal(3, 4, 3, 2), normal(3)
    y = net.op("Convolution2DTransposeBias", *inputs, custom=struct.pack("<3i", padding, 2, 2), shape=(1, *size, 3))
    found = by_hand(net, y)
    same = Net()
    inputs = [1, *size, 3], inputs[1], same.input(normal(1, 3, 4, 2)), inputs[2]
    same.op("TRANSPOSE_CONV", *inputs, options="TransposeConv", padding=padding - 1, strideH=2, strideW=2)
    assert_same(found, litert(same.file(), same.feeds))


def test_unpooling_puts_each_maximum_back():
    net, x, window = Net(), normal(1, 4, 6, 2), struct.pack("<6i", 1, 3, 2, 3, 2, 0)
    pooled = net.op("MaxPoolingWithArgmax2D", net.input(x), custom=window, makes=["f4"] * 2, shape=(1, 2, 2, 2))
    maxima, places, back = by_hand(net, *pooled, net.op("MaxUnpooling2D", *pooled, custom=window, shape=x.shape))
    windows = x.reshape(1, 2, 2, 2, 3, 2).transpose(0, 1, 3, 5, 2, 4).reshape(1, 2, 2, 2, 6)
    assert_same([maxima, places], [windows.max(-1), windows.argmax(-1).astype("f4") + 0.1])
    np.testing.assert_array_equal(back, x * (x == maxima.repeat(2, 1).repeat(3, 2)))


def test_the_resampler_blends_with_zero_past_the_edge():
    net, points = Net(), np.float32([[[[0.5, 0], [2, 1], [2.5, 0]], [[1, 0.25], [-1, 0], [0, 1]]]])
    x = net.input(np.float32([[1, 2, 4], [8, 16, 32]]).reshape(1, 2, 3, 1))
    (found,) = by_hand(net, net.op("Resampler", x, net.input(points), shape=(1, 2, 3, 1)))
    np.testing.assert_allclose(found.ravel(), [1.5, 32, 2, 5.5, 0, 8], atol=1e-5)


def test_a_crop_around_landmarks_turns_with_them():
    """The first two landmarks point down the picture, so the crop is a quarter turn of columns 0 to 2, rows 1 to 4."""
    net, x = Net(), normal(1, 7, 6, 2)
    landmarks = net.input(np.float32([[[3, 1, 9], [3, 5, 9], [0, 2, 9], [50, 50, 9]]]))
    settings = {
        "left_rotation_idx": 0,
        "right_rotation_idx": 1,
        "subset_idxs": [0, 1, 2],
        "target_rotation_radians": 0.0,
    }
    settings |= {"output_width": 4, "output_height": 5, "scale_x": 1.0, "scale_y": 5 / 3}
    matrix = net.op("Landmarks2TransformMatrix", landmarks, custom=settings, shape=(1, 4, 4))
    crop = net.op("TransformTensorBilinear", net.input(x), matrix, shape=(1, 5, 4, 2))
    moved = net.op("TransformLandmarks", net.input(np.float32([[[0, 1, 7], [4, 4, 8]]])), matrix, shape=(1, 2, 3))
    cropped, back = by_hand(net, crop, moved)
    np.testing.assert_allclose(cropped[:, :3], np.rot90(x[:, 1:5, 1:4], axes=(1, 2)), atol=1e-5)
    assert not cropped[:, 4].any()
    np.testing.assert_allclose(back, [[[3, 1, 7], [0, 5, 8]]], atol=1e-5)
