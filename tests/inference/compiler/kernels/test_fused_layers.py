"""Layers that share a kernel, and the tiles that only software renderers choose."""

from dataclasses import replace

import numpy as np
import pytest

from framefit.inference import Worker, load_model
from framefit.inference.compiler.device_record import DeviceRecord, KernelFamily
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.tiles import PatchTile, Recipe, RowTile, StagedTile
from framefit.inference.devices.commands import Work
from support import assert_same, floats, ints, make_proto, normal, oracle

HALVE = "kernel_shape=[2,2], strides=[2,2]"
DEPTHWISE = "Conv<group=10, pads=[1,1,1,1]>"
GATE = "m = GlobalAveragePool({}); a = Conv(m, few); r = Relu(a); e = Conv(r, back, b); g = Sigmoid(e)"
X = {"x": normal(2, 10, 7, 9)}
CONSTANTS = {
    "k": normal(10, 1, 3, 3),
    "w": normal(10, 10, 1, 1),
    "wide": normal(13, 10, 1, 1),
    "few": normal(3, 10, 1, 1),
    "back": normal(10, 3, 1, 1),
    "b": normal(10),
    "more": ints(0, 0, 0, 0, 0, 3, 0, 0),
    "twice": floats(1, 1, 2, 2),
}
# Each has the labels that its fullest layer must join.
CASES = {
    "depthwise and pointwise": (
        f"d = {DEPTHWISE}(x, k, b); r = Relu(d); s = Add(r, x); y = Conv(s, w, b)",
        ["convolution_3x3", "convolution_1x1"],
    ),
    "a pooled residual with more channels": (
        "d = Conv<group=10, strides=[2,2], pads=[1,1,0,0]>(x, k); c = Conv(d, wide);"
        f"p = MaxPool<{HALVE}>(x); q = Pad(p, more); y = Add(c, q)",
        ["pool_maximum", "pad", "convolution_3x3", "convolution_1x1"],
    ),
    "depthwise and pooling": (
        f"d = {DEPTHWISE}(x, k, b); r = Relu(d); y = AveragePool<{HALVE}>(r)",
        ["convolution_3x3", "pool_add"],
    ),
    "pooling and pointwise": (
        "p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(x); y = Conv(p, few)",
        ["pool_maximum", "convolution_1x1"],
    ),
    "upsampling and pointwise": (
        'u = Resize<mode="linear">(x, , twice); y = Conv(u, few)',
        ["resample", "convolution_1x1"],
    ),
    "a gate on a sum": (
        f"t = Tanh(x); s = Add(t, x); {GATE.format('s')}; u = Mul(t, g); v = Add(u, x); y = Conv(v, few)",
        ["add", "reduce_add", "convolution_1x1", "sigmoid"],
    ),
}


@pytest.fixture(autouse=True)
def always_inline(monkeypatch):
    monkeypatch.setattr(recipes, "pays_to_inline", lambda *_: True)


def checked_plan(body, feeds=X, constants=CONSTANTS):
    """Its answer is ONNX Runtime's, and the same to the bit when each work group runs alone, last first."""
    proto = make_proto(body, feeds, {name: array for name, array in constants.items() if name in body})
    with Worker(load_model(proto), "gpu", cpu_fallback=False) as worker:
        whole = worker.schedule(feeds).peek_output().numpy().copy()
        assert_same([whole], oracle(proto, feeds), 1e-4)
        worker.schedule({name: -array for name, array in feeds.items()}).peek_output().numpy()
        program = worker._runner.program
        for value, array in zip(program.inputs, feeds.values(), strict=True):
            program.memories[value].write(array)
        started = program.start([program.memories[value] for value in program.inputs])
        for work in (each for each in started.commands if isinstance(each, Work)):
            for group in (0, *range(work.units - 1, 0, -1)):  # Group 0 carries the barrier.
                work.submit(group, 1)
        np.testing.assert_array_equal(
            program.memories[program.outputs[0]].read(whole.shape, whole.dtype).result(), whole
        )
        return program.plans[0]


def check_case(name):
    body, labels = CASES[name]
    plan = checked_plan(body)
    assert any(set(labels) <= set(each.layer.label.split(" + ")) and len(each.dispatches) <= 2 for each in plan.layers)
    return plan


@pytest.mark.parametrize("name", CASES)
def test_layers_share_a_kernel_on_the_least_device(least_gl, name):
    check_case(name)


@pytest.mark.parametrize("name", ["depthwise and pointwise", "a pooled residual with more channels", "a gate on a sum"])
def test_a_staged_tile_takes_them_too(name, monkeypatch):
    usual, staged = recipes.choose_recipe, Recipe(StagedTile(2 if "depthwise" in name else 1, 3, 24))
    monkeypatch.setattr(recipes, "choose_recipe", lambda *given: usual(*given) if given[0].depthwise else staged)
    assert check_case(name).dispatches[-1].template == "convolution_staged"


