import ctypes
import os

import moderngl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from framefit.inference import (
    InputError,
    StateError,
    Tensor,
    TextureTransform,
    Worker,
    render_to_screen,
    surface_to_tensor,
    tensor_to_surface,
    tensor_to_texture,
    texture_to_tensor,
)
from framefit.inference.devices.opengl import converter, warming
from support import ROOT, chain, no_display, picture_of, record_device_work, resized, run_python, texture_of

RGBA = np.random.default_rng(0).random((5, 7, 4), "f4")
FULL_SCALE = {"f1": 255, "nu2": 65535, "f2": 1, "f4": 1}


def read(texture, shape, backend="gpu", dtype="f4", **settings):
    tensor = Tensor.zeros(shape, dtype, backend)
    texture_to_tensor(texture, tensor, TextureTransform(**settings))
    return tensor.numpy()


def written(gpu, array, size=(7, 5), components=4, backend="gpu", dtype="f4", **settings):
    texture = gpu.context.texture(size, components, dtype=dtype)
    tensor_to_texture(Tensor(array, backend), texture, TextureTransform(**settings))
    return picture_of(texture)


def planar(picture):
    return picture.transpose(2, 0, 1)[None]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", FULL_SCALE)
def test_every_format_both_ways(gpu, backend, channels, dtype):
    stored = RGBA[..., :channels] * FULL_SCALE[dtype]
    stored = stored.astype(dtype) if dtype in ("f2", "f4") else stored.round()
    array = read(texture_of(gpu, stored, dtype), (1, channels, 5, 7), backend)
    assert_allclose(array, planar(stored / FULL_SCALE[dtype]), atol=1e-6)
    assert_array_equal(written(gpu, array, components=channels, backend=backend, dtype=dtype), stored)


def test_layouts_and_shorter_shapes(gpu):
    texture = texture_of(gpu, RGBA)
    assert_array_equal(read(texture, (1, 5, 7, 3), layout="NHWC")[0], RGBA[..., :3])
    assert_array_equal(read(texture, (2, 5, 7)), planar(RGBA)[0, :2])
    assert_array_equal(read(texture, (5, 7)), RGBA[..., 0])
    assert_array_equal(written(gpu, RGBA, layout="NHWC"), RGBA)


def test_one_picture_of_a_batch(gpu, backend):
    tensor = Tensor(np.full((2, 4, 5, 7), 9, "f4"), backend)
    texture_to_tensor(texture_of(gpu, RGBA), tensor, TextureTransform(batch_index=1))
    assert_array_equal(tensor.numpy(), [np.full((4, 5, 7), 9), planar(RGBA)[0]])
    assert_array_equal(written(gpu, tensor.numpy(), batch_index=1), RGBA)


def test_a_texture_that_is_top_row_first(gpu):
    assert_array_equal(read(texture_of(gpu, RGBA[::-1]), (1, 4, 5, 7), origin="top_left"), planar(RGBA))
    assert_array_equal(written(gpu, planar(RGBA), origin="top_left"), RGBA[::-1])


def test_channel_order_scale_and_bias(gpu):
    settings = {"channel_order": "BGR", "scale": (1, 2, 3), "bias": -0.5, "layout": "NHWC"}
    assert_allclose(read(texture_of(gpu, RGBA), (5, 7, 3), **settings), RGBA[..., 2::-1] * (1, 2, 3) - 0.5, atol=1e-6)
    assert_allclose(written(gpu, RGBA[..., :3], **settings)[..., 2::-1], RGBA[..., :3] * (1, 2, 3) - 0.5, atol=1e-6)


def test_one_channel_is_grey_and_missing_alpha_is_one(gpu):
    grey, zero, one = RGBA[..., 0], np.zeros((5, 7)), np.ones((5, 7))
    texture = texture_of(gpu, RGBA[..., :1])
    assert_array_equal(read(texture, (4, 5, 7)), [grey, grey, grey, one])
    assert_array_equal(read(texture, (4, 5, 7), broadcast=False), [grey, zero, zero, one])
    assert_array_equal(written(gpu, grey), np.dstack([grey, grey, grey, one]))
    assert_array_equal(written(gpu, grey, broadcast=False), np.dstack([grey, zero, zero, one]))
    assert_array_equal(written(gpu, grey, channel_order="A"), np.dstack([zero, zero, zero, grey]))


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (14, 10), (33, 37)])
def test_any_size_is_filtered(gpu, size):
    expected = resized(RGBA, *size)
    assert_allclose(read(texture_of(gpu, RGBA), (*size[::-1], 4), layout="NHWC"), expected, atol=1e-5)
    assert_allclose(written(gpu, RGBA, size, layout="NHWC"), expected, atol=1e-5)


