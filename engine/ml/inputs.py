"""A built input: capturing its data, tensor or texture when a run starts."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import moderngl
import numpy as np

from framefit.engine.ml.large_capture import FEWEST_PIXELS, LargeCapture
from framefit.engine.ml.placeholders import InputPlaceholder, link_of, name_of, texture_transform
from framefit.engine.ml.resizing import Room
from framefit.engine.ml.shapes import layout_of
from framefit.engine.ml.transformer import Framing, Transformer
from framefit.inference import FramefitError, InputError, StateError, Tensor, TextureTransform
from framefit.inference.embedding import (
    STRETCHED,
    Command,
    Converter,
    Gpu,
    GpuMemory,
    Layout,
    Memory,
    Meter,
    Picture,
    Shape,
    SharedTensor,
    Steps,
    Value,
    check_alive,
    convert_stand_in,
    input_memory,
    memory_of,
    on_gpu,
    portion,
)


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


def _why_gone(source: moderngl.Texture | Tensor | None) -> FramefitError | None:
    try:
        if isinstance(source, Tensor):
            memory_of(source)
        elif source is not None:
            check_alive(source)
    except FramefitError as error:
        return error
    return None


class Captured(NamedTuple):
    """An input's memory, which is ready once both sets of commands are done."""

    memory: Memory
    now: Iterable[Command] = ()  # They must be done before any script runs again.
    later: Iterable[Command] = ()


class InputPort:
    has_data = True

    def __init__(
        self,
        placeholder: InputPlaceholder,
        value: Value,
        layout: Layout | None,
        gpu: Gpu,
        memory: Memory | None,
        meter: Meter | None = None,
        room: Room | None = None,
    ) -> None:
        """`memory` is the program's own for this input, if it keeps any. A texture is converted straight into it."""
        self.placeholder, self._link = placeholder, link_of(placeholder)
        self.data = np.zeros(value.shape, value.dtype)
        self.captured_texture: moderngl.Texture | None = None
        self.captured_transformer: Transformer | None = None
        self.framing: Framing | None = None  # Of the run in flight.
        self._value, self._layout, self._gpu, self._meter = value, layout, gpu, meter
        self._room = room
        self._large: LargeCapture | None = None
        self._memory, self._owns_memory = memory, memory is None
        self._copies: TexturePair | None = None
        self._retired: TexturePair | None = None
        self._has_copy = False

    @property
    def shape(self) -> Shape:
        """It is that of the next run."""
        source = self._link.source
        return source.shape if isinstance(source, Tensor) else self.data.shape

    def resize(self, shape: Shape) -> None:
        if self._room is None:
            raise StateError(f"The input {name_of(self.placeholder)!r} was not built with resizable=True.")
        self._room.check(shape := self._room.tensor_shape(shape))
        if shape != self.data.shape:
            old, self.data = self.data, np.zeros(shape, self.data.dtype)
            kept = tuple(slice(min(lengths)) for lengths in zip(old.shape, shape, strict=True))
            self.data[kept] = old[kept]

    def warm_up(self) -> Steps[None]:
        """Make now whatever a texture would need, if this input could take one."""
        if _why_gone(self._link.source) is None:  # One that has gone can be replaced until the first run.
            self.accept(self._link.source)
        try:
            self._picture()
        except InputError:
            if self.placeholder.transformer is not None:
                raise
            return
        buffer = self._buffer()
        yield 0
        if (texture := self.placeholder.texture) is not None and _why_gone(texture) is None:
            yield from portion(self._gpu.service(Converter).prepare_reader(texture, *self._picture()), 0, 0)
        picture, transform = self._picture()
        if self._meter is not None and picture.width * picture.height >= FEWEST_PIXELS and self._gpu.record.has_compute:
            self._large = LargeCapture(self._gpu, self._meter, picture)
        if (texture := self.placeholder.texture) is not None and _why_gone(texture) is None:
            snapshot = self._large and self._large.snapshot_for(texture)
            for each in [texture, snapshot.texture] if snapshot else [texture]:
                self._gpu.service(Converter).reader(each, picture, transform)(buffer, range(1))
            if self.placeholder.capture:
                self._keep_copy(texture)
                self._has_copy = False
        else:
            yield from convert_stand_in(self._gpu, picture, transform, buffer)
        yield 1

    def accept(self, source: moderngl.Texture | Tensor | None) -> None:
        """Refuse a source that cannot work."""
        if isinstance(source, Tensor):
            if source.size or not isinstance(source, SharedTensor):  # An empty output has yet to learn its shape.
                self._check_tensor(source)
        elif source is not None:
            size = self._picture()[0].size
            if self.placeholder.transformer is not None:
                Framing(self.placeholder.transformer, source.size, size)

    def capture(self) -> Captured:
        source, transformer = self._link.source, self.placeholder.transformer
        self.framing, self._has_copy = None, False
        if source is None:
            return Captured(input_memory(self.data, self._gpu))
        if (cause := _why_gone(source)) is not None:
            raise StateError(f"The input {name_of(self.placeholder)!r} has lost its source. {cause}") from cause
        if isinstance(source, Tensor):
            self._check_tensor(source)
            return Captured(input_memory(source, self._gpu))
        picture, transform = self._picture()
        buffer, self.framing = self._buffer(), Framing(transformer, source.size, picture.size) if transformer else None
        placement = self.framing.placement() if self.framing else STRETCHED
        if self.placeholder.capture:
            self._keep_copy(source)
        if self._large is None:
            self._gpu.service(Converter).reader(source, picture, transform, placement)(buffer)
            return Captured(buffer)
        now, later = self._large.commands(source, picture, transform, placement, buffer)
        if buffer is self._memory and not self._owns_memory:
            return Captured(buffer, now, later)
        memory, download = self._large.download(buffer, Value(self.data.shape, self.data.dtype))
        return Captured(memory, now, chain(later, download))

    def publish(self) -> None:
        self.captured_transformer, self.captured_texture = self.framing.transformer if self.framing else None, None
        if self._copies is not None and self._has_copy:
            self._copies.publish()
            self.captured_texture = self._copies.front
        if self._retired is not None:
            self._retired.free()
            self._retired = None

    def free(self) -> None:
        for part in (self._copies, self._retired, self._large, self._memory if self._owns_memory else None):
            if part is not None:
                part.free()

    def _check_tensor(self, source: Tensor) -> None:
        if self._room is not None and source.dtype == self.data.dtype:
            self._room.check(source.shape)
        elif (source.shape, source.dtype) != (self.data.shape, self.data.dtype):
            built = f"{self.data.dtype}{list(self.data.shape)}"
            raise InputError(f"The input {name_of(self.placeholder)!r} was built as {built}, and was given {source}.")

    def _buffer(self) -> GpuMemory:
        if self._memory is None:
            self._memory = self._gpu.allocate(self._value.size, self.data.dtype)
            self._memory.reserve_reading()
        return on_gpu(self._memory, self._gpu, self.data.dtype)

    def _picture(self) -> tuple[Picture, TextureTransform]:
        layout = self.placeholder.layout or self._layout or layout_of(name_of(self.placeholder), self._value.shape)
        transform = texture_transform(self.placeholder, layout)
        picture = Picture.of(self.data.shape, self.data.dtype, transform)
        if not self.data.size:
            raise InputError(f"A texture cannot fill {name_of(self.placeholder)!r}, which is {list(self.data.shape)}.")
        if picture.width * picture.height * picture.channels != self.data.size:
            raise InputError(
                f"One texture cannot fill the batch of {name_of(self.placeholder)!r}, {list(self.data.shape)}."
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