@pytest.mark.parametrize(
    ("body", "x", "w", "recipe"),
    [
        ("Conv<pads=[1,1,1,1]>", (2, 7, 5, 6), (5, 7, 3, 3), Recipe(StagedTile(1, 1, 16), 3)),
        ("Conv<group=2, dilations=[1,2]>", (1, 8, 4, 7), (8, 4, 1, 2), Recipe(StagedTile(1, 2, 8))),
        ("ConvTranspose<strides=[2,2]>", (1, 4, 3, 5), (4, 3, 2, 2), Recipe(StagedTile(1, 3, 8))),
        (
            "Conv<group=5, dilations=[2,1], strides=[1,2], pads=[2,0,1,1]>",
            (2, 5, 8, 9),
            (5, 1, 3, 2),
            Recipe(PatchTile(4, 1, 3)),
        ),
    ],
    ids=str,
)
def test_written_out_tiles(body, x, w, recipe, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: recipe)
    checked_plan(f"y = {body}(x, w)", {"x": normal(*x)}, {"w": normal(*w)})


@pytest.mark.parametrize("tile", [RowTile(4, 1), StagedTile(2, 1, 8)], ids=str)
@pytest.mark.parametrize("order", ["0,1,2,3", "0,3,1,2"])
def test_a_picture_of_three_channels_is_read_as_it_lies(order, tile, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(tile))
    body = f"t = Transpose<perm=[{order}]>(x); s = Add(t, b); y = Conv<strides=[2,2], pads=[1,1,2,2]>(s, w)"
    x = normal(2, 3, 5, 12) if order == "0,1,2,3" else normal(2, 5, 12, 3)
    (dispatch,) = checked_plan(body, {"x": x}, {"w": normal(4, 3, 3, 3), "b": normal(3, 1, 1)}).dispatches
    assert dispatch.options["along_rows"]


def test_depthwise_layers_and_gates_of_other_sizes_share_their_programs(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "record", replace(gpu.record, family=KernelFamily.SOFTWARE))
    sources = []
    for channels, side in (16, 16), (24, 32):
        constants = {"k": normal(channels, 1, 3, 3), "few": normal(8, channels, 1, 1)}
        constants |= {"back": normal(channels, 8, 1, 1), "b": normal(channels)}
        body = f"d = Conv<group={channels}, pads=[1,1,1,1]>(x, k); {GATE.format('d')}; y = Mul(d, g)"
        plan = checked_plan(body, {"x": normal(1, channels, side, side)}, constants)
        sources.append([each.source for each in plan.dispatches if each.table])
    assert len(sources[0]) == 2
    assert sources[0] == sources[1]


def test_a_gate_on_a_large_picture_leaves_the_mean_to_a_kernel_that_can_be_cut():
    body = f"{GATE.format('x')}; y = Mul(x, g)"
    plan = checked_plan(body, {"x": normal(1, 10, 170, 170)})
    assert [each.layer.label.split(" + ")[0] for each in plan.layers] == ["reduce_add", "convolution_1x1", "multiply"]


def test_a_layer_with_two_readers_is_stored():
    plan = checked_plan(f"d = {DEPTHWISE}(x, k); c = Conv(d, w); e = Conv(d, w); y = Mul(c, e)")
    assert not any(each.layer.inlined for each in plan.layers)


def test_sizes_that_vary(gpu):
    body = f"d = {DEPTHWISE}(x, k); c = Conv(d, w); {GATE.format('c')}; y = Mul(c, g)"
    proto = make_proto(body, {"x": ("n", 10, 7, 9)}, {name: a for name, a in CONSTANTS.items() if name in body})
    with Worker(load_model(proto), "gpu", cpu_fallback=False) as worker:
        worker.prepare_for_input((3, 10, 7, 9), up_to=True)
        for feeds in {"x": normal(3, 10, 7, 9)}, {"x": normal(1, 10, 7, 9)}:
            assert_same([worker.schedule(feeds).peek_output().numpy()], oracle(proto, feeds), 1e-4)


@pytest.mark.parametrize(
    ("renderer", "driver", "stages", "has_many_registers"),
    [
        ("llvmpipe (LLVM 15.0.6, 256 bits)", "4.5 (Core Profile) Mesa 22.3.6", True, False),
        ("llvmpipe (LLVM 23.1.1, 256 bits)", "4.6 (Core Profile) Mesa 26.2.3", False, False),
        ("virgl (llvmpipe)", "4.3 (Core Profile) Mesa 22.3.6", False, False),
        ("AMD Radeon Graphics (radeonsi, renoir)", "4.6 Mesa 24.0.9", False, False),
        ("AMD Radeon(TM) RX Vega 10 Graphics", "4.6.0", False, False),
        ("AMD Radeon RX 6800 XT", "4.6.0", False, True),
        ("NVIDIA GeForce RTX 3060/PCIe/SSE2", "4.6.0 NVIDIA 550.54", False, True),
    ],
)
def test_what_a_device_is_taken_to_suit(renderer, driver, stages, has_many_registers):
    device = DeviceRecord(KernelFamily.SOFTWARE, renderer, driver=driver)
    assert (device.broadcasts_shared_memory, device.has_many_registers) == (stages, has_many_registers)