def test_nearest_filtering(gpu):
    expected = RGBA.repeat(3, 0).repeat(2, 1)
    assert_array_equal(read(texture_of(gpu, RGBA), (15, 14, 4), layout="NHWC", filter="nearest"), expected)
    assert_array_equal(written(gpu, RGBA, (14, 15), layout="NHWC", filter="nearest"), expected)


def test_colour_spaces_leave_alpha_alone(gpu):
    linear = np.where(RGBA < 0.04045, RGBA / 12.92, ((RGBA + 0.055) / 1.055) ** 2.4)
    linear[..., 3] = RGBA[..., 3]
    for texture, tensor, space in (RGBA, linear, "linear"), (linear, RGBA, "srgb"):
        assert_allclose(read(texture_of(gpu, texture), (5, 7, 4), layout="NHWC", color_space=space), tensor, atol=1e-4)
        assert_allclose(written(gpu, tensor, layout="NHWC", color_space=space), texture, atol=1e-4)


def test_a_texture_in_an_srgb_format_also_passes_as_stored(gpu):
    stored = (RGBA * 255).astype("u1")
    texture = gpu.context.texture((7, 5), 4, stored[::-1].tobytes(), internal_format=0x8C43)
    assert_allclose(read(texture, (5, 7, 4), layout="NHWC"), stored / 255, atol=0.5 / 255)


def test_integer_tensors_round_and_saturate(gpu):
    stored = (RGBA * 255).astype("u1")
    array = read(texture_of(gpu, stored, "f1"), (5, 7, 4), dtype="u1", layout="NHWC", scale=255, bias=100)
    assert_array_equal(array, np.minimum(stored.astype(int) + 100, 255))
    assert_array_equal(written(gpu, stored, dtype="f1", layout="NHWC", scale=1 / 255), stored)


def test_render_to_screen_fills_the_viewport_upright(gpu, backend):
    texture = gpu.context.texture((10, 8), 4, dtype="f4")
    screen = gpu.context.framebuffer(texture)
    screen.use()
    screen.clear()
    screen.viewport = (2, 1, 7, 5)
    render_to_screen(Tensor(planar(RGBA), backend))
    assert_allclose(picture_of(texture), np.pad(RGBA, ((2, 1), (2, 1), (0, 0))), atol=1e-5)


def test_converting_allocates_nothing_and_reads_nothing_back(gpu, monkeypatch):
    texture, tensor = texture_of(gpu, RGBA), Tensor.zeros((1, 3, 9, 9), "f4", "gpu")
    for _ in range(2):
        made = record_device_work(gpu, monkeypatch)
        texture_to_tensor(texture, tensor)
        tensor_to_texture(tensor, texture)
        for kind in (moderngl.Texture, moderngl.Buffer):
            monkeypatch.setattr(kind, "read_into", None)
            monkeypatch.setattr(kind, "read", None)
    assert made == []


def test_the_hosts_state_neither_matters_nor_changes(gpu, monkeypatch):
    for made_at_first_use in warming.settle_sampler, converter._scrap_texture:
        monkeypatch.delitem(gpu._services, made_at_first_use, raising=False)
    context, get = gpu.context, ctypes.PYFUNCTYPE(None, ctypes.c_uint, ctypes.c_void_p)
    get = get(context.mglo._context.load_opengl_function("glGetIntegerv"))
    # Framebuffers, viewport, scissor, colour mask, program, active unit, its texture, and the switches.
    names = (0x8CA6, 0x8CAA, 0x0BA2, 0x0C10, 0x0C23, 0x8B8D, 0x84E0, 0x8069, 0x0BE2, 0x0B44, 0x0B71, 0x0C11)

    def state():
        arrays = [(ctypes.c_int * 4)() for _ in names]
        for name, array in zip(names, arrays, strict=True):
            get(name, array)
        return [list(array) for array in arrays]

    source, result = texture_of(gpu, RGBA), context.texture((7, 5), 4, dtype="f4")
    host = context.simple_framebuffer((3, 3))
    host.scissor, host.color_mask = (1, 1, 1, 1), (True, False, False, False)
    host.use()
    context.enable(moderngl.BLEND | moderngl.CULL_FACE | moderngl.DEPTH_TEST)
    context.front_face = "cw"
    result.use(3)
    try:
        before, tensor = state(), Tensor.zeros((1, 4, 5, 7), "f4", "gpu")
        texture_to_tensor(source, tensor)
        tensor_to_texture(Worker(chain(2, (1, 4, 5, 7)), "gpu").schedule(tensor).peek_output(), result)
        assert state() == before
    finally:
        context.enable_only(moderngl.NOTHING)
        context.front_face = "ccw"
        context.simple_framebuffer((1, 1)).use()
    assert_allclose(picture_of(result), RGBA + 2, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((1, 5, 7, 3), {}, "Check the transform's layout"),
        ((9,), {}, "not a picture"),
        ((1, 3, 5, 7), {"scale": (1, 2)}, "each of the tensor's 3 channels"),
        ((1, 3, 5, 7), {"channel_order": "RG"}, "does not name all 3"),
        ((1, 3, 5, 7), {"channel_order": "RRG"}, "different letters"),
        ((1, 3, 5, 7), {"origin": "top"}, "'bottom_left', 'top_left'"),
        ((1, 3, 5, 7), {"batch_index": 1}, "outside"),
    ],
)
def test_wrong_settings_are_refused(gpu, shape, settings, message):
    with pytest.raises(InputError, match=message):
        read(texture_of(gpu, RGBA), shape, **settings)


