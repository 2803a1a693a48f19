"""A model as layers that serve all input shapes up to the largest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from framefit.inference.base.arrays import Array
from framefit.inference.base.errors import ModelError
from framefit.inference.base.steps import Steps, portion
from framefit.inference.compiler.largest import Largest
from framefit.inference.compiler.stored_weights import hidden_weights
from framefit.inference.compiler.tracing import Tail, Trace, ask_for_arguments, layers_of
from framefit.inference.compiler.trimming import limit_layers
from framefit.inference.graph.caches import packed, unpacked
from framefit.inference.graph.lengths import Length, fixed
from framefit.inference.graph.padded import Padded, true_shape
from framefit.inference.graph.sizes import Sizes
from framefit.inference.graph.value import NeedsValue, Value
from framefit.inference.model.model import about, contents_of
from framefit.inference.model.nodes import sorting_nodes
from framefit.inference.operators.scope import LoweringContext, Scope

_MOST_SIZES = 32  # The axes of a NumPy array.


@dataclass(frozen=True)
class SizedTrace:
    """Its inputs and outputs are row-major in their true shapes, at the start of their memory."""

    trace: Trace  # After the model's inputs come the sizes, and then the run's number.
    sizes: Sizes
    output_shapes: list[list[Length]]


def trace_sized(largest: Largest, contents: Mapping[int, Array], halves: bool) -> Steps[SizedTrace]:
    model, inputs = largest.model, []
    with about(model.name):
        if len(largest.most) > _MOST_SIZES:
            raise ModelError(f"over {_MOST_SIZES} of its axes vary. Give one name to those that vary together")
        sizes = Sizes(largest.names, largest.most)
        context = LoweringContext(model, on_gpu=True, sizes=sizes)
        scope = Scope(context, model.metadata.opset, (yield from hidden_weights(model)))
        for index, (info, shape, axes) in enumerate(zip(model.inputs, largest.shapes, largest.axes, strict=True)):
            assert info.dtype is not None
            array, origin = contents.get(index), f"the input {info.name!r}"
            inputs.append(
                given := Value(shape if array is None else array.shape, info.dtype, array=array, origin=origin)
            )
            if array is None and any(size is not None for size in axes):
                extents = [fixed(n) if size is None else sizes.axes[size] for n, size in zip(shape, axes, strict=True)]
                given = _moved(partial(unpacked, sizes, given, extents), origin)
            scope.values[info.name] = given
            yield 0
        yield from portion(_lower(scope, sizes, inputs), 0, 0.6)
        names = [info.name for info in model.outputs]
        results = [scope.output(name) for name in names]
        outputs = []
        for name, x in zip(names, results, strict=True):
            outputs.append(_moved(partial(packed, sizes, x), f"the output {name!r}") if isinstance(x, Padded) else x)
            yield 0.6
    sizes.input.shape = (len(sizes.sent),)
    outputs, layers = yield from portion(layers_of(outputs, halves), 0.6, 1)
    limit_layers(layers, sizes.limits)
    inputs += [sizes.input, *[context.run_number] * bool(context.random_nodes)]
    return SizedTrace(Trace(inputs, outputs, layers, names, {}, Tail(model)), sizes, [true_shape(x) for x in results])


def _moved(move: Callable[[], Value], origin: str) -> Value:
    try:
        x = move()
    except ArithmeticError as error:
        raise ModelError(f"{origin} cannot vary: {error}") from None
    x.label_with(origin)
    return x


def _lower(scope: Scope, sizes: Sizes, inputs: list[Value]) -> Steps[None]:
    nodes = yield from sorting_nodes(contents_of(scope.context.model).proto.graph.node)
    for index, node in enumerate(nodes):
        sizes.origin = scope.describe(node)
        try:
            scope.lower(node)
        except NeedsValue as need:
            ask_for_arguments(need, inputs)
            given = [need.value, *(scope.values[name] for name in node.input if name in scope.values)]
            lengths = [n for x in given for n in (true_shape(x) if x.lengths is None else x.lengths.flat)]
            raise ModelError(
                f"{' and '.join(sizes.names_behind(lengths) or sizes.names)} cannot vary, because of {sizes.origin}: "
                f"{need.reason or 'a shape or a branch depends on data'}. Prepare each shape without up_to"
            ) from None
        yield index / len(nodes)
