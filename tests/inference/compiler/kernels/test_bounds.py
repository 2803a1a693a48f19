"""No kernel leaves its arrays, whatever memory holds. A driver may end the program for that, though Mesa does not."""

import re
from contextlib import contextmanager
from dataclasses import replace

import moderngl
import numpy as np
import pytest

from framefit import shaders
from framefit.inference.base.steps import complete
from framefit.inference.base.texture_transform import Picture, Placement, TextureTransform
from framefit.inference.compiler.kernels import recipes
from framefit.inference.compiler.kernels.tiles import SHARED_TILES, Recipe, RowTile, StagedTile
from framefit.inference.compiler.kernels.winograd import Winograd
from framefit.inference.compiler.plan import Dispatch
from framefit.inference.compiler.staging import plan_parts
from framefit.inference.compiler.tracing import trace
from framefit.inference.devices.opengl import gl
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.memory import GpuMemory
from support import floats, ints, make_model, normal

GUARD = """
layout(std430, binding = 0) buffer Faults { uint faults[]; };
int guarded(int index, int extent, int array) {
    bool outside = uint(index) >= uint(extent);
    if (outside) atomicOr(faults[0], 1u << array);
    return outside ? 0 : index;
}
"""


def with_guards(source: str) -> tuple[str, list[str]]:
    """The source with each fetch, and each index that is not a number, checked. Also the arrays, by their bits."""
    fetched = re.findall(r"samplerBuffer (\w+);", source)
    declared = r"(?:int|float|vec\d|State) "
    indexed = re.findall(rf"{declared}(\w+)\[\w*(?: \* \w+)?\]", source)
    for bit, name in enumerate(arrays := fetched + indexed):
        if name in fetched:
            guard = f"guarded(index, textureSize({name}), {bit})"
            source, count = re.subn(rf"texelFetch\({name}, index\)", f"texelFetch({name}, {guard})", source)
            assert count == 1
        else:
            use = rf"(?<!int )(?<!float )(?<!vec\d )(?<!State )\b{name}\[([^\]]+)\]"
            source = re.sub(use, rf"{name}[guarded(\1, {name}.length(), {bit})]", source)
    return source.replace("uniform int FIRST_GROUP;", f"uniform int FIRST_GROUP;{GUARD}"), arrays


def garbage(rng: np.random.Generator, count: int) -> np.ndarray:
    """Any bits, large integers that are also modest floats, or small integers. Each passes different early exits."""
    low, high = rng.choice([(0, 2**32), (0x3F000000, 0x50000000), (0, 600)])
    return rng.integers(low, high, count, np.uint32)


