"""Grouping primitives into layers. A layer is what one kernel computes, and what `Budget(layers=)` counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from framefit.inference.base.steps import Steps, batches, gathered
from framefit.inference.compiler.device_record import MAX_BINDINGS
from framefit.inference.graph.lengths import Length
from framefit.inference.graph.movement import VIEWS, Gather, Pad
from framefit.inference.graph.reductions import MatMul, Reduce
from framefit.inference.graph.resampling import Resample
from framefit.inference.graph.transformers import StoredProduct
from framefit.inference.graph.value import Elementwise, Value, walk
from framefit.inference.graph.windows import Convolution, Pooling

TAKE_AN_EPILOGUE = (Convolution, Gather, MatMul, Pad, Pooling, Reduce, Resample, StoredProduct)
LOOPING = (Elementwise("remainder"), Elementwise("power"))  # Their GLSL has a loop of its own.
_MOST_OPERANDS = MAX_BINDINGS - 2  # One is the result, and one is left for a kernel's own table.
_LONGEST_EXPRESSION = 48  # A register tile repeats its epilogue up to 32 times, and the driver compiles them all.


@dataclass(eq=False)
class Layer:
    """Primitives that run together, in the order of the fields. Fusion only groups them, so it changes no meaning."""

    prologue: list[Value] = field(default_factory=list)  # Elementwise, on a convolution's data as it is loaded.
    upsampling: Value | None = None
    padding: Value | None = None
    core: Value | None = None
    epilogue: list[Value] = field(default_factory=list)  # Elementwise, on results as they are stored.
    limits: dict[int, Length] = field(default_factory=dict)  # By axis, how much of its output a run needs.
    inlined: list["Layer"] = field(default_factory=list)  # In a plan, the earlier layers that its kernel computes too.

    @property
    def values(self) -> list[Value]:
        own = [*self.prologue, *filter(None, (self.upsampling, self.padding, self.core)), *self.epilogue]
        return [*(value for each in self.inlined for value in each.values), *own] if self.inlined else own

    @property
    def output(self) -> Value:
        return self.values[-1]

    @property
    def operands(self) -> list[Value]:
        """What it needs from outside."""
        inside = set(self.values)
        return list(dict.fromkeys(each for value in self.values for each in value.inputs if each not in inside))

    @property
    def is_view(self) -> bool:
        return self.core is not None and isinstance(self.core.primitive, VIEWS)

    @property
    def operations(self) -> int:
        return sum(value.primitive.operations(value) for value in self.values if value.primitive)

    @property
    def label(self) -> str:
        return " + ".join(value.primitive.label for value in self.values if value.primitive)

    @property
    def origin(self) -> str:
        return (self.core or self.output).origin


def layer_of(value: Value) -> Layer:
    return Layer(epilogue=[value]) if isinstance(value.primitive, Elementwise) else Layer(core=value)


def fuse(outputs: Sequence[Value]) -> Steps[list[Layer]]:
    """Work back from the outputs. A value joins the layer that holds all its users, so nothing is computed twice."""
    values = [each for each in (yield from gathered(walk(outputs))) if each is not None and each.primitive is not None]
    users: dict[Value, list[Value]] = defaultdict(list)
    homes: dict[Value, Layer] = {}
    layers: list[Layer] = []
    own_pass = yield from _own_passes(values, outputs)
    for index, value in enumerate(reversed(values)):
        candidates = {homes[user] for user in users[value]}
        layer = candidates.pop() if len(candidates) == 1 and value not in outputs else None
        if layer is None or not _has_room(layer, value) or not _join(layer, value, users[value], value in own_pass):
            layer = layer_of(value)
            layers.append(layer)
        homes[value] = layer
        for operand in value.inputs:
            users[operand].append(value)
        yield index / len(values)
    return layers[::-1]


def _own_passes(values: list[Value], outputs: Sequence[Value]) -> Steps[set[Value]]:
    """Chains of elementwise steps on one picture that no earlier kernel can take as its epilogue.

    Only these are worth a prologue, which repeats its work for every tap. The scale and shift of a norm is one.
    """
    uses = Counter(outputs)
    for batch in batches(values):
        uses.update(each for value in batch for each in set(value.inputs))
        yield 0
    found: set[Value] = set()
    for value in values:
        if isinstance(value.primitive, Elementwise) and len(pictures := _pictures([value])) == 1:
            fusable = isinstance(pictures[0].primitive, (Elementwise, *TAKE_AN_EPILOGUE)) and uses[pictures[0]] == 1
            if pictures[0] in found or not fusable:
                found.add(value)
            yield 0
    return found


def _has_room(layer: Layer, value: Value) -> bool:
    # An operand takes a binding in each place that reads it, since each may read it in its own way.
    read = [each for member in (value, *layer.values) for each in member.inputs if each.uniform is None]
    inside = {value, *layer.values}
    bindings = sum(each not in inside for each in read)
    return bindings <= _MOST_OPERANDS and len(inside) <= _LONGEST_EXPRESSION


def _join(layer: Layer, value: Value, users: list[Value], own_pass: bool) -> bool:
    if not all(user in layer.epilogue for user in users):
        return not any(user in layer.epilogue for user in users) and _join_loads(layer, value, own_pass)
    if value.shape != layer.output.shape:
        return False
    if isinstance(value.primitive, Elementwise):
        layer.epilogue.insert(0, value)
        return True
    if layer.core is None and isinstance(value.primitive, TAKE_AN_EPILOGUE) and _suits_a_tile(layer, value):
        if _widens_a_residual(layer, value):
            return False
        layer.core = value
        return True
    return False


def _suits_a_tile(layer: Layer, core: Value) -> bool:
    """The tiled kernels store floats, and would repeat a function's loop for every sum in a tile."""
    loops = any(value.primitive == Elementwise("remainder") for value in layer.epilogue)
    is_tiled = isinstance(core.primitive, Convolution | MatMul | StoredProduct)
    return not is_tiled or (layer.output.dtype.kind == "f" and not loops)


