"""A built input: capturing its data, tensor or texture when a run starts."""

import moderngl
import numpy as np

from framefit.engine.ml.placeholders import InputPlaceholder
from framefit.engine.ml.shapes import layout_of
from framefit.engine.ml.transformer import Transformer
from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import InputError
from framefit.inference.base.steps import Steps
from framefit.inference.base.texture_transform import STRETCHED, Layout, Picture, TextureTransform
from framefit.inference.devices.cpu.memory import Memory
from framefit.inference.devices.opengl.context import Gpu, is_released
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.memory import DeviceMemory
from framefit.inference.devices.opengl.warming import convert_stand_in
from framefit.inference.graph.value import Value
from framefit.inference.tensors.inputs import data_of
from framefit.inference.tensors.tensor import Tensor


class TexturePair:
    """A texture that scripts see, and one behind it that a run fills."""

    def __init__(self, gpu: Gpu, size: tuple[int, int], components: int, dtype: str) -> None:
        self._converter = gpu.service(Converter)
        self.front, self.back = textures = [gpu.context.texture(size, components, dtype=dtype) for _ in range(2)]
        self.front.repeat_x = self.front.repeat_y = False

        def free() -> None:
            for texture in textures:
                texture.release()

        self.free = gpu.own(self, free)

    def publish(self) -> None:
        self._converter.copy(self.back, self.front)


class InputPort:
    def __init__(
        self, placeholder: InputPlaceholder, value: Value, layout: Layout | None, gpu: Gpu, memory: DeviceMemory | None
    ) -> None:
        """`memory` is the program's own buffer for this input, if it runs on the GPU."""
        if not isinstance(placeholder.transformer, Transformer | None):
            raise InputError(f"The input {placeholder.name!r} needs a Transformer, not {placeholder.transformer!r}.")
        self.placeholder = placeholder
        self.data = np.zeros(value.shape, value.dtype)
        self.captured_texture: moderngl.Texture | None = None
        self.captured_transformer: Transformer | None = None
        self.started_transformer: Transformer | None = None  # Of the run in flight.
        self._layout = layout
        self._gpu = gpu
        self._memory = memory
        self._owns_memory = memory is None
        self._copies: TexturePair | None = None
        self._retired: TexturePair | None = None
        self._has_copy = False

    def warm_up(self) -> Steps[None]:
        """Make now whatever a texture would need, if this input could take one."""
        source = self.placeholder._source
        if source is not None and (source._memory is None if isinstance(source, Tensor) else is_released(source)):
            self.placeholder._source = None  # It was an output of an earlier build.
        self.accept(self.placeholder._source)
        try:
            self._picture()
        except InputError:
            if self.placeholder.transformer is not None:
                raise
            return
        if self._memory is None:
            self._memory = DeviceMemory(self._gpu, self.data.size)
            self._memory.reserve_staging()
        yield 0
        if self.placeholder.texture is not None:
            self.capture()
        else:
            convert_stand_in(self._gpu, *self._picture(), self._memory)
        yield 1

    def accept(self, source: moderngl.Texture | Tensor | None) -> None:
        """Refuse a source that cannot work."""
        if isinstance(source, Tensor):
            if (source.shape, source.dtype) != (self.data.shape, self.data.dtype):
                built = f"{self.data.dtype}{list(self.data.shape)}"
                raise InputError(f"The input {self.placeholder.name!r} was built as {built}, and was given {source}.")
        elif source is not None:
            size = self._picture()[0].size
            if self.placeholder.transformer is not None:
                self.placeholder.transformer._frozen(source.size, size)

    def capture(self) -> Memory | Array:
        source, transformer = self.placeholder._source, self.placeholder.transformer
        self.started_transformer, self._has_copy = None, False
        if source is None:
            return self.data
        if isinstance(source, Tensor):
            self.accept(source)
            return data_of(source, self._gpu)
        picture, transform = self._picture()
        if self._memory is None:  # Its layout was set after the build.
            self._memory = DeviceMemory(self._gpu, self.data.size)
        self.started_transformer = transformer._frozen(source.size, picture.size) if transformer else None
        placement = self.started_transformer._placement() if self.started_transformer else STRETCHED
        self._gpu.service(Converter).reader(source, picture, transform, placement)(self._memory)
        if self.placeholder.capture:
            self._keep_copy(source)
        return self._memory

    def publish(self) -> None:
        self.captured_transformer, self.captured_texture = self.started_transformer, None
        if self._copies is not None and self._has_copy:
            self._copies.publish()
            self.captured_texture = self._copies.front
        if self._retired is not None:
            self._retired.free()
            self._retired = None

    def free(self) -> None:
        for part in (self._copies, self._retired, self._memory if self._owns_memory else None):
            if part is not None:
                part.free()

    def _picture(self) -> tuple[Picture, TextureTransform]:
        layout = self.placeholder.layout or self._layout or layout_of(str(self.placeholder.name), self.data.shape)
        transform = self.placeholder._texture_transform(layout)
        picture = Picture.of(self.data.shape, self.data.dtype, transform)
        if picture.width * picture.height * picture.channels != self.data.size:
            raise InputError(
                f"One texture cannot fill the batch of {self.placeholder.name!r}, {list(self.data.shape)}."
            )
        return picture, transform

    def _keep_copy(self, source: moderngl.Texture) -> None:
        kind = (source.size, source.components, source.dtype)
        if (
            self._copies is not None
            and (self._copies.back.size, self._copies.back.components, self._copies.back.dtype) != kind
        ):
            if self._copies.front is self.captured_texture:  # Scripts go on seeing it until this run ends.
                self._retired = self._copies
            else:
                self._copies.free()
            self._copies = None
        if self._copies is None:
            self._copies = TexturePair(self._gpu, *kind)
            self._copies.front.swizzle = source.swizzle
        self._gpu.service(Converter).copy(source, self._copies.back)
        self._has_copy = True
