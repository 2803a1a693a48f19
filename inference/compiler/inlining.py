"""Finding the layers that their one reader may compute for itself, which saves a dispatch and a trip through memory.

Such a layer waits until its reader is planned. The reader's planner takes it if that is cheaper on the device, and
otherwise it gets a kernel of its own.
"""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from enum import Enum

from framefit.inference.base.steps import Steps
from framefit.inference.compiler.fusion import LOOPING, Layer, has_tuned_kernel, loaded_value
from framefit.inference.compiler.problem import POINT
from framefit.inference.graph.movement import Concat, Pad
from framefit.inference.graph.reductions import Reduce
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.value import Value
from framefit.inference.graph.windows import Convolution, Pooling, SlidingWindow

_MOST_TAPS, _MOST_STEPS = 9, 8  # A reader writes them out for every quad that it loads.
_DEEPEST = 3  # Layers that wait in a row. A gate takes a dense layer, a mean and a sum of pictures.
_HALVING = SlidingWindow((2, 2), (2, 2), (1, 1), ((0, 0), (0, 0)))


class Kind(Enum):
    ELEMENTWISE = "elementwise"
    DEPTHWISE = "depthwise"
    POOL = "pool"
    RESAMPLE = "resample"
    MORE_CHANNELS = "more_channels"  # A picture with constant channels after its own, as some residuals are.
    MEAN = "mean"  # A sum over each channel of a picture, with what follows it.
    DENSE = "dense"  # A pointwise convolution of a single pixel.


def kind_of(layer: Layer) -> Kind | None:
    core, output = layer.core, layer.output
    if type(layer) is not Layer or output.rank != 4 or layer.limits or layer.prologue or layer.upsampling:
        return None
    plain = all(each.dtype == output.dtype and each.primitive not in LOOPING for each in layer.values)
    if not plain or output.dtype.kind != "f" or len(layer.epilogue) > _MOST_STEPS or not output.size:
        return None
    if core is None:
        return Kind.ELEMENTWISE
    match core.primitive:
        case Convolution() if is_pointwise(layer) and core.primitive.spread is None and output.shape[2:] == (1, 1):
            return Kind.DENSE
        case Convolution(window, groups) if groups > 1 and core.inputs[1].shape[1] == 1 and has_tuned_kernel(core):
            zeros = layer.padding is None or getattr(layer.padding.primitive, "mode", None) == "constant"
            return Kind.DEPTHWISE if zeros and math.prod(window.size) <= _MOST_TAPS else None
        case Pooling(_, window) if math.prod(window.size) <= _MOST_TAPS:
            return Kind.POOL
        case Resample(taps) if set(taps) == {2, 3} and all(each.indices.shape[1] <= 2 for each in taps.values()):
            return Kind.RESAMPLE
        case Reduce("add", axes) if sorted(axes) == [2, 3]:
            return Kind.MEAN
    return Kind.MORE_CHANNELS if _adds_constant_channels(core) else None


def halves_the_picture(layer: Layer) -> bool:
    return kind_of(layer) is Kind.POOL and getattr(layer.values[0].primitive, "window", None) == _HALVING


def is_pointwise(layer: Layer) -> bool:
    core = layer.core
    if core is None or not isinstance(core.primitive, Convolution) or layer.padding or layer.upsampling:
        return False
    return core.primitive.window == POINT and core.primitive.groups == 1 and has_tuned_kernel(core)


def _adds_constant_channels(core: Value) -> bool:
    if isinstance(pad := core.primitive, Pad):
        after_only = pad.mode == "constant" and sum(map(sum, pad.widths)) == pad.widths[1][1]
        return after_only and core.inputs[1].uniform is not None
    if not (isinstance(core.primitive, Concat) and core.primitive.axis == 1 and len(core.inputs) == 2):
        return False
    added = core.inputs[1].array
    return added is not None and core.inputs[0].size > 0 < added.size and bool(added.min() == added.max())


def waiting_layers(layers: Sequence[Layer], outputs: Container[Value]) -> Steps[set[Layer]]:
    readers: dict[Value, list[Layer]] = defaultdict(list)
    depths: dict[Layer, int] = {}
    for layer in reversed(layers):
        value = layer.output
        sole = len(readers[value]) == 1 and value not in outputs
        depth = depths.get(readers[value][0], 0) + 1 if sole else math.inf
        if depth <= _DEEPEST and (kind := kind_of(layer)) and _may_take(readers[value][0], value, kind):
            depths[layer] = int(depth)
        for operand in layer.operands:
            readers[operand].append(layer)
        yield 0
    return set(depths)


def _may_take(reader: Layer, value: Value, kind: Kind) -> bool:
    core = reader.core
    if core is None or reader.limits or sum(each.inputs.count(value) for each in reader.values) > 1:
        return False
    if not isinstance(core.primitive, Convolution):
        pairs = (Kind.MEAN, Kind.ELEMENTWISE), (Kind.MORE_CHANNELS, Kind.POOL)
        suits = (kind_of(reader), kind) in pairs or (kind is Kind.DEPTHWISE and halves_the_picture(reader))
        return suits and value is core.inputs[0]
    if not has_tuned_kernel(core):
        return False
    if value is loaded_value(reader):
        is_gate = kind in (Kind.MEAN, Kind.DENSE)
        return kind_of(reader) is Kind.DENSE if is_gate else is_pointwise(reader) and kind is not Kind.MORE_CHANNELS
    is_residual = value.shape == core.shape and any(value in each.inputs for each in reader.epilogue)
    return is_residual and kind in (Kind.POOL, Kind.MORE_CHANNELS)