def _widens_a_residual(layer: Layer, core: Value) -> bool:
    """Then the steps go to the other branch, whose kernel can add the channels as it loads."""
    if not isinstance(core.primitive, Pad) or core.rank != 4 or any(map(any, core.primitive.widths[2:])):
        return False
    others = (each for each in layer.operands if each is not core and each.shape == core.shape)
    return any(isinstance(each.primitive, Convolution | Elementwise) for each in others)


def has_tuned_kernel(convolution: Value) -> bool:
    """Whether a convolution is 2-D on floats, and depthwise or in groups of whole quads of channels."""
    assert isinstance(convolution.primitive, Convolution)
    groups, (outputs, inputs, *_) = convolution.primitive.groups, convolution.inputs[1].shape
    depthwise = (inputs, outputs) == (1, groups) and convolution.primitive.spread is None
    whole = groups == 1 or (inputs % 4 == 0 and convolution.shape[1] // groups % 4 == 0) or depthwise
    return whole and convolution.rank == 4 and convolution.dtype.kind == "f"


def _join_loads(layer: Layer, value: Value, own_pass: bool) -> bool:
    core = layer.core
    if core is None or not isinstance(core.primitive, Convolution) or not has_tuned_kernel(core):
        return False
    if value is not loaded_value(layer) or value is core.inputs[1]:
        return False
    primitive = value.primitive
    if isinstance(primitive, Elementwise):
        on_floats = all(each.dtype.kind == "f" for each in (value, *value.inputs)) and primitive.function != "remainder"
        if not (own_pass and on_floats) or len(_pictures([value, *layer.prologue])) != 1:
            return False
        layer.prologue.insert(0, value)
    elif layer.prologue or layer.upsampling:
        return False
    elif isinstance(primitive, Resample) and only_repeats_pixels(value, primitive):
        layer.upsampling = value
    elif isinstance(primitive, Pad) and layer.padding is None and pads_like_a_window(value, primitive, core.primitive):
        layer.padding = value
    else:
        return False
    return True


def loaded_value(layer: Layer) -> Value:
    """The data that a convolution's kernel reads from memory."""
    return _pictures(layer.prologue)[0] if layer.prologue else layer.values[0].inputs[0]


def _pictures(prologue: list[Value]) -> list[Value]:
    """The operands of a prologue that vary across the picture. It may have one, of the full shape."""
    operands = dict.fromkeys(each for value in prologue for each in value.inputs if each not in prologue)
    varying = [each for each in operands if any(extent != 1 for extent in each.shape[-2:])]
    return varying if all(each.shape == prologue[-1].shape for each in varying) else []


def only_repeats_pixels(value: Value, resample: Resample) -> bool:
    return all(axis >= 2 and taps.repeats(value.inputs[0].shape[axis]) for axis, taps in resample.taps.items())


def pads_like_a_window(value: Value, pad: Pad, convolution: Convolution) -> bool:
    data, fill = value.inputs
    if any(map(any, pad.widths[:2])):
        return False
    if pad.mode == "constant":
        return bool(fill.uniform == 0)
    once = all(max(widths) < extent for widths, extent in zip(pad.widths, data.shape, strict=True))
    return once and pad.mode in ("reflect", "edge") and not any(map(any, convolution.window.pads))
