"""Convolution and pooling. Each takes (batch, channel, ...), or leaves out the batch."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import numpy as np

from framefit.inference.base.errors import InputError
from framefit.inference.functional.eager import function
from framefit.inference.functional.indexing import index_select
from framefit.inference.functional.reductions import amax, mean, sum
from framefit.inference.functional.shaping import squeeze, unflatten, unsqueeze
from framefit.inference.functional.tensors import (
    Dims,
    FunctionalTensor,
    Operand,
    choice,
    each_of,
    emit,
    extent,
    floating,
    floats,
    lift,
    may_match,
)

P = ParamSpec("P")
Windowed = Callable[Concatenate[Operand, P], FunctionalTensor]


def _for_ranks(name: str, body: Callable[Concatenate[FunctionalTensor, P], FunctionalTensor]) -> list[Windowed[P]]:
    """The 1d, 2d and 3d forms. The body always sees a batch."""

    def form(rank: int) -> Any:
        @functools.wraps(body)
        def call(x: Operand, *arguments: Any, **keywords: Any) -> FunctionalTensor:
            x = floating(x)
            if x.ndim == rank + 1:
                return squeeze(body(unsqueeze(x, 0), *arguments, **keywords), 0)
            if x.ndim != rank + 2:
                raise InputError(f"It needs a rank of {rank + 1} or {rank + 2}, and has {x}.")
            return body(x, *arguments, **keywords)

        call.__name__ = call.__qualname__ = f"{name}{rank}d"
        return function(call)

    return [form(rank) for rank in (1, 2, 3)]


def _window(x: FunctionalTensor, stride: Dims, padding: Dims, dilation: Dims) -> dict[str, list[int]]:
    return {
        "strides": each_of(stride, x.ndim - 2, "stride"),
        "pads": each_of(padding, x.ndim - 2, "padding") * 2,
        "dilations": each_of(dilation, x.ndim - 2, "dilation"),
    }


def _check_channels(
    x: FunctionalTensor, weight: FunctionalTensor, bias: FunctionalTensor | None, groups: int, is_transposed: bool
) -> None:
    """ONNX's inference does not look at these, so a dynamic axis would hide a mistake."""
    if weight.ndim == x.ndim:
        whole, each = weight.shape[0], weight.shape[1] * groups if isinstance(weight.shape[1], int) else None
        inputs, outputs = (whole, each) if is_transposed else (each, whole)
        if bias is not None and not may_match(bias.shape, [outputs]):
            raise InputError(f"The bias {bias} does not fit the weight {weight}.")
        if may_match(x.shape[1:2], [inputs]):
            return
    raise InputError(f"The weight {weight} does not fit the channels of {x}.")


def _conv(
    x: FunctionalTensor,
    weight: Operand,
    bias: Operand | None = None,
    stride: Dims = 1,
    padding: Dims | str = 0,
    dilation: Dims = 1,
    groups: int = 1,
) -> FunctionalTensor:
    """Convolve `x` with `weight`, and add `bias`.

    `x` is (batch, channels, ...), and may leave out the batch. `weight` is (outputs, inputs / groups, ...). `padding`
    can also be "valid" or "same".
    """
    x, kernel, offset = floats(x, weight, bias)
    _check_channels(x, kernel, offset, groups, is_transposed=False)
    window = _window(x, stride, 0 if isinstance(padding, str) else padding, dilation)
    if isinstance(padding, str):
        choice("padding", padding, "valid", "same")
    if padding == "same":
        if set(window["strides"]) != {1}:
            raise InputError("The padding 'same' needs a stride of 1.")
        spans = [(extent(kernel, 2 + each) - 1) * step for each, step in enumerate(window["dilations"])]
        window["pads"] = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    return emit("Conv", x, kernel, offset, group=groups, **window)


def _conv_transpose(
    x: FunctionalTensor,
    weight: Operand,
    bias: Operand | None = None,
    stride: Dims = 1,
    padding: Dims = 0,
    output_padding: Dims = 0,
    groups: int = 1,
    dilation: Dims = 1,
) -> FunctionalTensor:
    """Apply a transposed convolution, which makes `x` larger by about `stride`.

    `x` is (batch, channels, ...), and may leave out the batch. `weight` is (inputs, outputs / groups, ...).
    """
    x, kernel, offset = floats(x, weight, bias)
    _check_channels(x, kernel, offset, groups, is_transposed=True)
    extra, window = each_of(output_padding, x.ndim - 2, "output_padding"), _window(x, stride, padding, dilation)
    return emit("ConvTranspose", x, kernel, offset, group=groups, output_padding=extra, **window)