@contextmanager
def bound(gpu: Gpu, dispatch: Dispatch, shader: moderngl.ComputeShader):
    """Gives a kernel its uniforms, memory of just the right size for each array, and a word to report in."""
    report = gpu.context.buffer(bytes(4))
    memories = [GpuMemory(gpu, each.view.storage.bytes // 4) for each in dispatch.accessors]
    for name, size in dispatch.uniforms.items():
        if shader.get(name, None) is not None:
            shader[name] = size
    if dispatch.table:
        sizes = shader["SIZES"]
        sizes.write(np.array(list(dispatch.table.values()), "i4")[: sizes.array_length])
    views = []
    for accessor, memory in zip(dispatch.accessors, memories, strict=True):
        if accessor.through_texture:
            texel = gl.TEXEL_FORMATS["half" if accessor.view.storage.halves else accessor.scalar, accessor.width]
            views.append(memory.texture_view(texel, 0, accessor.view.storage.bytes))
        else:
            memory.buffer.bind_to_storage_buffer(accessor.binding)
    for bind in gpu.gl.texture_binders(gpu.record.first_texture_unit, views):
        bind()
    report.bind_to_storage_buffer(0)
    yield memories, report
    gpu.check("running a kernel alone")
    for memory in memories:
        memory.free()
    report.release()
    shader.release()


def arrays_left(gpu: Gpu, dispatch: Dispatch) -> set[str]:
    """Runs one kernel on several kinds of garbage, as a warm-up may."""
    (source, arrays), rng = with_guards(dispatch.source), np.random.default_rng(0)
    shader = gpu.context.compute_shader(source)
    with bound(gpu, dispatch, shader) as (memories, faults):
        for _ in range(40):
            for memory in memories:
                memory.write(garbage(rng, memory.capacity))
            shader.run(dispatch.groups)
            gpu.context.memory_barrier()
        left = int.from_bytes(faults.read(), "little")
    return {name for bit, name in enumerate(arrays) if left >> bit & 1}


def dispatches_of(gpu: Gpu, body: str, feeds: dict, constants: dict, halves: bool = False) -> list[Dispatch]:
    assert gpu.record.first_storage_binding > 0, "The faults need a binding that no kernel uses."
    traced = complete(trace(make_model(body, feeds, constants), [each.shape for each in feeds.values()], {}))
    (part,) = complete(plan_parts(traced.layers, traced.outputs, gpu.record, halves))
    return part.plan.dispatches


def check_bounds(gpu: Gpu, *model: object, halves: bool = False) -> None:
    # Of the dispatches that share a kernel, the last reaches furthest.
    dispatches = {each.source: each for each in dispatches_of(gpu, *model, halves)}.values()
    assert {(each.template, name) for each in dispatches for name in arrays_left(gpu, each)} == set()


X = {"x": normal(2, 5, 6, 7)}
BOXES = {"boxes": normal(1, 401, 4), "scores": normal(1, 2, 401)}
SUPPRESS = "y = NonMaxSuppression(boxes, scores, most, iou)"
CASES = {
    "sort": ("y0, y1 = TopK(x, k)", {"x": normal(3, 37)}, {"k": ints(30)}),
    "sort of few": ("y0, y1 = TopK<largest=0>(x, k)", {"x": normal(3, 37)}, {"k": ints(3)}),
    "partition": ("y = NonZero(x)", {"x": normal(4201)}, {}),
    "gather": ("y = Gather<axis=1>(x, i)", {**X, "i": ints(0, 1, 2)}, {}),
    "scatter": (
        'y0 = ScatterND(x, i, u); y1 = ScatterND<reduction="add">(x, i, u)',
        {"x": normal(9, 5), "i": np.zeros((7, 1), "i8"), "u": normal(7, 5)},
        {},
    ),
    "suppression of few": (SUPPRESS, BOXES, {"most": ints(7), "iou": floats(0.5)}),
    "suppression of all": (SUPPRESS, BOXES, {"most": ints(401), "iou": floats(0.5)}),
    "resize": ('y = Resize<mode="linear">(x, , scales)', X, {"scales": floats(1, 1, 1.5, 0.7)}),
    "pad": ("y = Pad(x, pads)", X, {"pads": ints(0, 1, 2, 0, 0, 0, 1, 3)}),
    "pool": ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)", X, {}),
    "ragged views": ("t = Transpose<perm=[3,1,0,2]>(x); y = Add(t, b)", X, {"b": normal(5, 1, 6)}),
    "reductions": ("y0 = Softmax<axis=1>(x); y1 = ReduceSum(x, last)", {"x": normal(3, 5, 301)}, {"last": ints(2)}),
    "depthwise": ("y = Conv<group=5, pads=[1,1,1,1]>(x, w, b)", X, {"w": normal(5, 1, 3, 3), "b": normal(5)}),
    "groups": ("y = Conv<group=2>(x, w, b)", {"x": normal(1, 6, 5, 5)}, {"w": normal(6, 3, 2, 2), "b": normal(6)}),
    "dense": (
        "h = Gemm(x, w, b); t = MatMul(h, w); y = Softmax(t)",
        {"x": normal(9, 5)},
        {"w": normal(5, 5), "b": normal(5)},
    ),
    "matrices": ("y = MatMul(a, b)", {"a": normal(3, 2, 11), "b": normal(3, 11, 5)}, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_kernels_stay_in_bounds(gpu, family, name):
    check_bounds(gpu, *CASES[name])


LAYERS = {
    "residual": ("c = Conv<pads=[1,1,1,1]>(x, w, b); y = Add(c, x)", (5, 5, 3, 3)),
    "reflected": ('n = InstanceNormalization(x, b, b); p = Pad<mode="reflect">(n, pads); y = Conv(p, w)', (9, 5, 3, 3)),
    "transposed": ("y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w, b)", (5, 5, 4, 4)),
}


def check_layer(gpu: Gpu, name: str, halves: bool = False) -> None:
    body, shape = LAYERS[name]
    constants = {"w": normal(*shape), "b": normal(5), "pads": ints(0, 0, 1, 1, 0, 0, 1, 1)}
    check_bounds(gpu, body, X, constants, halves=halves)


@pytest.mark.parametrize("tile", [RowTile(3, 2), *SHARED_TILES[3::2]], ids=str)
def test_tiles_and_parts_that_hang_over_the_end(gpu, tile, monkeypatch):
    """Four parts of five steps leave the last part of a shared tile with none."""
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(tile, 4))
    check_layer(gpu, "residual")


@pytest.mark.parametrize("layer", LAYERS)
def test_bands_that_hang_over_the_end(gpu, layer, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda problem, *_: Recipe(RowTile(3, 2), 1, Winograd(problem, 4, 5)))
    check_layer(gpu, layer)


FUSED = (
    "d = Conv<group=5, pads=[1,1,1,1]>(x, k); c = Conv(d, w, b); m = GlobalAveragePool(c); g = Conv(m, w);"
    "e = Conv<group=5>(c, k); y0 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e);"
    'u = Resize<mode="linear">(c, , scales); y1 = Conv(u, w);'
    "y2 = Conv<strides=[2,2], pads=[1,1,1,1]>(rgb, v); y3 = Neg(g)"
)


@pytest.mark.parametrize("tile", [RowTile(2, 2), StagedTile(2, 3, 16)], ids=str)
def test_fused_layers_stay_in_bounds(gpu, tile, monkeypatch):
    monkeypatch.setattr(recipes, "choose_recipe", lambda *_: Recipe(tile))
    monkeypatch.setattr(recipes, "pays_to_inline", lambda *_: True)
    constants = {"k": normal(5, 1, 3, 3), "w": normal(5, 5, 1, 1), "b": normal(5), "v": normal(2, 3, 3, 3)}
    check_bounds(gpu, FUSED, X | {"rgb": normal(1, 3, 5, 8)}, constants | {"scales": floats(1, 1, 1.5, 0.7)})


def test_halves_stay_in_bounds(gpu, family):
    check_layer(gpu, "reflected", halves=True)


def test_the_guards_see_a_kernel_that_leaves(gpu, family):
    (gather,) = dispatches_of(gpu, *CASES["gather"])
    assert arrays_left(gpu, replace(gather, sizes=gather.sizes | {"EXTENT": 6})) == {"source_data"}


def longest_thread(gpu: Gpu, dispatch: Dispatch) -> int:
    """The most turns that one thread makes, in all its loops, where every box is eligible and none overlaps."""
    counter = "layout(std430, binding = 0) buffer Longest { uint longest; };\nuint turns = 0u;\n"
    counter += "bool turned() { atomicMax(longest, ++turns); return true; }\n"
    source, loops = re.subn(r"(for \([^;]*;)([^;]*);", r"\1(\2) && turned();", dispatch.source)
    assert loops and "while" not in source
    shader = gpu.context.compute_shader(source.replace("const int THREADS", f"{counter}const int THREADS"))
    contents = {"eligible": 2**30, "clear": 1, "rivals": [0, 0, 0, 1]}
    with bound(gpu, dispatch, shader) as (memories, longest):
        for accessor, memory in zip(dispatch.accessors, memories, strict=True):
            words = np.resize(np.array(contents.get(accessor.name, 0), "i4"), memory.capacity)
            if accessor.name == "counts":
                words[:] = dispatch.uniforms["START"]
            memory.write(words)
        shader.run(dispatch.groups)
        gpu.context.memory_barrier()
        return int.from_bytes(longest.read(), "little")


def test_suppression_has_no_long_thread(gpu):
    """A GPU is slow at one long thread, and a budget cannot cut it."""
    feeds = {"boxes": normal(1, 3072, 4), "scores": normal(1, 1, 3072)}
    dispatches = dispatches_of(gpu, SUPPRESS, feeds, {"most": ints(3072), "iou": floats(0.5)})
    passes = {each.source: each for each in dispatches if each.template.startswith("suppress")}.values()
    for dispatch in passes:
        assert 90 < longest_thread(gpu, dispatch) <= dispatch.loop_iterations < 400
    assert len(passes) >= 3


@pytest.mark.parametrize("filter", ["linear", "nearest"])
def test_a_placement_that_is_not_finite_fetches_inside_the_texture(gpu, filter, monkeypatch):
    """On a driver whose clamp lets NaN through."""
    render, faults = shaders.render, gpu.context.buffer(bytes(4))

    def guarded(template, **variables):
        source = render(template, **variables).replace("#version 430", f"#version 430{GUARD}")
        source = source.replace("vec3 decode", "#define clamp(x, a, b) mix(clamp(x, a, b), x, isnan(x))\nvec3 decode")
        assert "texelFetch(source, pixel, 0)" in source
        return source.replace("(source, pixel,", "(source, ivec2(guarded(pixel.x, 2, 0), guarded(pixel.y, 2, 0)),")

    monkeypatch.setattr(shaders, "render", guarded)
    texture, memory, transform = gpu.context.texture((2, 2), 4), GpuMemory(gpu, 4), TextureTransform(filter=filter)
    placement = Placement(np.full((3, 3), np.nan), np.eye(3), (0, 0, 0, 1))
    convert = Converter(gpu).reader(texture, Picture.of((2, 2), np.dtype("f4"), transform), transform, placement)
    faults.bind_to_storage_buffer(0)
    convert(memory)
    gpu.context.memory_barrier()
    assert faults.read() == bytes(4)
    memory.free()
    texture.release()
    faults.release()