def test_wrong_textures_are_refused(gpu):
    with pytest.raises(InputError, match="dtype 'u1'"):
        read(gpu.context.texture((2, 2), 4, dtype="u1"), (3, 2, 2))
    released = texture_of(gpu, RGBA)
    released.release()
    with pytest.raises(StateError, match="released"):
        read(released, (3, 2, 2))


def test_cpu_tensors_convert_on_gl_3_3():
    script = """
import numpy as np
from framefit.inference import *
from framefit.inference.devices.opengl.finding import find_gpu
from support import picture_of, texture_of

gpu = find_gpu()
assert gpu.record.version == 330
picture = np.random.default_rng(0).random((5, 7, 3), "f4")
for layout, expected in ("NCHW", picture.transpose(2, 0, 1)), ("NHWC", picture):
    tensor, texture = Tensor.zeros(expected.shape), gpu.context.texture((7, 5), 4, dtype="f4")
    texture_to_tensor(texture_of(gpu, picture), tensor, TextureTransform(layout=layout))
    assert (tensor.numpy() == expected).all()
    tensor_to_texture(tensor, texture, TextureTransform(layout=layout))
    assert (picture_of(texture)[..., :3] == picture).all()
print("converted")
"""
    path = os.pathsep.join(
        [str(ROOT / "tests"), str(ROOT / "benchmarks"), *filter(None, [os.environ.get("PYTHONPATH")])]
    )
    environment = no_display() | {"MESA_GL_VERSION_OVERRIDE": "3.3", "LIBGL_ALWAYS_SOFTWARE": "1", "PYTHONPATH": path}
    assert "converted" in run_python("-c", script, env=environment).stdout


@pytest.mark.parametrize(("flags", "depth"), [(0x10000, 32), (0, 32), (0, 24)])
def test_pygame_surfaces(backend, flags, depth):
    import pygame

    stored = (RGBA * 255).astype("u1")
    stored[0, 0, 3] = 0
    surface = pygame.Surface((9, 6), flags, depth).subsurface((1, 1, 7, 5))
    surface.fill("red")
    tensor_to_surface(Tensor(planar(stored / np.float32(255)), backend), surface)
    if not flags:
        stored[..., 3] = 255
    assert_array_equal([[tuple(surface.get_at((x, y))) for x in range(7)] for y in range(5)], stored)
    tensor = Tensor.zeros((1, 4, 5, 7), "f4", backend)
    surface_to_tensor(surface, tensor)
    assert_allclose(tensor.numpy(), planar(stored / 255), atol=1e-6)


def test_a_pygame_surface_with_a_palette():
    import pygame

    surface, tensor = pygame.Surface((3, 1), 0, 8), Tensor.zeros((3, 1, 3))
    surface.set_palette_at(0, (255, 0, 51))
    surface_to_tensor(surface, tensor)
    assert_allclose(tensor[:, 0, 1], (1, 0, 0.2), atol=1e-6)


def test_a_textures_own_filter_and_infinite_pixels_change_nothing(gpu):
    picture = RGBA.copy()
    picture[2, 3] = np.inf
    texture = texture_of(gpu, picture)
    texture.filter = (moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR)
    assert_array_equal(read(texture, (5, 7, 4), layout="NHWC"), picture)