def _pool(
    op: str, x: FunctionalTensor, size: Dims, stride: Dims | None, padding: Dims, dilation: Dims, **settings: int
) -> FunctionalTensor:
    window = _window(x, size if stride is None else stride, padding, dilation)
    numbers = {name: int(value) for name, value in settings.items()}
    return emit(op, x, kernel_shape=each_of(size, x.ndim - 2, "kernel_size"), **window, **numbers)


def _max_pool(
    x: FunctionalTensor,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: Dims = 0,
    dilation: Dims = 1,
    ceil_mode: bool = False,
) -> FunctionalTensor:
    """Give the largest element of each window in each channel. By default `stride` is `kernel_size`."""
    return _pool("MaxPool", x, kernel_size, stride, padding, dilation, ceil_mode=ceil_mode)


def _avg_pool(
    x: FunctionalTensor,
    kernel_size: Dims,
    stride: Dims | None = None,
    padding: Dims = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> FunctionalTensor:
    """Give the mean of each window in each channel. By default `stride` is `kernel_size`."""
    settings = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool("AveragePool", x, kernel_size, stride, padding, 1, **settings)


def _lp_pool(x: FunctionalTensor, norm_type: float, kernel_size: Dims, stride: Dims | None = None) -> FunctionalTensor:
    """Give `sum(x ** norm_type) ** (1 / norm_type)` over each window in each channel."""
    area = int(np.prod(each_of(kernel_size, x.ndim - 2, "kernel_size")))
    return (_avg_pool(x**norm_type, kernel_size, stride) * area) ** (1 / norm_type)


def _adaptive(x: FunctionalTensor, output_size: Any, largest: bool) -> FunctionalTensor:
    """Axis by axis. A window that is shorter than the longest repeats its last place, with no weight."""
    counts, reduce = each_of(output_size, x.ndim - 2, "output_size"), amax if largest else mean
    if set(counts) == {1}:
        return reduce(x, range(2, x.ndim), True)
    for dim, count in enumerate(counts, 2):
        if count is None:
            continue
        if isinstance(count, FunctionalTensor) or count < 1:
            raise InputError(f"The output_size {output_size} is not fixed and positive.")
        if count == x.shape[dim]:
            continue
        whole = extent(x, dim)
        if whole % count == 0:
            x = reduce(unflatten(x, dim, (count, -1)), dim + 1)
            continue
        cells = np.arange(count)[:, None]
        starts, ends = cells * whole // count, -(-(cells + 1) * whole // count)
        places = starts + np.arange((ends - starts).max())
        windows = index_select(x, dim, np.minimum(places, ends - 1))
        weights = ((places < ends) / (ends - starts)).reshape(*places.shape, *[1] * (x.ndim - dim - 1))
        x = amax(windows, dim + 1) if largest else sum(windows * lift(weights, x.dtype), dim + 1)
    return x


def adaptive_avg_pool(x: FunctionalTensor, output_size: Any) -> FunctionalTensor:
    """Divide each channel into `output_size` windows, and give the mean of each."""
    return _adaptive(x, output_size, largest=False)


def _adaptive_max_pool(x: FunctionalTensor, output_size: Any) -> FunctionalTensor:
    """Divide each channel into `output_size` windows, and give the largest element of each."""
    return _adaptive(x, output_size, largest=True)


conv1d, conv2d, conv3d = _for_ranks("conv", _conv)
conv_transpose1d, conv_transpose2d, conv_transpose3d = _for_ranks("conv_transpose", _conv_transpose)
max_pool1d, max_pool2d, max_pool3d = _for_ranks("max_pool", _max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = _for_ranks("avg_pool", _avg_pool)
lp_pool1d, lp_pool2d, lp_pool3d = _for_ranks("lp_pool", _lp_pool)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _for_ranks("adaptive_avg_pool", adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _for_ranks("adaptive_max_pool", _adaptive_max_pool)
