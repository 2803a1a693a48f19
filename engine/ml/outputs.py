"""Built outputs. Each gets a result ready out of sight, and shows it whole when the run ends."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from framefit.engine.ml.inputs import InputPort, TexturePair
from framefit.engine.ml.placeholders import OutputMode, OutputPlaceholder
from framefit.engine.ml.shapes import layout_of, picture_shape
from framefit.engine.ml.transformer import InverseTransformer
from framefit.inference.base.errors import InputError
from framefit.inference.base.steps import Steps
from framefit.inference.base.texture_transform import STRETCHED, Picture, Placement, TextureTransform
from framefit.inference.devices.commands import Command, Cost, Work, whole
from framefit.inference.devices.cpu.memory import HostMemory, Memory, Snapshot, snapshot
from framefit.inference.devices.opengl.context import Gpu
from framefit.inference.devices.opengl.converter import Converter
from framefit.inference.devices.opengl.memory import DeviceMemory, Download
from framefit.inference.devices.opengl.program import upload, upload_cost
from framefit.inference.graph.value import Value
from framefit.inference.model.model import TensorInfo
from framefit.inference.tensors.tensor import Tensor

_BAND_ROWS = 16
_EFFORT_OF_A_PIXEL = 150


class OutputPort(ABC):
    mode: OutputMode
    contents: object

    def __init__(self, placeholder: OutputPlaceholder, value: Value) -> None:
        self.placeholder = placeholder
        self.awaited: Snapshot | None = None  # It must be done before `publish`.
        self.value = value
        name, shape = str(placeholder.name), placeholder.tensor_shape
        if shape is not None and tuple(shape) != value.shape:
            raise InputError(f"The output {name!r} comes to {list(value.shape)}, not the tensor_shape {tuple(shape)}.")
        if self.mode is not OutputMode.TEXTURE:
            if placeholder.shape is not None:
                _check_picture(placeholder, value)
            if placeholder.transformer or np.any(np.not_equal(placeholder.scale, 1)) or np.any(placeholder.bias):
                raise InputError(
                    f"The output {name!r} has a transformer, scale or bias, which need OutputMode.TEXTURE."
                )

    def warm_up(self, result: DeviceMemory | None) -> Steps[None]:
        yield 1

    def begin(self) -> None:  # noqa: B027
        """A run has captured its inputs."""

    @abstractmethod
    def tasks(self, result: Memory) -> Iterator[Command]: ...

    @abstractmethod
    def publish(self) -> None: ...

    def free(self) -> None:
        self.awaited = None


def _check_picture(placeholder: OutputPlaceholder, value: Value) -> None:
    assert placeholder.shape is not None
    layout = placeholder.layout or layout_of(str(placeholder.name), value.shape, placeholder.shape[2])
    plain = OutputPlaceholder(placeholder.name, placeholder.shape, layout=layout)
    picture_shape(TensorInfo(str(placeholder.name), value.dtype, value.shape), plain)


class DataPort(OutputPort):
    mode = OutputMode.DATA

    def __init__(self, placeholder: OutputPlaceholder, value: Value) -> None:
        super().__init__(placeholder, value)
        self.contents = self._data = np.zeros(value.shape, value.dtype)
        self._cost = Cost(4 * value.size + 1)

    def warm_up(self, result: DeviceMemory | None) -> Steps[None]:
        if result is not None:
            result.reserve_staging()
        yield 1

    def tasks(self, result: Memory) -> Iterator[Command]:
        def request() -> None:
            self.awaited = snapshot(result, self.value.shape, self.value.dtype)

        yield whole(request, self._cost)

    def publish(self) -> None:
        assert self.awaited is not None
        if isinstance(self.awaited, Download):
            self.awaited.result(into=self._data)
        else:
            self._data[...] = self.awaited.result()


class TensorPort(OutputPort):
    mode = OutputMode.TENSOR

    def __init__(self, placeholder: OutputPlaceholder, value: Value, gpu: Gpu | None) -> None:
        super().__init__(placeholder, value)
        self.contents = self._tensor = Tensor._shared(gpu, value.shape, value.dtype)
        self._tensor.upload(np.zeros(value.shape, value.dtype))

    def tasks(self, result: Memory) -> Iterator[Command]:
        self._result = result
        self.awaited = result.pending if isinstance(result, HostMemory) else None
        yield from ()

    def publish(self) -> None:
        self._tensor._fill(self._result, self.value.shape, self.value.dtype)

    def free(self) -> None:
        super().free()
        self._tensor._free()


class TexturePort(OutputPort):
    mode = OutputMode.TEXTURE

    def __init__(self, placeholder: OutputPlaceholder, value: Value, gpu: Gpu, inputs: Sequence[InputPort]) -> None:
        super().__init__(placeholder, value)
        self._gpu = gpu
        self._inputs = inputs
        channels = placeholder.shape and placeholder.shape[2]
        self._layout = placeholder.layout or layout_of(str(placeholder.name), value.shape, channels)
        picture = self._picture()[0]
        if isinstance(placeholder.transformer, InverseTransformer):
            self._undone(placeholder.transformer)
        size = picture.size if placeholder.shape is None else placeholder.shape[:2]
        if max(size) > gpu.context.info["GL_MAX_TEXTURE_SIZE"]:
            raise InputError(f"The output {placeholder.name!r} would be {size[0]}×{size[1]}, too large for a texture.")
        self._textures = TexturePair(gpu, size, 4, placeholder.texture_dtype)
        self.contents = self._textures.front
        self._placement = STRETCHED
        self._uploaded: DeviceMemory | None = None
        self._upload_cost, self._band_cost = upload_cost(), Cost(_EFFORT_OF_A_PIXEL * _BAND_ROWS * size[0])

    def warm_up(self, result: DeviceMemory | None) -> Steps[None]:
        if result is None:
            result = self._uploaded = DeviceMemory(self._gpu, self.value.size)
        # Everything falls outside this window, so the texture starts as the fill: black.
        to_source = STRETCHED.to_source if self.placeholder.transformer is None else np.eye(3)
        outside = Placement(to_source, np.array([[0, 0, -1], [0, 0, -1], [0, 0, 1]]), STRETCHED.fill)
        work = self._drawing(result, outside)
        for band in range(work.units):
            work.submit(band, 1)
            self._gpu.submit_queued()
            yield band / work.units
        self.publish()

    def begin(self) -> None:
        transformer = self.placeholder.transformer
        self._placement = STRETCHED
        if isinstance(transformer, InverseTransformer):
            if (started := self._undone(transformer).started_transformer) is not None:
                self._placement = started._undoing(transformer.fill_color)
        elif transformer is not None:
            self._placement = transformer._frozen(self._picture()[0].size, self._textures.back.size)._placement()

    def tasks(self, result: Memory) -> Iterator[Command]:
        if isinstance(result, HostMemory):
            assert self._uploaded is not None and result.pending is not None
            yield from upload(self._uploaded, result.pending, self._upload_cost)
            result = self._uploaded
        yield self._drawing(result, self._placement)

    def publish(self) -> None:
        self._textures.publish()

    def free(self) -> None:
        self._textures.free()
        if self._uploaded is not None:
            self._uploaded.free()

    def _picture(self) -> tuple[Picture, TextureTransform]:
        transform = self.placeholder._texture_transform(self._layout)
        return Picture.of(self.value.shape, self.value.dtype, transform), transform

    def _undone(self, inverse: InverseTransformer) -> InputPort:
        for port in self._inputs:
            if port.placeholder.transformer is inverse.undoes:
                return port
        raise InputError(f"The output {self.placeholder.name!r} undoes a transformer that none of the inputs has.")

    def _drawing(self, result: DeviceMemory, placement: Placement) -> Work:
        back = self._textures.back
        convert = self._gpu.service(Converter).writer(back, *self._picture(), placement)

        def submit(first: int, count: int) -> None:
            convert(result, range(back.height)[first * _BAND_ROWS : (first + count) * _BAND_ROWS])

        return Work(submit, self._band_cost, -(-back.height // _BAND_ROWS))


class OpenDataPort(DataPort):
    def publish(self) -> None:
        self.contents = self._data = np.empty(self.value.shape, self.value.dtype)
        super().publish()


def open_port(placeholder: OutputPlaceholder, value: Value, gpu: Gpu | None) -> OutputPort:
    """For an output whose shape depends on data. It is empty until the first run."""
    if placeholder.mode == OutputMode.TEXTURE or placeholder.shape or placeholder.tensor_shape:
        raise InputError(f"The shape of the output {placeholder.name!r} depends on data. It takes no shape or texture.")
    empty = Value((0, *value.shape[1:]), value.dtype)
    if placeholder.mode == OutputMode.DATA:
        return OpenDataPort(placeholder, empty)
    port = TensorPort(placeholder, value, gpu)
    port._tensor.reshape(empty.shape)
    return port
