"""Built outputs. Each gets a result ready out of sight, and shows it whole when the run ends."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from framefit.engine.ml.inputs import InputPort, TexturePair
from framefit.engine.ml.output_placeholder import OutputMode, OutputPlaceholder
from framefit.engine.ml.placeholders import name_of, texture_transform
from framefit.engine.ml.shapes import layout_of, picture_shape
from framefit.engine.ml.transformer import Framing, InverseTransformer, Transformer
from framefit.engine.rendering.textures import BLANK
from framefit.inference import InputError, TensorInfo, TextureTransform
from framefit.inference.embedding import (
    STRETCHED,
    Command,
    Converter,
    Cost,
    Device,
    Gpu,
    Memory,
    Picture,
    Placement,
    Reading,
    SharedTensor,
    Steps,
    Value,
    Work,
    fill,
    finished,
    on_gpu,
    portion,
    transfer_cost,
    whole,
)

_BAND_ROWS = 16
_EFFORT_OF_A_PIXEL = 150


class OutputPort(ABC):
    mode: OutputMode
    contents: object

    def __init__(self, placeholder: OutputPlaceholder, value: Value) -> None:
        self.placeholder = placeholder
        self.awaited: Reading | None = None  # It must be done before `publish`.
        self.value = value
        name, shape = name_of(placeholder), placeholder.tensor_shape
        if shape is not None and tuple(shape) != value.shape:
            raise InputError(f"The output {name!r} comes to {list(value.shape)}, not the tensor_shape {tuple(shape)}.")
        if self.mode is not OutputMode.TEXTURE:
            if placeholder.shape is not None:
                _check_picture(placeholder, value)
            _check_plain(placeholder)

    def warm_up(self, result: Memory | None) -> Steps[None]:
        yield 1

    def begin(self) -> None:
        """A run has captured its inputs."""
        if self.placeholder.mode != OutputMode.TEXTURE:  # Otherwise its settings wait for the next build.
            _check_plain(self.placeholder)

    @abstractmethod
    def commands(self, result: Memory) -> Iterator[Command]: ...

    @abstractmethod
    def publish(self) -> None: ...

    def free(self) -> None:
        self.awaited = None


def _check_plain(placeholder: OutputPlaceholder) -> None:
    if placeholder.follow:
        raise InputError(
            f"The output {name_of(placeholder)!r} can follow only in OutputMode.TEXTURE. "
            "To move what is in its data, use the input's follow_points or follow_boxes."
        )
    if placeholder.transformer or _differs(placeholder.scale, 1) or _differs(placeholder.bias, 0):
        name = name_of(placeholder)
        raise InputError(f"The output {name!r} has a transformer, scale or bias, which need OutputMode.TEXTURE.")


def _differs(numbers: float | Sequence[float], plain: float) -> bool:
    return numbers != plain if isinstance(numbers, float) else bool(np.any(np.not_equal(numbers, plain)))


def _check_picture(placeholder: OutputPlaceholder, value: Value) -> None:
    assert placeholder.shape is not None
    layout = placeholder.layout or layout_of(name_of(placeholder), value.shape, placeholder.shape[2])
    plain = OutputPlaceholder(placeholder.name, placeholder.shape, layout=layout)
    picture_shape(TensorInfo(name_of(placeholder), value.dtype, value.shape), plain)


class DataPort(OutputPort):
    mode = OutputMode.DATA

    def __init__(self, placeholder: OutputPlaceholder, value: Value) -> None:
        super().__init__(placeholder, value)
        self.contents = self._data = np.zeros(value.shape, value.dtype)
        self._cost = Cost(4 * value.size + 1)

    def warm_up(self, result: Memory | None) -> Steps[None]:
        if result is not None:
            result.reserve_reading()
        yield 1

    def commands(self, result: Memory) -> Iterator[Command]:
        def request() -> None:
            self.awaited = result.read(self.value.shape, self.value.dtype)

        yield whole(request, self._cost)

    def publish(self) -> None:
        assert self.awaited is not None
        self.awaited.result(into=self._data)


class TensorPort(OutputPort):
    mode = OutputMode.TENSOR
    contents: SharedTensor

    def __init__(self, placeholder: OutputPlaceholder, value: Value, device: Device) -> None:
        super().__init__(placeholder, value)
        self.contents = SharedTensor(device, value)
        self.contents.upload(np.zeros(value.shape, value.dtype))

    def commands(self, result: Memory) -> Iterator[Command]:
        self._result = result
        self.awaited = result.read(self.value.shape, self.value.dtype) if result.arriving else None
        yield from ()

    def publish(self) -> None:
        fill(self.contents, self._result, self.value.shape, self.value.dtype)

    def free(self) -> None:
        super().free()
        self.contents.free()


class TexturePort(OutputPort):
    mode = OutputMode.TEXTURE

    def __init__(self, placeholder: OutputPlaceholder, value: Value, gpu: Gpu, inputs: Sequence[InputPort]) -> None:
        super().__init__(placeholder, value)
        self._gpu = gpu
        self._inputs = inputs
        self._drawn = value  # This is the latest result that was a picture. The next may have another size.
        self._fitting: Transformer | None = None  # These are the settings of the run in flight.
        channels = placeholder.shape and placeholder.shape[2]
        self._layout = placeholder.layout or layout_of(name_of(placeholder), value.shape, channels)
        picture, self._transform = self._picture()  # A run keeps the settings that it started with.
        if isinstance(placeholder.transformer, InverseTransformer):
            self._undone(placeholder.transformer)
        size = picture.size if placeholder.shape is None else placeholder.shape[:2]
        if max(size) > gpu.context.info["GL_MAX_TEXTURE_SIZE"]:
            raise InputError(
                f"The output {name_of(placeholder)!r} would be {size[0]}×{size[1]}, too large for a texture."
            )
        self._textures = TexturePair(gpu, size, 4, placeholder.texture_dtype)
        self.contents = self.shown = self._textures.front
        self.hidden, self.is_mask = self._textures.back, picture.channels == 1
        self.is_followed = False  # Then `Following` shows the result of the run in flight.
        BLANK.add(self._textures.front)
        self.placement = STRETCHED
        self._uploaded: Memory | None = None
        self._upload_cost, self._band_cost = transfer_cost(), Cost(_EFFORT_OF_A_PIXEL * _BAND_ROWS * size[0])

    def warm_up(self, result: Memory | None) -> Steps[None]:
        if result is None or result.device is not self._gpu:
            result = self._uploaded = self._gpu.allocate(self.value.size, self.value.dtype)
        # Everything falls outside this window, so the texture starts as the fill: black.
        to_source = STRETCHED.to_source if self.placeholder.transformer is None else np.eye(3)
        outside = Placement(to_source, np.array([[0, 0, -1], [0, 0, -1], [0, 0, 1]]), STRETCHED.fill)
        buffer, converter = on_gpu(result, self._gpu, self.value.dtype), self._gpu.service(Converter)
        yield from portion(converter.prepare_writer(self._textures.back, *self._picture(), outside, buffer), 0, 0)
        work = self._drawing(result, outside)
        for band in range(work.units):
            work.submit(band, 1)
            self._gpu.submit_queued()
            yield band / work.units
        self._textures.publish()

    def begin(self) -> None:
        transformer = self.placeholder.transformer
        self.placement, self._transform, self._fitting = STRETCHED, self._picture()[1], None
        if isinstance(transformer, InverseTransformer):
            if (framing := self._undone(transformer).framing) is not None:
                self.placement = framing.undoing(transformer.fill_color)
        elif transformer is not None:
            framing = Framing(transformer, self._picture()[0].size, self._textures.back.size)
            self.placement, self._fitting = framing.placement(), framing.transformer

    def commands(self, result: Memory) -> Iterator[Command]:
        if self.value.shape != self._drawn.shape:
            if not self.value.size:
                name, shape = name_of(self.placeholder), list(self.value.shape)
                raise InputError(f"The output {name!r} comes to {shape}, which is empty and cannot fill a texture.")
            size = Picture.of(self.value.shape, self.value.dtype, self._transform).size
            if self._fitting is not None:
                self.placement = Framing(self._fitting, size, self._textures.back.size).placement()
            self._drawn = self.value
        if self._uploaded is not None:
            arriving = result.arriving or finished(result.peek(self.value.shape, self.value.dtype))
            yield from self._uploaded.receive(arriving, self._upload_cost)
        yield self._drawing(self._uploaded or result, self.placement)

    def publish(self) -> None:
        if not self.is_followed:
            self._textures.publish()
        BLANK.discard(self._textures.front)

    def free(self) -> None:
        self._textures.free()
        if self._uploaded is not None:
            self._uploaded.free()

    def _picture(self) -> tuple[Picture, TextureTransform]:
        transform = texture_transform(self.placeholder, self.placeholder.layout or self._layout)
        return Picture.of(self._drawn.shape, self._drawn.dtype, transform), transform

    def _undone(self, inverse: InverseTransformer) -> InputPort:
        for port in self._inputs:
            if port.placeholder.transformer is inverse.undoes:
                return port
        raise InputError(f"The output {name_of(self.placeholder)!r} undoes a transformer that none of the inputs has.")

    def _drawing(self, result: Memory, placement: Placement) -> Work:
        back, buffer = self._textures.back, on_gpu(result, self._gpu, self.value.dtype)
        picture = Picture.of(self.value.shape, self.value.dtype, self._transform)
        convert = self._gpu.service(Converter).writer(back, picture, self._transform, placement)

        def submit(first: int, count: int) -> None:
            convert(buffer, range(back.height)[first * _BAND_ROWS : (first + count) * _BAND_ROWS])

        return Work(submit, self._band_cost, -(-back.height // _BAND_ROWS))


class OpenDataPort(DataPort):
    def __init__(self, placeholder: OutputPlaceholder, largest: Value, empty: Value) -> None:
        super().__init__(placeholder, largest)
        self.contents = self._data = np.zeros(empty.shape, empty.dtype)

    def publish(self) -> None:
        self.contents = self._data = np.empty(self.value.shape, self.value.dtype)
        super().publish()


def open_port(placeholder: OutputPlaceholder, value: Value, device: Device, by_data: bool) -> OutputPort:
    """For an output whose shape depends on data, or on its inputs' sizes. It is empty until the first run."""
    if by_data and (placeholder.mode == OutputMode.TEXTURE or placeholder.shape or placeholder.tensor_shape):
        raise InputError(
            f"The shape of the output {name_of(placeholder)!r} depends on data. It takes no shape or texture."
        )
    empty = Value((0, *value.shape[1:]), value.dtype)
    if placeholder.mode == OutputMode.DATA:
        return OpenDataPort(placeholder, value, empty)
    port = TensorPort(placeholder, value, device)
    port.contents.reshape(empty.shape)
    return port
