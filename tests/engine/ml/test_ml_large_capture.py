"""A texture that takes longer to convert than a frame's budget."""

import os

import moderngl
import numpy as np
import pytest

from framefit.engine import Budget, InputPlaceholder, ModelState
from framefit.inference import Tensor, texture_to_tensor
from framefit.inference.devices.opengl.converter import Converter
from support import built, make_model, normal, record_device_work, texture_of

SHAPE = (1, 3, 258, 256)  # Its last band is not whole.
BANDS, BAND_SECONDS, SRGB8_ALPHA8 = 65, 0.0002, 0x8C43


@pytest.fixture
def bands(app, gpu, clock, monkeypatch):
    """The frame of each band that is converted. Each takes time on the fake clock."""
    if not gpu.record.has_compute:
        pytest.skip("Without compute shaders a capture is one piece.")
    frames, reader = [], Converter.reader

    def slow_reader(*given):
        def convert(memory, some=range(BANDS)):
            clock.seconds += BAND_SECONDS * len(some)
            frames.extend([app.time.frame] * len(some))
            real(memory, some)

        real = reader(*given)
        return convert

    monkeypatch.setattr(Converter, "reader", slow_reader)
    return frames


def picture(gpu, kind):
    pixels = np.abs(normal(200, 180, 4)) / 5
    if kind == "three floats":
        return texture_of(gpu, pixels[..., :3])
    texture = gpu.context.texture(
        (180, 200), 4, (pixels * 255).astype("u1"), internal_format=SRGB8_ALPHA8 if kind == "sRGB" else None
    )
    if kind == "swizzled":
        texture.swizzle = "BGRA"
    if kind == "no mipmaps":
        texture.filter = moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR
    return texture


def component(app, textures, **settings):
    given = [InputPlaceholder(name) for name in "ab"]
    for placeholder, texture in zip(given, textures, strict=True):
        placeholder.texture = texture
    return built(app, make_model("y = Add(a, b)", {"a": SHAPE, "b": SHAPE}), placeholders=given, **settings)


def converted(texture):
    texture_to_tensor(texture, tensor := Tensor.zeros(SHAPE))
    return tensor.numpy()


@pytest.mark.parametrize("kind", ["plain", "sRGB", "swizzled", "no mipmaps", "three floats"])
def test_it_is_converted_within_the_budget_as_it_was_when_the_run_started(app, gpu, bands, backend, kind, monkeypatch):
    textures = [picture(gpu, kind), picture(gpu, "plain")]
    expected = sum(map(converted, textures))
    ml = component(app, textures, backend=backend, budget=Budget(ms=1))
    made = record_device_work(gpu, monkeypatch)
    ml.run_immediate(False)  # The meter learns what a band takes.
    ml.wait_on_running()
    app.step()
    bands.clear()
    ml.run_immediate(False)
    for texture in textures:
        texture.write(bytes(len(texture.read())))
    textures[1].release()
    while ml.state is ModelState.RUNNING:
        app.step()
    assert (ml.error, made, len(bands)) == (None, [], 2 * BANDS)
    assert max(map(bands.count, bands)) <= 0.001 / BAND_SECONDS + os.cpu_count()
    np.testing.assert_array_equal(ml.get_output().data, expected)


def test_with_no_budget_nothing_is_copied(app, gpu, bands, backend, monkeypatch):
    textures = [picture(gpu, "plain"), picture(gpu, "sRGB")]
    ml = component(app, textures, backend=backend)
    monkeypatch.setattr(gpu.gl, "copy_bound_texture", lambda *given: pytest.fail("It was copied."))
    ml.run_immediate(True)
    np.testing.assert_array_equal(ml.get_output().data, sum(map(converted, textures)))


def test_a_texture_that_cannot_be_copied_is_converted_at_once(app, gpu, bands, monkeypatch, caplog):
    copy = gpu.gl.copy_bound_texture
    monkeypatch.setattr(gpu.gl, "copy_bound_texture", lambda source, to, size: copy(source, to, (9999, 9999)))
    textures = [picture(gpu, "plain"), picture(gpu, "plain")]
    expected = sum(map(converted, textures))
    ml = component(app, textures, backend="gpu", budget=Budget(ms=1))
    ml.run_immediate(False)
    textures[0].write(bytes(180 * 200 * 4))
    ml.wait_on_running()
    np.testing.assert_array_equal(ml.get_output().data, expected)
    assert ["captured in one piece" in message for message in caplog.messages] == [True, True]
