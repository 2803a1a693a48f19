"""What the onnx package's cases leave out: real sizes, attributes in combination, and older opsets."""

import numpy as np
import onnx
import pytest

from framefit.inference import InputError, Worker, load_model
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from support import (
    assert_same,
    check_against_oracle,
    floats,
    ints,
    make_model,
    make_proto,
    normal,
    record_device_work,
    run_model,
)

X = {"x": normal(2, 3, 6, 7)}
RNG = np.random.default_rng(3)
BYTES = {"a": RNG.integers(0, 256, (2, 3, 900), "u1"), "b": RNG.integers(0, 256, (900, 5), "u1")}
ROIS = {"rois": floats(0.5, 1, 5, 4, -3, 2, 9, 3.5).reshape(2, 4), "which": ints(1, 0)}


def recurrent(gates, directions=2):
    weights = {
        "w": normal(directions, gates * 4, 5),
        "r": normal(directions, gates * 4, 4),
        "b": normal(directions, gates * 8),
    }
    return {"x": normal(6, 3, 5), "n": np.array([6, 2, 4], "i4"), "h": normal(directions, 3, 4)}, weights


CASES = {
    "sines of large angles": (
        "y0 = Sin(x); y1 = Cos(x); y2 = Atan(x)",
        {"x": floats(1e4, -31415.9, 99999, 0.5, 1e-5, 2.4)},
        {},
        19,
        1e-6,
    ),
    "inverse sines": (
        "y0 = Asin(x); y1 = Acos(x); y2 = Atanh(x)",
        {"x": floats(-1, -0.999, 0, 1e-4, 0.5, 1)},
        {},
        19,
        1e-6,
    ),
    "remainders of large quotients": (
        "y = Mod<fmod=1>(a, b)",
        {"a": floats(1e30, -1e9, 5.5, 7, 1), "b": floats(3, 0.7, -2, np.inf, 0)},
        {},
        19,
        0,
    ),
    "remainders of negative integers": (
        "y0 = Mod(a, b); y1 = Mod<fmod=1>(a, b)",
        {"a": ints(7, -7, 7, -7), "b": ints(3, 3, -3, -3)},
    ),
    "top k of a long axis with ties": (
        "y0, y1 = TopK<axis=0>(x, k); y2, y3 = TopK<largest=0>(x, one)",
        {"x": normal(1001, 3).round(1)},
        {"k": ints(700), "one": ints(1)},
    ),
    "top k by attribute": ("y0, y1 = TopK<k=2, axis=1>(x)", X, {}, 9),
    "long sums": ("y0 = ArgMax<axis=1>(x); y1 = MatMul(x, w)", {"x": normal(2, 70_001)}, {"w": normal(70_001, 3)}),
    "scatter with repeats": (
        'y0 = ScatterND<reduction="add">(x, i, u); y1 = ScatterND<reduction="max">(x, i, u)',
        {"x": normal(9, 5), "i": RNG.integers(-9, 9, (300, 1)), "u": normal(300, 5)},
    ),
    "products of bytes are exact": ("y = MatMulInteger(a, b, z, z)", BYTES, {"z": np.uint8(3)}),
    "products of integers": (
        "y = MatMul(a, b)",
        {"a": RNG.integers(-9999, 9999, (2, 3, 5)), "b": RNG.integers(-9999, 9999, (5, 6))},
    ),
    "einsum": (
        'y0 = Einsum<equation="bhqd,bhkd->bkhq">(x, x); y1 = Einsum<equation="...i,ij,jj">(x, m, m);'
        'y2 = Einsum<equation="abcd->ca">(x)',
        {**X, "m": normal(7, 7)},
    ),
    "lstm": (
        'y0, y1, y2 = LSTM<hidden_size=4, direction="bidirectional", clip=0.9>(x, w, r, b, n, h, h)',
        *recurrent(4),
    ),
    "gru": (
        'y0, y1 = GRU<hidden_size=4, direction="bidirectional", linear_before_reset=1>(x, w, r, b, n, h)',
        *recurrent(3),
    ),
    "rnn": (
        'y0, y1 = RNN<hidden_size=4, direction="reverse", activations=["LeakyRelu"], activation_alpha=[0.3]>(x, w,'
        "r, b, n, h)",
        *recurrent(1, 1),
    ),
    "roi align": (
        "y0 = RoiAlign<output_height=2, output_width=3, sampling_ratio=2>(x, rois, which);"
        'y1 = RoiAlign<mode="max", sampling_ratio=3>(x, rois, which)',
        X | ROIS,
    ),
    "roi align with its own sampling": ("y = RoiAlign<output_height=2, output_width=3>(x, rois, which)", X, ROIS, 10),
    "grid sample": (
        'y0 = GridSample<padding_mode="reflection">(x, g); y1 = GridSample<mode="bicubic", align_corners=1>(x, g)',
        {**X, "g": normal(2, 4, 5, 2)},
    ),
    "max pool with indices": (
        "y0, y1 = MaxPool<kernel_shape=[2,3], strides=[2,2], pads=[0,1,0,1], storage_order=1>(x)",
        X,
    ),
    "norms": (
        "y0 = LRN<size=3>(x); y1 = LpNormalization<axis=1>(x); y2 = LayerNormalization<axis=2>(x, g)",
        X,
        {"g": normal(6, 7)},
    ),
    "old activations": (
        "y0 = Selu(x); y1 = Softsign(x); y2 = Hardmax<axis=2>(x); y3 = LogSoftmax(x); y4 = Shrink(x)",
        X,
        {},
        9,
    ),
    "resize in opset 10": (
        'y0 = Resize(x, s); y1 = Resize<mode="linear">(x, s); y2 = Resize(x, t)',
        X,
        {"s": floats(1, 1, 1.5, 2), "t": floats(1, 1, 0.5, 0.6)},
        10,
    ),
    "spectra": (
        "y0 = DFT<axis=1, onesided=1>(x); y1 = STFT(x, step, w)",
        {"x": normal(2, 400, 1)},
        {"step": np.int64(50), "w": normal(128)},
        17,
        1e-4,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_operator(backend, case):
    check_against_oracle(backend, *CASES[case])


def test_max_roi_pool():
    check_against_oracle(
        "cpu",
        "y = MaxRoiPool<pooled_shape=[2,3]>(x, r)",
        {**X, "r": floats(1, 0.5, 1, 5, 4, 0, -3, 2, 9, 3).reshape(2, 5)},
    )


def test_a_long_fourier_transform():
    x = normal(1, 5000, 2)
    expected = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    assert_same(
        run_model(make_proto("y = DFT<axis=1>(x)", {"x": x}), {"x": x}, "cpu"),
        [np.stack([expected.real, expected.imag], -1).astype("f4")],
    )


def test_the_steps_of_a_recurrence_share_their_kernels_and_weights(gpu, monkeypatch):
    memory = []
    for steps in (4, 40):
        made = record_device_work(gpu, monkeypatch)
        with Worker(
            make_model("y = LSTM<hidden_size=4>(x, w, r)", {"x": (steps, 1, 5)}, recurrent(4, 1)[1]), "gpu"
        ) as worker:
            worker.prepare_for_input()
            memory.append(worker.summary().split("GPU memory: ")[1].split(" of weights")[0])
    assert made.count("compute_shader") <= 3
    assert memory[0] == memory[1]


def test_a_table_larger_than_one_storage_block(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "record", DeviceRecord(KernelFamily.SOFTWARE, storage_block_bytes=4096))
    check_against_oracle(
        "gpu", "g = Gather(table, i); y = Relu(g)", {"i": ints(0, 123, 124, 499, -2)}, {"table": normal(500, 8)}
    )


def test_a_matrix_larger_than_one_storage_block(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "record", DeviceRecord(KernelFamily.SOFTWARE, storage_block_bytes=1 << 14))
    check_against_oracle("gpu", "p = MatMul(x, w); y = Relu(p)", {"x": normal(1, 2, 9)}, {"w": normal(9, 601)})


def test_a_double_beyond_the_gpus_range_is_refused():
    with pytest.raises(InputError, match="does not fit"):
        run_model(make_proto("y = Neg(x)", {"x": np.zeros(1)}), {"x": np.array([1e300])}, "gpu")


def test_a_file_as_exporters_write_it(backend, tmp_path):
    proto = make_proto("y = Neg(a); a = Mul(x, w)", {"x": (-1, "?"), "w": normal(3)}, {"w": normal(3)})
    names = {"x": 'in"put\n*/ #', "a": "ß/0:1 {{ x }}", "w": "0"}
    for each in (*proto.graph.input, *proto.graph.initializer):
        each.name = names[each.name]
    for listed in (side for node in proto.graph.node for side in (node.input, node.output)):
        listed[:] = [names.get(name, name) for name in listed]
    proto.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    with Worker(load_model(tmp_path / "m.onnx"), backend, cpu_fallback=False) as worker:
        assert_same([worker.schedule(normal(2, 3)).peek_output().numpy()], [-normal(2, 3) * normal(3)])


def test_the_bins_of_a_real_signal_that_must_be_real_are(backend):
    """A vocoder takes their angles, where the least imaginary part decides between pi and minus pi."""
    feeds = {"x": normal(3, 20, 1)}
    (spectrum,) = run_model(make_proto("y = DFT<onesided=1>(x)", feeds), feeds, backend)
    assert not spectrum[:, [0, -1], 1].any()


@pytest.mark.parametrize(("shape", "axis", "count"), [((2, 1003), 1, 7), ((2, 70, 3), 1, 1)])
def test_the_few_largest_of_many_with_ties_and_masks(backend, shape, axis, count):
    x = np.round(normal(*shape))
    x[0, 3:] = -np.inf
    check_against_oracle(backend, f"y0, y1 = TopK<axis={axis}>(x, k)", {"x": x}, {"k": ints(count)})
